// The CRC-32 of Ethernet and zlib, computed in several ways.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct crc32_kernel {
  const char *name;
  // Runs the bare shift register: inverting it before and after is the caller's part.
  uint32_t (*update)(uint32_t state, const uint8_t *data, size_t length);
};

// The kernels that this processor can run, ended by one without a name.
struct crc32_kernel *crc32_kernels(void);
