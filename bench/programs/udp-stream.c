// udp-stream ADDRESS receives, and prints the bytes a second. udp-stream ADDRESS SIZE sends datagrams of that size.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <netinet/udp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { PORT = 4791, MAX_RUN_BYTES = 65536 - 128, MAX_RUN_PACKETS = 64, SOCKET_BUFFER = 4 << 20 };
static const double SECONDS = 1;

static char buffer[65536];

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void set_option(int fd, int level, int name, int value) {
  if (setsockopt(fd, level, name, &value, sizeof value) != 0) err(1, "setsockopt");
}

// What the receiver has no room for is lost, so it is the receiver that counts.
static void send_stream(int fd, const struct sockaddr_in *to, int size) {
  int packets = MAX_RUN_BYTES / size < MAX_RUN_PACKETS ? MAX_RUN_BYTES / size : MAX_RUN_PACKETS;
  memset(buffer, 1, sizeof buffer);
  set_option(fd, IPPROTO_UDP, UDP_SEGMENT, size);
  for (double end = now() + SECONDS + 0.2; now() < end;) {
    if (sendto(fd, buffer, (size_t)(packets * size), 0, (const struct sockaddr *)to, sizeof *to) < 0) err(1, "sendto");
  }
}

static void receive_stream(int fd, const struct sockaddr_in *at) {
  set_option(fd, SOL_SOCKET, SO_RCVBUF, SOCKET_BUFFER);
  set_option(fd, IPPROTO_UDP, UDP_GRO, 1);
  if (bind(fd, (const struct sockaddr *)at, sizeof *at) != 0) err(1, "bind");
  if (recv(fd, buffer, sizeof buffer, 0) < 0) err(1, "recv");
  double bytes = 0;
  for (double end = now() + SECONDS; now() < end;) {
    ssize_t length = recv(fd, buffer, sizeof buffer, MSG_DONTWAIT);
    if (length > 0) bytes += (double)length;
  }
  printf("%.0f\n", bytes / SECONDS);
}

int main(int count, char **arguments) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(PORT)};
  if (count < 2 || inet_pton(AF_INET, arguments[1], &address.sin_addr) != 1) errx(2, "usage: udp-stream ADDRESS [SIZE]");
  int fd = socket(AF_INET, SOCK_DGRAM, 0);
  if (count == 2) receive_stream(fd, &address);
  else send_stream(fd, &address, atoi(arguments[2]));
}
