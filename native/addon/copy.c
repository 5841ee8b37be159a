// Many copies between two arrays, in one call.
#include <string.h>

#include "addon.h"
#include "arguments.h"

struct piece {
  double to_offset, from_offset, length;
};

// Written so that NaN fails.
static bool fits(struct bytes bytes, double offset, double length) {
  return offset >= 0 && length >= 0 && offset + length <= (double)bytes.length;
}

static napi_value copy_pieces(napi_env env, napi_callback_info info) {
  struct call call;
  size_t count;
  begin_call(&call, env, info);
  struct bytes to = take_bytes(&call);
  struct bytes from = take_bytes(&call);
  const struct piece *pieces = take_rows(&call, napi_float64_array, sizeof *pieces / sizeof(double), &count);
  if (call.failed) return NULL;

  for (size_t i = 0; i < count; i++) {
    struct piece piece = pieces[i];
    if (!fits(to, piece.to_offset, piece.length) || !fits(from, piece.from_offset, piece.length)) {
      return make_bool(env, false);
    }
    size_t length = (size_t)piece.length;
    if (length > 0) memmove(to.data + (size_t)piece.to_offset, from.data + (size_t)piece.from_offset, length);
  }
  return make_bool(env, true);
}

void export_copy(napi_env env, napi_value exports) {
  export_function(env, exports, "copyPieces", copy_pieces, NULL);
}
