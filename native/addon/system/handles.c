// Numbers the libraries' objects, so that JavaScript holds no pointer, and destroys those that a thread leaves behind.
#include <stdlib.h>

#include "system.h"

struct handle {
  enum kind kind;
  void *object;
};

struct slot {
  struct handle *handle;
  int32_t next_free;
};

// Slot 0 is never used.
struct table {
  struct slot *slots;
  int32_t size, first_free;
};

static struct table *table_of(napi_env env) {
  void *table = NULL;
  napi_get_instance_data(env, &table);
  return table;
}

// The library counts a CQ off its channel only if all went well, and keeps a channel that has any.
static int destroy_cq(struct ibv_cq *cq) {
  struct ibv_comp_channel *channel = cq->channel;
  int result = ibv_destroy_cq(cq);
  if (result == EIO) channel->refcnt--;
  return result;
}

static int destroy_object(enum kind kind, void *object) {
  switch (kind) {
    case CONTEXT: return ibv_close_device(object);
    case CHANNEL: return ibv_destroy_comp_channel(object);
    case PD: return ibv_dealloc_pd(object);
    case MR: return ibv_dereg_mr(object);
    case CQ: return destroy_cq(object);
    case SRQ: return ibv_destroy_srq(object);
    case QP: return ibv_destroy_qp(object);
    case AH: return ibv_destroy_ah(object);
    case CM_ID: destroy_cm_id(object);
  }
  return 0;
}

// Node runs these hooks newest first: so users go before what they use, and a region before its memory.
static void on_cleanup(void *data) {
  struct handle *handle = data;
  destroy_object(handle->kind, handle->object);
  free(handle);
}

static bool grow(struct table *table) {
  int32_t size = table->size ? 2 * table->size : 64;
  struct slot *slots = reallocarray(table->slots, (size_t)size, sizeof *slots);
  if (!slots) return false;
  for (int32_t number = size - 1; number > 0 && number >= table->size; number--) {
    slots[number] = (struct slot){.next_free = table->first_free};
    table->first_free = number;
  }
  table->slots = slots;
  table->size = size;
  return true;
}

int32_t adopt_object(napi_env env, const char *function, enum kind kind, void *object) {
  struct table *table = table_of(env);
  struct handle *handle = object && (table->first_free || grow(table)) ? malloc(sizeof *handle) : NULL;
  if (!handle) {
    throw_errno(env, function, errno ? abs(errno) : EINVAL);
    if (object) destroy_object(kind, object);
    return 0;
  }
  int32_t number = table->first_free;
  *handle = (struct handle){kind, object};
  table->first_free = table->slots[number].next_free;
  table->slots[number].handle = handle;
  napi_add_env_cleanup_hook(env, on_cleanup, handle);
  return number;
}

static struct handle *find_handle(struct table *table, int32_t number) {
  return number > 0 && number < table->size ? table->slots[number].handle : NULL;
}

void *find_object(napi_env env, enum kind kind, int32_t number) {
  struct handle *handle = find_handle(table_of(env), number);
  return handle && handle->kind == kind ? handle->object : NULL;
}

void *take_object(struct call *call, enum kind kind) {
  void *object = find_object(call->env, kind, take_int32(call));
  if (!object && !call->failed) throw_out_of_range(call->env, "no such handle");
  call->failed |= !object;
  return object;
}

static napi_value destroy(napi_env env, napi_callback_info info) {
  struct call call;
  begin_call(&call, env, info);
  int32_t number = take_int32(&call);
  if (call.failed) return NULL;

  struct table *table = table_of(env);
  struct handle *handle = find_handle(table, number);
  if (!handle) return throw_out_of_range(env, "no such handle");
  int result = destroy_object(handle->kind, handle->object);
  // EIO means that the device is gone, and the object with it. To try again later would be to use a freed context.
  if (result != 0 && result != EIO) return check_result(env, "destroy", result);
  napi_remove_env_cleanup_hook(env, on_cleanup, handle);
  free(handle);
  table->slots[number] = (struct slot){.next_free = table->first_free};
  table->first_free = number;
  return NULL;
}

static void free_table(napi_env env, void *table, void *hint) {
  (void)env, (void)hint;
  free(((struct table *)table)->slots);
  free(table);
}

void export_handles(napi_env env, napi_value exports) {
  struct table *table = calloc(1, sizeof *table);
  if (!table) napi_fatal_error("softverbs", NAPI_AUTO_LENGTH, "out of memory", NAPI_AUTO_LENGTH);
  napi_set_instance_data(env, table, free_table, NULL);
  export_function(env, exports, "destroy", destroy, NULL);
}
