// Copies to and from another process, through a /proc/PID/mem that it opened. That needs no ptrace rights, and leads
// nowhere once the process has called exec. But it goes a page at a time, so long runs first try process_vm_writev.
#include <errno.h>
#include <sys/uio.h>
#include <unistd.h>

#include "addon.h"
#include "arguments.h"
#include "pieces.h"

enum { MAX_VECTORS = 256, LONG_RUN = 8192 };

// Pieces that follow one another in the other process, and so take one system call.
struct run {
  struct iovec vectors[MAX_VECTORS + 1];
  int count;
  int64_t address, length;
};

struct process {
  int fd;
  // 0 if only the fd is to be used.
  pid_t pid;
};

static bool copy_by_pid(const struct run *run, int count, struct process process, bool writes) {
  uint8_t byte;
  if (process.pid == 0 || run->length < LONG_RUN) return false;
  // The pid outlives an exec, so the fd must vouch that this is still the same address space.
  if (pread(process.fd, &byte, 1, run->address) != 1) return false;
  struct iovec remote = {(void *)(intptr_t)run->address, (size_t)run->length};
  __typeof__(process_vm_readv) *copy = writes ? process_vm_writev : process_vm_readv;
  return copy(process.pid, run->vectors, (size_t)count, &remote, 1, 0) == run->length;
}

static bool finish_run(struct run *run, struct process process, bool writes) {
  if (run->count == 0) return true;
  int count = run->count;
  run->count = 0;
  if (writes) {
    // Programs spin on the last byte of a message, and one copy may store its bytes in any order.
    struct iovec *last = &run->vectors[count - 1];
    last->iov_len--;
    run->vectors[count++] = (struct iovec){(uint8_t *)last->iov_base + last->iov_len, 1};
  }
  if (copy_by_pid(run, count, process, writes)) return true;
  return (writes ? pwritev : preadv)(process.fd, run->vectors, count, run->address) == run->length;
}

static napi_value copy_with_process(napi_env env, napi_callback_info info) {
  struct call call;
  size_t count;
  begin_call(&call, env, info);
  struct process process;
  process.fd = take_int32(&call);
  process.pid = take_int32(&call);
  size_t base = take_size(&call);
  bool writes = take_bool(&call);
  struct bytes bytes = take_bytes(&call);
  const struct piece *pieces = take_pieces(&call, &count);
  if (call.failed) return NULL;

  struct run run;
  run.count = 0;
  for (size_t i = 0; i < count; i++) {
    struct piece piece = pieces[i];
    int64_t offset = (int64_t)(writes ? piece.from_offset : piece.to_offset), length = (int64_t)piece.length;
    int64_t address = (int64_t)base + (int64_t)(writes ? piece.to_offset : piece.from_offset);
    if (!holds_range(bytes, offset, length)) return make_bool(env, false);
    if (length == 0) continue;
    bool continues = run.count > 0 && run.count < MAX_VECTORS && address == run.address + run.length;
    if (!continues) {
      if (!finish_run(&run, process, writes)) return make_bool(env, false);
      run.address = address;
      run.length = 0;
    }
    run.vectors[run.count++] = (struct iovec){bytes.data + offset, (size_t)length};
    run.length += length;
  }
  return make_bool(env, finish_run(&run, process, writes));
}

// The kernel checks our rights before it looks at the address, so any address will do.
static napi_value may_copy_by_pid(napi_env env, napi_callback_info info) {
  struct call call;
  begin_call(&call, env, info);
  pid_t pid = take_int32(&call);
  if (call.failed) return NULL;
  uint8_t byte;
  struct iovec local = {&byte, 1}, remote = {NULL, 1};
  return make_bool(env, process_vm_readv(pid, &local, 1, &remote, 1, 0) == 1 || errno == EFAULT);
}

void export_process_memory(napi_env env, napi_value exports) {
  export_function(env, exports, "mayCopyByPid", may_copy_by_pid, NULL);
  export_function(env, exports, "copyWithProcess", copy_with_process, NULL);
}
