#include "hook.h"

#include <dlfcn.h>

void *find_next(const char *name) {
  int old_errno = errno;
  void *function = dlsym(RTLD_NEXT, name);
  if (!function) dlerror();
  errno = old_errno;
  return function;
}
