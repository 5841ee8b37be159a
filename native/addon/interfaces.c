// What the kernel knows of interfaces and routes, and Node does not tell.
#include <errno.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <uv.h>

#include "addon.h"
#include "arguments.h"
#include "socket-address.h"

// Any port serves to look up a route.
enum { DISCARD_PORT = 9 };

static napi_value interface_mtu(napi_env env, napi_callback_info info) {
  struct call call;
  struct ifreq request = {0};
  begin_call(&call, env, info);
  take_string(&call, request.ifr_name, sizeof request.ifr_name);
  if (call.failed) return NULL;

  int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (fd < 0) return throw_errno(env, "socket", errno);
  int error = ioctl(fd, SIOCGIFMTU, &request) == 0 ? 0 : errno;
  close(fd);
  return error ? throw_errno(env, "ioctl", error) : make_int32(env, request.ifr_mtu);
}

static napi_value interface_index(napi_env env, napi_callback_info info) {
  struct call call;
  char name[IF_NAMESIZE];
  begin_call(&call, env, info);
  take_string(&call, name, sizeof name);
  return call.failed ? NULL : make_int32(env, (int32_t)if_nametoindex(name));
}

// Connecting a UDP socket chooses a route and a source address, and sends nothing.
static napi_value source_address_for(napi_env env, napi_callback_info info) {
  struct call call;
  char text[ADDRESS_TEXT_SIZE];
  begin_call(&call, env, info);
  take_string(&call, text, sizeof text);
  if (call.failed) return NULL;

  union socket_address address;
  socklen_t size = sizeof address;
  if (!parse_address(&address, text, DISCARD_PORT)) return throw_errno(env, "inet_pton", EINVAL);
  int fd = socket(address.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (fd < 0) return throw_errno(env, "socket", errno);
  int error = connect(fd, &address.any, size) == 0 && getsockname(fd, &address.any, &size) == 0 ? 0 : errno;
  close(fd);
  if (error) return throw_errno(env, "connect", error);

  napi_value source = NULL;
  uv_ip_name(&address.any, text, sizeof text);
  napi_create_string_utf8(env, text, NAPI_AUTO_LENGTH, &source);
  return source;
}

void export_interfaces(napi_env env, napi_value exports) {
  export_function(env, exports, "interfaceMtu", interface_mtu, NULL);
  export_function(env, exports, "interfaceIndex", interface_index, NULL);
  export_function(env, exports, "sourceAddressFor", source_address_for, NULL);
}
