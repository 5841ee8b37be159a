#include "socket-address.h"

#include <uv.h>

enum { IPV4_MAPPED = 0xffff };

bool parse_address(union socket_address *address, const char *text, int port) {
  return uv_ip4_addr(text, port, &address->v4) == 0 || uv_ip6_addr(text, port, &address->v6) == 0;
}

void address_from_endpoint(union socket_address *address, const struct endpoint *endpoint) {
  const uint32_t *words = endpoint->words;
  in_port_t port = htons((uint16_t)endpoint->port);
  if (words[0] == 0 && words[1] == 0 && words[2] == IPV4_MAPPED) {
    address->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = port, .sin_addr = {htonl(words[3])}};
    return;
  }
  address->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = port};
  for (int i = 0; i < 4; i++) address->v6.sin6_addr.s6_addr32[i] = htonl(words[i]);
}

void endpoint_from_address(struct endpoint *endpoint, const union socket_address *address) {
  if (address->any.sa_family == AF_INET) {
    *endpoint = (struct endpoint){ntohs(address->v4.sin_port), {0, 0, IPV4_MAPPED, ntohl(address->v4.sin_addr.s_addr)}};
    return;
  }
  endpoint->port = ntohs(address->v6.sin6_port);
  for (int i = 0; i < 4; i++) endpoint->words[i] = ntohl(address->v6.sin6_addr.s6_addr32[i]);
}
