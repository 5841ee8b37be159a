// Opens and closes UDP sockets, with the options that node:dgram lacks.
#include <errno.h>
#include <netinet/udp.h>
#include <sys/socket.h>
#include <unistd.h>

#include "addon.h"
#include "arguments.h"
#include "socket-address.h"

static bool set_option(int fd, int level, int name, int value) {
  return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

static int receive_buffer_size(int fd) {
  int value = 0;
  getsockopt(fd, SOL_SOCKET, SO_RCVBUF, &value, &(socklen_t){sizeof value});
  return value;
}

// An unconnected socket that never fragments sends IPv4 ID 0, and numbers the segments of one send from there.
static bool configure(int fd, int family, int buffer_size) {
  if (!set_option(fd, SOL_SOCKET, SO_RCVBUF, buffer_size)) return false;
  if (!set_option(fd, SOL_SOCKET, SO_SNDBUF, buffer_size)) return false;
  if (family == AF_INET) return set_option(fd, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO);
  return set_option(fd, IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_DO) &&
         set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 1) && set_option(fd, IPPROTO_UDP, UDP_NO_CHECK6_RX, 1);
}

// Also runs when a worker thread ends with the socket open.
static void close_socket(void *fd) {
  close((int)(intptr_t)fd);
}

static napi_value abandon(napi_env env, int fd, const char *syscall) {
  int error = errno;
  close(fd);
  return throw_errno(env, syscall, error);
}

static napi_value udp_open(napi_env env, napi_callback_info info) {
  struct call call;
  char text[ADDRESS_TEXT_SIZE];
  begin_call(&call, env, info);
  take_string(&call, text, sizeof text);
  int port = take_int32(&call);
  int buffer_size = take_int32(&call);
  bool wants_gro = take_bool(&call);
  if (call.failed) return NULL;

  union socket_address address;
  if (!parse_address(&address, text, port)) return throw_errno(env, "inet_pton", EINVAL);
  int fd = socket(address.any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (fd < 0) return throw_errno(env, "socket", errno);
  if (!configure(fd, address.any.sa_family, buffer_size)) return abandon(env, fd, "setsockopt");
  bool gso = set_option(fd, IPPROTO_UDP, UDP_SEGMENT, 0);
  bool gro = wants_gro && set_option(fd, IPPROTO_UDP, UDP_GRO, 1);
  if (bind(fd, &address.any, sizeof address) != 0) return abandon(env, fd, "bind");
  napi_add_env_cleanup_hook(env, close_socket, (void *)(intptr_t)fd);

  napi_value opened = NULL;
  napi_create_object(env, &opened);
  napi_set_named_property(env, opened, "fd", make_int32(env, fd));
  napi_set_named_property(env, opened, "receiveBufferSize", make_int32(env, receive_buffer_size(fd)));
  napi_set_named_property(env, opened, "gso", make_bool(env, gso));
  napi_set_named_property(env, opened, "gro", make_bool(env, gro));
  return opened;
}

static napi_value udp_close(napi_env env, napi_callback_info info) {
  struct call call;
  begin_call(&call, env, info);
  void *fd = (void *)(intptr_t)take_int32(&call);
  if (call.failed) return NULL;

  napi_remove_env_cleanup_hook(env, close_socket, fd);
  close_socket(fd);
  return NULL;
}

void export_udp_socket(napi_env env, napi_value exports) {
  export_function(env, exports, "udpOpen", udp_open, NULL);
  export_function(env, exports, "udpClose", udp_close, NULL);
}
