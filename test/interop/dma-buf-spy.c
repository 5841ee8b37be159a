// Preloaded, it writes to stderr the flags of each DMA_BUF_IOCTL_SYNC that the kernel accepted.
#define _GNU_SOURCE
#include <linux/dma-buf.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

int ioctl(int fd, unsigned long request, ...) {
  va_list rest;
  va_start(rest, request);
  struct dma_buf_sync *argument = va_arg(rest, void *);
  va_end(rest);
  int result = (int)syscall(SYS_ioctl, fd, request, argument);
  if (request == DMA_BUF_IOCTL_SYNC && result == 0) {
    dprintf(STDERR_FILENO, "%s %s\n", argument->flags & DMA_BUF_SYNC_END ? "end" : "start",
            argument->flags & DMA_BUF_SYNC_WRITE ? "write" : "read");
  }
  return result;
}
