// Copies to and from another process, through a /proc/PID/mem that it opened. Unlike process_vm_writev, that needs no
// ptrace rights, and leads nowhere once the process has called exec.
#include <sys/uio.h>

#include "addon.h"
#include "arguments.h"

enum { MAX_VECTORS = 256 };

struct piece {
  double to, from, length;
};

// Pieces that follow one another in the other process, and so take one system call.
struct run {
  struct iovec vectors[MAX_VECTORS + 1];
  int count;
  int64_t address, length;
};

static bool finish_run(struct run *run, int fd, bool writes) {
  if (run->count == 0) return true;
  int count = run->count;
  run->count = 0;
  if (!writes) return preadv(fd, run->vectors, count, run->address) == run->length;

  // Programs spin on the last byte of a message, and one copy may store its bytes in any order.
  struct iovec *last = &run->vectors[count - 1];
  last->iov_len--;
  run->vectors[count] = (struct iovec){(uint8_t *)last->iov_base + last->iov_len, 1};
  return pwritev(fd, run->vectors, count + 1, run->address) == run->length;
}

static napi_value copy_with_process(napi_env env, napi_callback_info info) {
  struct call call;
  size_t count;
  begin_call(&call, env, info);
  int fd = take_int32(&call);
  size_t base = take_size(&call);
  bool writes = take_bool(&call);
  struct bytes bytes = take_bytes(&call);
  struct piece *pieces = take_rows(&call, napi_float64_array, sizeof *pieces / sizeof(double), &count);
  if (call.failed) return NULL;

  struct run run;
  run.count = 0;
  for (size_t i = 0; i < count; i++) {
    int64_t offset = (int64_t)(writes ? pieces[i].from : pieces[i].to), length = (int64_t)pieces[i].length;
    int64_t address = (int64_t)base + (int64_t)(writes ? pieces[i].to : pieces[i].from);
    if (!holds_range(bytes, offset, length)) return make_bool(env, false);
    if (length == 0) continue;
    bool continues = run.count > 0 && run.count < MAX_VECTORS && address == run.address + run.length;
    if (!continues) {
      if (!finish_run(&run, fd, writes)) return make_bool(env, false);
      run.address = address;
      run.length = 0;
    }
    run.vectors[run.count++] = (struct iovec){bytes.data + offset, (size_t)length};
    run.length += length;
  }
  return make_bool(env, finish_run(&run, fd, writes));
}

void export_process_memory(napi_env env, napi_value exports) {
  export_function(env, exports, "copyWithProcess", copy_with_process, NULL);
}
