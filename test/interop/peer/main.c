/* Reads commands, finds their arguments, and writes replies. */
#include "peer.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_ARGUMENTS = 32, MAX_OBJECTS = 1024 };

static const char *command_name = "start";
static char *arguments[MAX_ARGUMENTS];
static size_t argument_count;
static void *objects[MAX_OBJECTS];
static size_t object_count;

void fail(const char *what)
{
	err(1, "%s: %s", command_name, what);
}

static const char *find_argument(const char *name)
{
	size_t length = strlen(name);

	for (size_t i = 0; i < argument_count; i++)
		if (strncmp(arguments[i], name, length) == 0 && arguments[i][length] == '=')
			return arguments[i] + length + 1;
	return NULL;
}

const char *text(const char *name)
{
	const char *value = find_argument(name);

	if (!value)
		errx(2, "%s: needs %s=", command_name, name);
	return value;
}

uint64_t number(const char *name)
{
	char *end;
	uint64_t value = strtoull(text(name), &end, 10);

	if (*end)
		errx(2, "%s: %s=%s is not a number", command_name, name, text(name));
	return value;
}

uint64_t number_or(const char *name, uint64_t fallback)
{
	return find_argument(name) ? number(name) : fallback;
}

void *object(const char *name)
{
	if (number(name) >= object_count)
		errx(2, "%s: %s=%s is not a handle", command_name, name, text(name));
	return objects[number(name)];
}

void *object_or_null(const char *name)
{
	return find_argument(name) ? object(name) : NULL;
}

void reply(const char *name, uint64_t value)
{
	printf("%s=%" PRIu64 " ", name, value);
}

void reply_hex(const char *name, const void *bytes, size_t length)
{
	printf("%s=", name);
	for (size_t i = 0; i < length; i++)
		printf("%02x", ((const uint8_t *)bytes)[i]);
	putchar(' ');
}

void reply_handle(void *created)
{
	if (object_count == MAX_OBJECTS)
		errx(2, "%s: too many objects", command_name);
	objects[object_count] = created;
	reply("handle", object_count++);
}

static const struct command *find_command(const struct command *table)
{
	for (; table->name; table++)
		if (strcmp(table->name, command_name) == 0)
			return table;
	return NULL;
}

static void run_line(char *line)
{
	command_name = strtok(line, " \n") ?: "";
	argument_count = 0;
	for (char *word; (word = strtok(NULL, " \n"));) {
		if (argument_count == MAX_ARGUMENTS)
			errx(2, "%s: too many arguments", command_name);
		arguments[argument_count++] = word;
	}

	const struct command *command =
		find_command(verbs_commands) ?: find_command(request_commands) ?: find_command(cm_commands);
	if (!command)
		errx(2, "%s: no such command", command_name);
	command->run();
	putchar('\n');
	fflush(stdout);
}

int main(int argc, char **argv)
{
	char *line = NULL;
	size_t capacity = 0;

	if (argc != 2)
		errx(2, "usage: peer DEVICE");
	open_device(argv[1]);
	while (getline(&line, &capacity, stdin) > 0)
		run_line(line);
	free(line);
	return 0;
}
