// The library's own system calls. They pass through nobody's hooks, are not cancellation points, and leave errno alone.
#pragma once

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

// The result, or a negative errno.
#define KERNEL(name, ...)                               \
  ({                                                    \
    int errno_before = errno;                           \
    long returned = syscall(SYS_##name, ##__VA_ARGS__); \
    if (returned == -1) returned = -errno;              \
    errno = errno_before;                               \
    returned;                                           \
  })

#define KERNEL_UNINTERRUPTED(...)       \
  ({                                    \
    long outcome;                       \
    do outcome = KERNEL(__VA_ARGS__);   \
    while (outcome == -EINTR);          \
    outcome;                            \
  })
