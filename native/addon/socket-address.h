// IPv4 and IPv6 socket addresses, to and from the forms that JavaScript holds.
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

// Room for an IPv6 address and its zone.
enum { ADDRESS_TEXT_SIZE = 64 };

union socket_address {
  struct sockaddr any;
  struct sockaddr_in v4;
  struct sockaddr_in6 v6;
};

// A port, and an address as four big-endian words, with IPv4 as ::ffff:a.b.c.d.
struct endpoint {
  uint32_t port, words[4];
};

bool parse_address(union socket_address *address, const char *text, int port);
void address_from_endpoint(union socket_address *address, const struct endpoint *endpoint);
void endpoint_from_address(struct endpoint *endpoint, const union socket_address *address);
