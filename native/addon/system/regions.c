// Protection domains and memory regions. The caller keeps a region's bytes in place until it is destroyed.
#include <sys/mman.h>
#include <unistd.h>

#include "system.h"

static const struct field KEYS[] = {FIELD(ibv_mr, lkey), FIELD(ibv_mr, rkey), {0}};

static uint64_t take_uint64(struct call *call) {
  uint64_t value = 0;
  bool lossless;
  napi_get_value_bigint_uint64(call->env, take_value(call, napi_bigint), &value, &lossless);
  return value;
}

static napi_value alloc_pd(napi_env env, napi_callback_info info) {
  struct call call;
  begin_call(&call, env, info);
  struct ibv_context *context = take_object(&call, CONTEXT);
  return call.failed ? NULL : make_int32(env, adopt_object(env, "ibv_alloc_pd", PD, ibv_alloc_pd(context)));
}

static napi_value address_of(napi_env env, napi_callback_info info) {
  struct call call;
  begin_call(&call, env, info);
  struct bytes bytes = take_bytes(&call);
  napi_value address = NULL;
  if (!call.failed) napi_create_bigint_uint64(env, (uintptr_t)bytes.data, &address);
  return address;
}

static napi_value adopt_region(napi_env env, const char *function, struct ibv_mr *mr) {
  int32_t handle = adopt_object(env, function, MR, mr);
  if (handle == 0) return NULL;
  napi_value region = make_fields(env, KEYS, mr);
  set_number(env, region, "handle", handle);
  return region;
}

static napi_value reg_mr(napi_env env, napi_callback_info info) {
  struct call call;
  begin_call(&call, env, info);
  struct ibv_pd *pd = take_object(&call, PD);
  struct bytes bytes = take_bytes(&call);
  uint64_t iova = take_uint64(&call);
  unsigned access = (unsigned)take_int32(&call);
  if (call.failed) return NULL;
  return adopt_region(env, "ibv_reg_mr", ibv_reg_mr_iova2(pd, bytes.data, bytes.length, iova, access));
}

static napi_value keep_in_children(napi_env env, napi_callback_info info) {
  struct call call;
  begin_call(&call, env, info);
  struct bytes bytes = take_bytes(&call);
  if (call.failed) return NULL;
  size_t skip = (uintptr_t)bytes.data % (size_t)getpagesize();
  return make_bool(env, madvise(bytes.data - skip, skip + bytes.length, MADV_DOFORK) == 0);
}

static napi_value reg_dma_buf_mr(napi_env env, napi_callback_info info) {
  struct call call;
  begin_call(&call, env, info);
  struct ibv_pd *pd = take_object(&call, PD);
  int fd = take_int32(&call);
  size_t offset = take_size(&call);
  size_t length = take_size(&call);
  uint64_t iova = take_uint64(&call);
  int access = take_int32(&call);
  if (call.failed) return NULL;
  return adopt_region(env, "ibv_reg_dmabuf_mr", ibv_reg_dmabuf_mr(pd, offset, length, iova, fd, access));
}

void export_regions(napi_env env, napi_value exports) {
  export_function(env, exports, "allocPd", alloc_pd, NULL);
  export_function(env, exports, "addressOf", address_of, NULL);
  export_function(env, exports, "regMr", reg_mr, NULL);
  export_function(env, exports, "keepInChildren", keep_in_children, NULL);
  export_function(env, exports, "regDmaBufMr", reg_dma_buf_mr, NULL);
}
