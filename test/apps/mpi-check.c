// An MPI program that checks every word it receives.
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LENGTH(array) (int)(sizeof array / sizeof *array)

// In words: empty, inline, copied, several packets, and two that take a rendezvous. No large one is whole packets.
enum { MOST_WORDS = 32771, INCREMENTS = 10 };
static const int SIZES[] = {0, 1, 100, 1001, 5001, MOST_WORDS};

static int rank, ranks, next, previous;
static uint64_t *out, *in; // Each has MOST_WORDS for every rank.
static const char *part;
static uint64_t round_number, words_checked;

// Differs with the round, both ends and the position, so that nothing stale or misplaced passes.
static uint64_t word(int from, int to, int index) {
  return (round_number << 48 | (uint64_t)from << 40 | (uint64_t)to << 32 | index) * 0x9e3779b97f4a7c15;
}

static void expect(uint64_t got, uint64_t wanted, int index) {
  words_checked++;
  if (got == wanted) return;
  fprintf(stderr, "%s: rank %d, round %lu, word %d: %#lx and not %#lx\n", part, rank, round_number, index, got, wanted);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

static void fill(uint64_t *words, int count, int from, int to) {
  for (int i = 0; i < count; i++) words[i] = word(from, to, i);
}

static void check(const uint64_t *words, int count, int from, int to) {
  for (int i = 0; i < count; i++) expect(words[i], word(from, to, i), i);
}

static void sendrecv(int count) {
  MPI_Status status;
  int received;
  fill(out, count, rank, next);
  MPI_Sendrecv(out, count, MPI_UINT64_T, next, 0, in, MOST_WORDS, MPI_UINT64_T, previous, 0, MPI_COMM_WORLD, &status);
  MPI_Get_count(&status, MPI_UINT64_T, &received);
  expect(received, count, -1);
  check(in, count, previous, rank);
}

static void bcast(int count) {
  int root = round_number % ranks;
  if (rank == root) fill(in, count, root, root);
  MPI_Bcast(in, count, MPI_UINT64_T, root, MPI_COMM_WORLD);
  check(in, count, root, root);
}

static void allreduce(int count) {
  fill(out, count, rank, rank);
  MPI_Allreduce(out, in, count, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
  for (int i = 0; i < count; i++) {
    uint64_t sum = 0;
    for (int peer = 0; peer < ranks; peer++) sum += word(peer, peer, i);
    expect(in[i], sum, i);
  }
}

static void alltoall(int count) {
  for (int peer = 0; peer < ranks; peer++) fill(out + peer * count, count, rank, peer);
  MPI_Alltoall(out, count, MPI_UINT64_T, in, count, MPI_UINT64_T, MPI_COMM_WORLD);
  for (int peer = 0; peer < ranks; peer++) check(in + peer * count, count, peer, rank);
}

static MPI_Win window; // Over `in`.

static void put(int count) {
  fill(out, count, rank, next);
  MPI_Win_fence(0, window);
  MPI_Put(out, count, MPI_UINT64_T, next, 0, count, MPI_UINT64_T, window);
  MPI_Win_fence(0, window);
  check(in, count, previous, rank);
}

static void get(int count) {
  fill(in, count, rank, previous);
  MPI_Win_fence(0, window);
  MPI_Get(out, count, MPI_UINT64_T, next, 0, count, MPI_UINT64_T, window);
  MPI_Win_fence(0, window);
  check(out, count, next, rank);
}

// All ranks draw tickets from one counter. Each ticket must be drawn exactly once.
static void fetch_and_add(int count) {
  (void)count;
  const uint64_t one = 1;
  uint64_t drawn = 0, all_drawn, ticket;
  in[0] = 0;
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
  for (int i = 0; i < INCREMENTS; i++) {
    MPI_Fetch_and_op(&one, &ticket, MPI_UINT64_T, 0, 0, MPI_SUM, window);
    MPI_Win_flush(0, window);
    drawn += 1UL << ticket;
  }
  MPI_Win_unlock(0, window);
  MPI_Allreduce(&drawn, &all_drawn, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
  expect(all_drawn, (1UL << ranks * INCREMENTS) - 1, 0);
}

static void run_part(const char *name, void (*exchange)(int count), int sizes) {
  part = name;
  words_checked = 0;
  for (int i = 0; i < sizes; i++) {
    round_number++;
    exchange(SIZES[i]);
  }
  uint64_t total;
  MPI_Reduce(&words_checked, &total, 1, MPI_UINT64_T, MPI_SUM, 0, MPI_COMM_WORLD);
  if (rank == 0) printf("%s: %lu words are right\n", name, total);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  next = (rank + 1) % ranks;
  previous = (rank + ranks - 1) % ranks;
  out = calloc(ranks * MOST_WORDS, sizeof *out);
  in = calloc(ranks * MOST_WORDS, sizeof *in);

  run_part("sendrecv", sendrecv, LENGTH(SIZES));
  run_part("bcast", bcast, LENGTH(SIZES));
  run_part("allreduce", allreduce, LENGTH(SIZES));
  run_part("alltoall", alltoall, LENGTH(SIZES));

  MPI_Win_create(in, MOST_WORDS * sizeof *in, sizeof *in, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
  run_part("put", put, LENGTH(SIZES));
  run_part("get", get, LENGTH(SIZES));
  run_part("fetch_and_add", fetch_and_add, 1);
  MPI_Win_free(&window);
  MPI_Finalize();
}
