// The functions that we look up, as F(result, name, parameters). The ABI test holds them against the real headers.
#pragma once

#define VERBS_FUNCTIONS(F)                                                                                 \
  F(unsigned, ibv_is_fork_initialized, (void))                                                             \
  F(int, ibv_fork_init, (void))                                                                            \
  F(struct ibv_device **, ibv_get_device_list, (int *))                                                    \
  F(void, ibv_free_device_list, (struct ibv_device **))                                                    \
  F(struct ibv_context *, ibv_open_device, (struct ibv_device *))                                          \
  F(int, ibv_close_device, (struct ibv_context *))                                                         \
  F(int, ibv_query_device, (struct ibv_context *, struct ibv_device_attr *))                               \
  F(int, ibv_query_port, (struct ibv_context *, uint8_t, struct _compat_ibv_port_attr *))                  \
  F(ssize_t, _ibv_query_gid_table, (struct ibv_context *, struct ibv_gid_entry *, size_t, uint32_t, size_t)) \
  F(int, ibv_get_async_event, (struct ibv_context *, struct ibv_async_event *))                            \
  F(void, ibv_ack_async_event, (struct ibv_async_event *))                                                 \
  F(struct ibv_pd *, ibv_alloc_pd, (struct ibv_context *))                                                 \
  F(int, ibv_dealloc_pd, (struct ibv_pd *))                                                                \
  F(struct ibv_mr *, ibv_reg_mr_iova2, (struct ibv_pd *, void *, size_t, uint64_t, unsigned))              \
  F(struct ibv_mr *, ibv_reg_dmabuf_mr, (struct ibv_pd *, uint64_t, size_t, uint64_t, int, int))           \
  F(int, ibv_dereg_mr, (struct ibv_mr *))                                                                  \
  F(struct ibv_comp_channel *, ibv_create_comp_channel, (struct ibv_context *))                            \
  F(int, ibv_destroy_comp_channel, (struct ibv_comp_channel *))                                            \
  F(struct ibv_cq *, ibv_create_cq, (struct ibv_context *, int, void *, struct ibv_comp_channel *, int))   \
  F(int, ibv_resize_cq, (struct ibv_cq *, int))                                                            \
  F(int, ibv_destroy_cq, (struct ibv_cq *))                                                                \
  F(int, ibv_get_cq_event, (struct ibv_comp_channel *, struct ibv_cq **, void **))                         \
  F(void, ibv_ack_cq_events, (struct ibv_cq *, unsigned))                                                  \
  F(struct ibv_srq *, ibv_create_srq, (struct ibv_pd *, struct ibv_srq_init_attr *))                       \
  F(int, ibv_modify_srq, (struct ibv_srq *, struct ibv_srq_attr *, int))                                   \
  F(int, ibv_destroy_srq, (struct ibv_srq *))                                                              \
  F(struct ibv_qp *, ibv_create_qp, (struct ibv_pd *, struct ibv_qp_init_attr *))                          \
  F(int, ibv_modify_qp, (struct ibv_qp *, struct ibv_qp_attr *, int))                                      \
  F(int, ibv_query_qp, (struct ibv_qp *, struct ibv_qp_attr *, int, struct ibv_qp_init_attr *))            \
  F(int, ibv_destroy_qp, (struct ibv_qp *))                                                                \
  F(struct ibv_ah *, ibv_create_ah, (struct ibv_pd *, struct ibv_ah_attr *))                               \
  F(int, ibv_destroy_ah, (struct ibv_ah *))

#define CM_FUNCTIONS(F)                                                                             \
  F(struct rdma_event_channel *, rdma_create_event_channel, (void))                                 \
  F(void, rdma_destroy_event_channel, (struct rdma_event_channel *))                                \
  F(int, rdma_create_id, (struct rdma_event_channel *, struct rdma_cm_id **, void *, unsigned))     \
  F(int, rdma_destroy_id, (struct rdma_cm_id *))                                                    \
  F(int, rdma_migrate_id, (struct rdma_cm_id *, struct rdma_event_channel *))                       \
  F(int, rdma_set_option, (struct rdma_cm_id *, int, int, void *, size_t))                          \
  F(int, rdma_bind_addr, (struct rdma_cm_id *, struct sockaddr *))                                  \
  F(int, rdma_listen, (struct rdma_cm_id *, int))                                                   \
  F(int, rdma_resolve_addr, (struct rdma_cm_id *, struct sockaddr *, struct sockaddr *, int))       \
  F(int, rdma_resolve_route, (struct rdma_cm_id *, int))                                            \
  F(int, rdma_init_qp_attr, (struct rdma_cm_id *, struct ibv_qp_attr *, int *))                     \
  F(int, rdma_connect, (struct rdma_cm_id *, struct rdma_conn_param *))                             \
  F(int, rdma_accept, (struct rdma_cm_id *, struct rdma_conn_param *))                              \
  F(int, rdma_reject, (struct rdma_cm_id *, const void *, uint8_t))                                 \
  F(int, rdma_establish, (struct rdma_cm_id *))                                                     \
  F(int, rdma_notify, (struct rdma_cm_id *, unsigned))                                              \
  F(int, rdma_disconnect, (struct rdma_cm_id *))                                                    \
  F(int, rdma_get_cm_event, (struct rdma_event_channel *, struct rdma_cm_event **))                 \
  F(int, rdma_ack_cm_event, (struct rdma_cm_event *))
