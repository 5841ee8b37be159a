// Between structs and objects whose properties have the names of their members.
#include <string.h>

#include "system.h"

void set_number(napi_env env, napi_value object, const char *name, double value) {
  napi_value number;
  if (napi_create_double(env, value, &number) == napi_ok) napi_set_named_property(env, object, name, number);
}

void set_string(napi_env env, napi_value object, const char *name, const char *value) {
  napi_value text;
  if (napi_create_string_utf8(env, value, NAPI_AUTO_LENGTH, &text) != napi_ok) return;
  napi_set_named_property(env, object, name, text);
}

void set_bytes(napi_env env, napi_value object, const char *name, const void *bytes, size_t length) {
  napi_value buffer, array;
  void *copy;
  if (napi_create_arraybuffer(env, length, &copy, &buffer) != napi_ok) return;
  if (length > 0) memcpy(copy, bytes, length);
  if (napi_create_typedarray(env, napi_uint8_array, length, buffer, 0, &array) != napi_ok) return;
  napi_set_named_property(env, object, name, array);
}

napi_value make_fields(napi_env env, const struct field *fields, const void *record) {
  napi_value object = NULL;
  napi_create_object(env, &object);
  for (const struct field *field = fields; field->name; field++) {
    const void *member = (const char *)record + field->offset;
    if (field->size == 1) set_number(env, object, field->name, *(const uint8_t *)member);
    else if (field->size == 2) set_number(env, object, field->name, *(const uint16_t *)member);
    else if (field->size == 4) set_number(env, object, field->name, *(const uint32_t *)member);
    else set_bytes(env, object, field->name, member, field->size);
  }
  return object;
}

static void store(napi_env env, napi_value value, void *member, size_t size) {
  uint32_t number;
  size_t length;
  void *bytes;
  if (size > sizeof number) {
    napi_status status = napi_get_typedarray_info(env, value, NULL, &length, &bytes, NULL, NULL);
    if (status == napi_ok && length == size) memcpy(member, bytes, size);
  } else if (napi_get_value_uint32(env, value, &number) == napi_ok) {
    if (size == 1) *(uint8_t *)member = (uint8_t)number;
    else if (size == 2) *(uint16_t *)member = (uint16_t)number;
    else *(uint32_t *)member = number;
  }
}

void take_fields(struct call *call, const struct field *fields, void *record) {
  napi_value object = take_value(call, napi_object), value;
  for (const struct field *field = fields; field->name && !call->failed; field++) {
    call->failed = napi_get_named_property(call->env, object, field->name, &value) != napi_ok;
    if (!call->failed) store(call->env, value, (char *)record + field->offset, field->size);
  }
}
