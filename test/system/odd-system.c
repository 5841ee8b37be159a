// Preloaded, it stands for systems that the lab lacks: a kernel that needs ibv_fork_init, and a driver that refuses posts.
#include <dlfcn.h>
#include <infiniband/verbs.h>

enum { REFUSED_LENGTH = 13 };

static enum ibv_fork_status fork_status = IBV_FORK_DISABLED;
static int (*post_send)(struct ibv_qp *, struct ibv_send_wr *, struct ibv_send_wr **);

enum ibv_fork_status ibv_is_fork_initialized(void) { return fork_status; }

int ibv_fork_init(void) {
  fork_status = IBV_FORK_ENABLED;
  return ((int (*)(void))dlsym(RTLD_NEXT, "ibv_fork_init"))();
}

static int post_or_refuse(struct ibv_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **bad) {
  for (struct ibv_send_wr *wr = first; wr; wr = wr->next) {
    struct ibv_send_wr alone = *wr, *ignored;
    alone.next = NULL;
    int error = wr->num_sge && wr->sg_list->length == REFUSED_LENGTH ? EINVAL : post_send(qp, &alone, &ignored);
    *bad = error ? wr : NULL;
    if (error) return error;
  }
  return 0;
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context) {
  post_send = context->ops.post_send;
  context->ops.post_send = post_or_refuse;
  return ((struct ibv_comp_channel * (*)(struct ibv_context *)) dlsym(RTLD_NEXT, "ibv_create_comp_channel"))(context);
}
