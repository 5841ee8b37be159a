// An ordinary librdmacm program, which knows nothing of softverbs. One thread WRITEs a page to another.
// Given an offset, it writes that far past the start of the page, and fails.
#include <pthread.h>
#include <rdma/rdma_verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)  \
  do {                    \
    if (condition) break; \
    perror(#condition);   \
    exit(1);              \
  } while (0)

struct loan {
  uint64_t address;
  uint32_t rkey;
};

static char source[4096], target[4096];

static struct rdma_cm_id *create_endpoint(int flags) {
  struct rdma_addrinfo hints = {.ai_flags = flags, .ai_port_space = RDMA_PS_TCP}, *info;
  struct ibv_qp_init_attr queues = {.cap = {.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1}};
  struct rdma_cm_id *id;
  CHECK(rdma_getaddrinfo("127.0.0.1", "7474", &hints, &info) == 0);
  CHECK(rdma_create_ep(&id, info, NULL, &queues) == 0);
  rdma_freeaddrinfo(info);
  return id;
}

static void *lend_target(void *listener) {
  struct rdma_cm_id *id;
  CHECK(rdma_get_request(listener, &id) == 0);
  struct ibv_mr *mr = rdma_reg_write(id, target, sizeof target);
  CHECK(mr);
  struct loan loan = {(uintptr_t)target, mr->rkey};
  CHECK(rdma_accept(id, &(struct rdma_conn_param){.private_data = &loan, .private_data_len = sizeof loan}) == 0);
  id->context = mr;
  return id;
}

int main(int argc, char **argv) {
  int offset = argc > 1 ? atoi(argv[1]) : 0;
  struct rdma_cm_id *listener = create_endpoint(RAI_PASSIVE);
  CHECK(rdma_listen(listener, 1) == 0);
  pthread_t server;
  CHECK(pthread_create(&server, NULL, lend_target, listener) == 0);

  struct rdma_cm_id *id = create_endpoint(0);
  CHECK(rdma_connect(id, NULL) == 0);
  struct loan loan;
  memcpy(&loan, id->event->param.conn.private_data, sizeof loan);
  void *result;
  pthread_join(server, &result);
  struct rdma_cm_id *accepted = result;

  strcpy(source, "hello");
  struct ibv_mr *mr = rdma_reg_msgs(id, source, sizeof source);
  CHECK(mr);
  CHECK(rdma_post_write(id, NULL, source, sizeof source, mr, IBV_SEND_SIGNALED, loan.address + offset, loan.rkey) == 0);
  struct ibv_wc wc;
  CHECK(rdma_get_send_comp(id, &wc) == 1);
  if (wc.status == IBV_WC_SUCCESS) puts(target);
  else printf("status %d\n", wc.status);

  rdma_dereg_mr(mr);
  rdma_dereg_mr(accepted->context);
  rdma_destroy_ep(id);
  rdma_destroy_ep(accepted);
  rdma_destroy_ep(listener);
  return wc.status != IBV_WC_SUCCESS;
}
