// A batch of copies, as `copyPieces` in src/native/copy.ts describes it.
#pragma once

#include "arguments.h"

struct piece {
  double to_offset, from_offset, length;
};

static inline const struct piece *take_pieces(struct call *call, size_t *count) {
  return take_rows(call, napi_float64_array, sizeof(struct piece) / sizeof(double), count);
}

// Written so that NaN fails.
static inline bool holds_run(struct bytes bytes, double offset, double length) {
  return offset >= 0 && length >= 0 && offset + length <= (double)bytes.length;
}

static inline bool piece_fits(struct piece piece, struct bytes to, struct bytes from) {
  return holds_run(to, piece.to_offset, piece.length) && holds_run(from, piece.from_offset, piece.length);
}
