// What `softverbs run` put in the environment, as it was when the program started.
#pragma once

#include <stdbool.h>
#include <sys/un.h>

struct settings {
  struct sockaddr_un daemon;
  char run[512], sysfs[512];
};

const struct settings *settings(void);

// If not, every hook passes its call on.
static inline bool is_under_run(void) { return settings()->daemon.sun_path[0] != '\0'; }
