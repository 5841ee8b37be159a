/*
 * A scriptable peer on stock libibverbs and librdmacm.
 *
 * Each line on stdin is `COMMAND NAME=VALUE...`, and is answered by one line of `NAME=VALUE...` on stdout.
 * Numbers are unsigned 64-bit decimals; enums and flags have the values of verbs.h. A command that creates an
 * object answers with a `handle`, by which later commands name it. Any failure ends the program.
 *
 * To add a command, write a function that reads its arguments and replies, and list it in its file's table.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stddef.h>
#include <stdint.h>

struct command {
	const char *name;
	void (*run)(void);
};

/* Each table ends with an empty entry. */
extern const struct command verbs_commands[], request_commands[], cm_commands[];

extern struct ibv_cq *cq;
extern struct ibv_wc last_completion;

/* Opens the device that the verbs commands use. */
void open_device(const char *name);

/* The current command's arguments. */
const char *text(const char *name);
uint64_t number(const char *name);
uint64_t number_or(const char *name, uint64_t fallback);
void *object(const char *name);
void *object_or_null(const char *name);

void reply(const char *name, uint64_t value);
void reply_hex(const char *name, const void *bytes, size_t length);
void reply_handle(void *created);

_Noreturn void fail(const char *what);

/* For calls that return 0 on success, and for those that return a pointer. */
#define CHECK(call) ((call) == 0 ? (void)0 : fail(#call))
#define NONNULL(call) ((call) ?: (fail(#call), NULL))
