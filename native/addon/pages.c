// ArrayBuffers that are whole anonymous mappings, which a forked child does not inherit.
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <uv.h>

#include "addon.h"
#include "arguments.h"

static const napi_type_tag MAPPING_TAG = {0x6f1c9be2a47d4e05, 0x93b8d1577c20fa6e};

// Lives until the buffer's finalizer runs, which may be long after the pages were freed.
struct mapping {
  void *start;
  size_t length;
};

static void unmap(struct mapping *mapping) {
  if (mapping->start) munmap(mapping->start, mapping->length);
  mapping->start = NULL;
}

static void finalize(napi_env env, void *start, void *mapping) {
  (void)env, (void)start;
  unmap(mapping);
  free(mapping);
}

static napi_value allocate_pages(napi_env env, napi_callback_info info) {
  struct call call;
  begin_call(&call, env, info);
  size_t length = take_size(&call);
  if (call.failed) return NULL;

  void *start = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return throw_errno(env, "mmap", errno);
  struct mapping *mapping = madvise(start, length, MADV_DONTFORK) == 0 ? malloc(sizeof *mapping) : NULL;
  if (!mapping) {
    int error = errno;
    munmap(start, length);
    return throw_errno(env, "madvise", error);
  }
  *mapping = (struct mapping){start, length};

  // From here on the finalizer owns the mapping: Node calls it even when it refuses the length.
  napi_value buffer;
  if (napi_create_external_arraybuffer(env, start, length, finalize, mapping, &buffer) != napi_ok ||
      !attach_record(env, buffer, &MAPPING_TAG, mapping)) {
    return throw_out_of_range(env, "Node refused an ArrayBuffer over the pages");
  }
  return buffer;
}

static napi_value free_pages(napi_env env, napi_callback_info info) {
  struct call call;
  begin_call(&call, env, info);
  napi_value buffer = take_value(&call, napi_object);
  if (call.failed) return NULL;

  // A buffer that someone else detached may have passed its pages on to another, so they must wait for the finalizer.
  bool detached;
  if (napi_is_detached_arraybuffer(env, buffer, &detached) != napi_ok || detached) return NULL;
  struct mapping *mapping = detach_record(env, buffer, &MAPPING_TAG);
  // Detaching only queues the finalizer, for a later turn of the event loop.
  if (mapping && napi_detach_arraybuffer(env, buffer) == napi_ok) unmap(mapping);
  return NULL;
}

// Whether libuv is at work on a request, such as a read or a compression, which may hold a pointer into any buffer.
static napi_value io_is_pending(napi_env env, napi_callback_info info) {
  (void)info;
  uv_loop_t *loop;
  napi_value pending = NULL;
  if (napi_get_uv_event_loop(env, &loop) == napi_ok) napi_get_boolean(env, loop->active_reqs.count > 0, &pending);
  return pending;
}

void export_pages(napi_env env, napi_value exports) {
  export_function(env, exports, "allocatePages", allocate_pages, NULL);
  export_function(env, exports, "freePages", free_pages, NULL);
  export_function(env, exports, "ioIsPending", io_is_pending, NULL);
}
