// Preloaded into mckey, it keeps the QP until a line comes on stdin. mckey waits for no completion, and rxe drops the
// sends that it has not got round to when the QP is destroyed.
#include <dlfcn.h>
#include <stdio.h>

int rdma_leave_multicast(void *id, void *group) {
  getchar();
  int (*leave_now)(void *, void *) = dlsym(RTLD_NEXT, "rdma_leave_multicast");
  return leave_now(id, group);
}
