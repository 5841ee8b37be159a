// Finding, opening and querying devices, and hearing their events.
#include <net/if.h>
#include <string.h>
#include <sys/resource.h>

#include "system.h"

// The kernel takes no buffer of 64 KiB or more.
enum { MAX_GIDS = 2047 };

#define DEVICE(name) FIELD(ibv_device_attr, name)
static const struct field DEVICE_FIELDS[] = {
    DEVICE(node_guid), DEVICE(vendor_id),  DEVICE(device_cap_flags), DEVICE(atomic_cap),     DEVICE(phys_port_cnt),
    DEVICE(max_qp),    DEVICE(max_qp_wr),  DEVICE(max_sge),          DEVICE(max_sge_rd),     DEVICE(max_cq),
    DEVICE(max_cqe),   DEVICE(max_mr),     DEVICE(max_pd),           DEVICE(max_qp_rd_atom), DEVICE(max_qp_init_rd_atom),
    DEVICE(max_ah),    DEVICE(max_srq),    DEVICE(max_srq_wr),       DEVICE(max_srq_sge),    {0}};

#define PORT(name) FIELD(ibv_port_attr, name)
static const struct field PORT_FIELDS[] = {PORT(state),      PORT(max_mtu),    PORT(active_mtu),
                                           PORT(max_msg_sz), PORT(link_layer), {0}};

#define GID(name) FIELD(ibv_gid_entry, name)
static const struct field GID_FIELDS[] = {GID(gid), GID(gid_index), GID(port_num), GID(gid_type), {0}};

static napi_value fork_status(napi_env env, napi_callback_info info) {
  (void)info;
  return load_verbs(env) ? make_int32(env, (int32_t)ibv_is_fork_initialized()) : NULL;
}

static napi_value fork_init(napi_env env, napi_callback_info info) {
  (void)info;
  return load_verbs(env) ? check_result(env, "ibv_fork_init", ibv_fork_init()) : NULL;
}

static napi_value memlock_limit(napi_env env, napi_callback_info info) {
  (void)info;
  struct rlimit limit;
  napi_value bytes = NULL;
  if (getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    napi_create_double(env, (double)limit.rlim_cur, &bytes);
  }
  return bytes;
}

static struct ibv_device **get_devices(napi_env env) {
  if (!load_verbs(env)) return NULL;
  struct ibv_device **devices = ibv_get_device_list(NULL);
  if (!devices) throw_errno(env, "ibv_get_device_list", errno);
  return devices;
}

static napi_value device_names(napi_env env, napi_callback_info info) {
  (void)info;
  struct ibv_device **devices = get_devices(env);
  if (!devices) return NULL;
  napi_value names, name;
  napi_create_array(env, &names);
  for (uint32_t i = 0; devices[i]; i++) {
    napi_create_string_utf8(env, devices[i]->name, NAPI_AUTO_LENGTH, &name);
    napi_set_element(env, names, i, name);
  }
  ibv_free_device_list(devices);
  return names;
}

static napi_value open_device(napi_env env, napi_callback_info info) {
  struct call call;
  char name[sizeof((struct ibv_device *)0)->name];
  begin_call(&call, env, info);
  take_string(&call, name, sizeof name);
  struct ibv_device **devices = call.failed ? NULL : get_devices(env), **device = devices;
  if (!devices) return NULL;

  while (*device && strcmp((*device)->name, name) != 0) device++;
  errno = ENODEV;
  int32_t handle = adopt_object(env, "ibv_open_device", CONTEXT, *device ? ibv_open_device(*device) : NULL);
  ibv_free_device_list(devices);
  return make_int32(env, handle);
}

static napi_value query_device(napi_env env, napi_callback_info info) {
  struct call call;
  begin_call(&call, env, info);
  struct ibv_context *context = take_object(&call, CONTEXT);
  if (call.failed) return NULL;

  struct ibv_device_attr attributes = {0};
  int result = ibv_query_device(context, &attributes);
  if (result != 0) return check_result(env, "ibv_query_device", result);
  napi_value object = make_fields(env, DEVICE_FIELDS, &attributes);
  set_number(env, object, "transport_type", context->device->transport_type);
  set_number(env, object, "async_fd", context->async_fd);
  return object;
}

static napi_value query_port(napi_env env, napi_callback_info info) {
  struct call call;
  begin_call(&call, env, info);
  struct ibv_context *context = take_object(&call, CONTEXT);
  uint8_t port = (uint8_t)take_int32(&call);
  if (call.failed) return NULL;

  struct ibv_port_attr attributes = {0};
  int result = ibv_query_port(context, port, (struct _compat_ibv_port_attr *)&attributes);
  return result == 0 ? make_fields(env, PORT_FIELDS, &attributes) : check_result(env, "ibv_query_port", result);
}

static napi_value query_gids(napi_env env, napi_callback_info info) {
  struct call call;
  begin_call(&call, env, info);
  struct ibv_context *context = take_object(&call, CONTEXT);
  if (call.failed) return NULL;

  struct ibv_gid_entry entries[MAX_GIDS];
  ssize_t count = _ibv_query_gid_table(context, entries, MAX_GIDS, 0, sizeof *entries);
  if (count < 0) return check_result(env, "ibv_query_gid_table", (int)count);
  napi_value gids;
  napi_create_array(env, &gids);
  for (uint32_t i = 0; i < (uint32_t)count; i++) {
    char name[IF_NAMESIZE];
    napi_value gid = make_fields(env, GID_FIELDS, &entries[i]);
    set_string(env, gid, "interfaceName", if_indextoname(entries[i].ndev_ifindex, name) ? name : "");
    napi_set_element(env, gids, i, gid);
  }
  return gids;
}

// The handle of the queue that an event is about, which queues.c keeps as its context; or 0.
static intptr_t subject_of(const struct ibv_async_event *event) {
  int type = event->event_type;
  if (type == IBV_EVENT_CQ_ERR) return (intptr_t)event->element.cq->cq_context;
  if (type == IBV_EVENT_SRQ_ERR || type == IBV_EVENT_SRQ_LIMIT_REACHED) return (intptr_t)event->element.srq->srq_context;
  bool is_of_qp = (type >= IBV_EVENT_QP_FATAL && type <= IBV_EVENT_PATH_MIG_ERR) || type == IBV_EVENT_QP_LAST_WQE_REACHED;
  return is_of_qp ? (intptr_t)event->element.qp->qp_context : 0;
}

static napi_value next_async_event(napi_env env, napi_callback_info info) {
  struct call call;
  begin_call(&call, env, info);
  struct ibv_context *context = take_object(&call, CONTEXT);
  if (call.failed) return NULL;

  struct ibv_async_event event;
  if (ibv_get_async_event(context, &event) != 0) {
    return errno == EAGAIN ? NULL : throw_errno(env, "ibv_get_async_event", errno);
  }
  napi_value object;
  napi_create_object(env, &object);
  set_number(env, object, "event_type", event.event_type);
  set_number(env, object, "port_num", event.element.port_num);
  set_number(env, object, "handle", (double)subject_of(&event));
  ibv_ack_async_event(&event);
  return object;
}

void export_devices(napi_env env, napi_value exports) {
  export_function(env, exports, "forkStatus", fork_status, NULL);
  export_function(env, exports, "forkInit", fork_init, NULL);
  export_function(env, exports, "memlockLimit", memlock_limit, NULL);
  export_function(env, exports, "deviceNames", device_names, NULL);
  export_function(env, exports, "openDevice", open_device, NULL);
  export_function(env, exports, "queryDevice", query_device, NULL);
  export_function(env, exports, "queryPort", query_port, NULL);
  export_function(env, exports, "queryGids", query_gids, NULL);
  export_function(env, exports, "nextAsyncEvent", next_async_event, NULL);
}
