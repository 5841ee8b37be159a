// The data path: posting and polling in batches, and waiting. src/native/verbs.ts has the same rows.
#include <arpa/inet.h>
#include <stdlib.h>

#include "system.h"

enum { MAX_BATCH = 64, MAX_SGE = 32, MAX_INLINE_DATA = 512 };
enum queue { SEND_QUEUE, RECEIVE_QUEUE };

struct wide {
  uint32_t high, low;
};

struct request {
  uint32_t queue, handle, error;
  struct wide id;
  uint32_t opcode, flags, immediate, key;
  struct wide remote, compare_add, swap;
  // `count` is of SGEs, or of bytes if they are inline.
  uint32_t ah, remote_qp_num, count;
  union {
    struct {
      struct wide address;
      uint32_t length, key;
    } sges[MAX_SGE];
    uint8_t bytes[MAX_INLINE_DATA];
  };
};

struct completion {
  struct wide id;
  uint32_t status, opcode, vendor_error, length, immediate, qp_num, source_qp_num, flags;
};

static uint64_t join(struct wide value) {
  return (uint64_t)value.high << 32 | value.low;
}

static int gather(const struct request *request, struct ibv_sge *sges) {
  if (request->flags & IBV_SEND_INLINE) {
    *sges = (struct ibv_sge){(uintptr_t)request->bytes, request->count, 0};
    return request->count > 0;
  }
  for (uint32_t i = 0; i < request->count; i++) {
    sges[i] = (struct ibv_sge){join(request->sges[i].address), request->sges[i].length, request->sges[i].key};
  }
  return (int)request->count;
}

static void aim(napi_env env, const struct ibv_qp *qp, const struct request *request, struct ibv_send_wr *wr) {
  if (qp->qp_type == IBV_QPT_UD) {
    wr->wr.ud.ah = find_object(env, AH, (int32_t)request->ah);
    wr->wr.ud.remote_qpn = request->remote_qp_num;
    wr->wr.ud.remote_qkey = request->key;
  } else if (request->opcode == IBV_WR_ATOMIC_CMP_AND_SWP || request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
    wr->wr.atomic.remote_addr = join(request->remote);
    wr->wr.atomic.compare_add = join(request->compare_add);
    wr->wr.atomic.swap = join(request->swap);
    wr->wr.atomic.rkey = request->key;
  } else {
    wr->wr.rdma.remote_addr = join(request->remote);
    wr->wr.rdma.rkey = request->key;
  }
}

// These two post a chain to one queue. If they fail, `taken` is how many the driver took.
static int post_sends(napi_env env, const struct request *requests, size_t count, size_t *taken) {
  struct ibv_qp *qp = find_object(env, QP, (int32_t)requests->handle);
  struct ibv_send_wr chain[MAX_BATCH], *bad = NULL;
  struct ibv_sge sges[MAX_BATCH][MAX_SGE];
  if (!qp) return EBADF;
  for (size_t i = 0; i < count; i++) {
    const struct request *request = &requests[i];
    chain[i] = (struct ibv_send_wr){.wr_id = join(request->id),
                                    .next = i + 1 < count ? &chain[i + 1] : NULL,
                                    .sg_list = sges[i],
                                    .num_sge = gather(request, sges[i]),
                                    .opcode = request->opcode,
                                    .send_flags = request->flags,
                                    .imm_data = htonl(request->immediate)};
    aim(env, qp, request, &chain[i]);
    if (qp->qp_type == IBV_QPT_UD && !chain[i].wr.ud.ah) return EBADF;
  }
  int result = qp->context->ops.post_send(qp, chain, &bad);
  if (bad) *taken = (size_t)(bad - chain);
  return result;
}

static int post_receives(napi_env env, const struct request *requests, size_t count, size_t *taken) {
  struct ibv_qp *qp = find_object(env, QP, (int32_t)requests->handle);
  struct ibv_srq *srq = find_object(env, SRQ, (int32_t)requests->handle);
  struct ibv_recv_wr chain[MAX_BATCH], *bad = NULL;
  struct ibv_sge sges[MAX_BATCH][MAX_SGE];
  if (!qp && !srq) return EBADF;
  for (size_t i = 0; i < count; i++) {
    struct ibv_recv_wr *next = i + 1 < count ? &chain[i + 1] : NULL;
    chain[i] = (struct ibv_recv_wr){join(requests[i].id), next, sges[i], gather(&requests[i], sges[i])};
  }
  int result = qp ? qp->context->ops.post_recv(qp, chain, &bad) : srq->context->ops.post_srq_recv(srq, chain, &bad);
  if (bad) *taken = (size_t)(bad - chain);
  return result;
}

static bool fits(const struct request *requests, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (requests[i].count > (requests[i].flags & IBV_SEND_INLINE ? MAX_INLINE_DATA : MAX_SGE)) return false;
  }
  return count <= MAX_BATCH;
}

static napi_value post(napi_env env, napi_callback_info info) {
  struct call call;
  size_t count;
  begin_call(&call, env, info);
  struct request *requests = take_rows(&call, napi_int32_array, sizeof *requests / sizeof(int32_t), &count);
  if (call.failed) return NULL;
  if (!fits(requests, count)) return throw_out_of_range(env, "the batch, or one of its requests, is too long");

  bool took_all = true;
  for (struct request *first = requests, *end = first; first < requests + count; first = end) {
    while (end < requests + count && end->handle == first->handle && end->queue == first->queue) end++;
    size_t taken = 0;
    int result = (first->queue == SEND_QUEUE ? post_sends : post_receives)(env, first, (size_t)(end - first), &taken);
    if (result == 0) continue;
    for (struct request *left = first + taken; left < end; left++) left->error = (uint32_t)abs(result);
    took_all = false;
  }
  return make_bool(env, took_all);
}

static napi_value poll_cq(napi_env env, napi_callback_info info) {
  struct call call;
  size_t room;
  begin_call(&call, env, info);
  struct ibv_cq *cq = take_object(&call, CQ);
  struct completion *completions = take_rows(&call, napi_int32_array, sizeof *completions / sizeof(int32_t), &room);
  if (call.failed) return NULL;

  struct ibv_wc entries[MAX_BATCH];
  int count = cq->context->ops.poll_cq(cq, room < MAX_BATCH ? (int)room : MAX_BATCH, entries);
  if (count < 0) return throw_errno(env, "ibv_poll_cq", EIO);
  for (int i = 0; i < count; i++) {
    const struct ibv_wc *wc = &entries[i];
    completions[i] = (struct completion){.id = {(uint32_t)(wc->wr_id >> 32), (uint32_t)wc->wr_id},
                                         .status = wc->status,
                                         .opcode = wc->opcode,
                                         .vendor_error = wc->vendor_err,
                                         .length = wc->byte_len,
                                         .immediate = wc->wc_flags & IBV_WC_WITH_IMM ? ntohl(wc->imm_data) : wc->imm_data,
                                         .qp_num = wc->qp_num,
                                         .source_qp_num = wc->src_qp,
                                         .flags = wc->wc_flags};
  }
  return make_int32(env, count);
}

static napi_value arm_cq(napi_env env, napi_callback_info info) {
  struct call call;
  begin_call(&call, env, info);
  struct ibv_cq *cq = take_object(&call, CQ);
  bool solicited_only = take_bool(&call);
  return call.failed ? NULL : check_result(env, "ibv_req_notify_cq", cq->context->ops.req_notify_cq(cq, solicited_only));
}

static napi_value next_cq_event(napi_env env, napi_callback_info info) {
  struct call call;
  begin_call(&call, env, info);
  struct ibv_comp_channel *channel = take_object(&call, CHANNEL);
  if (call.failed) return NULL;

  struct ibv_cq *cq;
  void *handle;
  if (ibv_get_cq_event(channel, &cq, &handle) != 0) {
    return errno == EAGAIN ? NULL : throw_errno(env, "ibv_get_cq_event", errno);
  }
  ibv_ack_cq_events(cq, 1);
  return make_int32(env, (int32_t)(intptr_t)handle);
}

void export_work(napi_env env, napi_value exports) {
  export_function(env, exports, "post", post, NULL);
  export_function(env, exports, "pollCq", poll_cq, NULL);
  export_function(env, exports, "armCq", arm_cq, NULL);
  export_function(env, exports, "nextCqEvent", next_cq_event, NULL);
}
