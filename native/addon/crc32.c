// The CRC-32 or CRC32c of many ranges of one array, in one call.
#include "addon.h"
#include "arguments.h"
#include "crc32-kernels.h"

struct range {
  int32_t offset, length;
  // On entry the CRC of what came before the range; on return, with the range.
  uint32_t crc;
};

static napi_value crc32_ranges(napi_env env, napi_callback_info info) {
  struct call call;
  size_t count;
  begin_call(&call, env, info);
  struct bytes bytes = take_bytes(&call);
  struct range *ranges = take_rows(&call, napi_int32_array, sizeof *ranges / sizeof(int32_t), &count);
  if (call.failed) return NULL;

  const struct crc32_kernel *kernel = call.data;
  for (size_t i = 0; i < count; i++) {
    struct range range = ranges[i];
    if (!holds_range(bytes, range.offset, range.length)) return throw_out_of_range(env, "a range is outside the array");
    ranges[i].crc = ~kernel->update(kernel->code, ~range.crc, bytes.data + range.offset, (size_t)range.length);
  }
  return NULL;
}

static void export_kernels(napi_env env, napi_value exports, const char *name, enum crc32_variant variant) {
  napi_value by_kernel;
  if (napi_create_object(env, &by_kernel) != napi_ok) return;
  for (struct crc32_kernel *kernel = crc32_kernels(variant); kernel->name; kernel++) {
    export_function(env, by_kernel, kernel->name, crc32_ranges, kernel);
  }
  napi_set_named_property(env, exports, name, by_kernel);
}

void export_crc32(napi_env env, napi_value exports) {
  export_kernels(env, exports, "crc32", CRC32_ETHERNET);
  export_kernels(env, exports, "crc32c", CRC32_CASTAGNOLI);
}
