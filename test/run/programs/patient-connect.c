// Preloaded into a client, it holds each rdma_connect back until something listens.
#include <dlfcn.h>
#include <stdlib.h>

int rdma_connect(void *id, void *parameters) {
  if (system("until rdma resource show cm_id | grep -q LISTEN; do sleep 0.05; done") != 0) return -1;
  int (*connect_now)(void *, void *) = dlsym(RTLD_NEXT, "rdma_connect");
  return connect_now(id, parameters);
}
