// What `softverbs run` needs of Unix, and Node leaves out.
#include <errno.h>
#include <signal.h>
#include <sys/file.h>
#include <unistd.h>

#include "addon.h"
#include "arguments.h"

static void (*node_handlers[NSIG])(int);

static void on_signal(int number, siginfo_t *origin, void *context) {
  (void)context;
  if (origin->si_code != SI_KERNEL) node_handlers[number](number);
}

static napi_value ignore_from_terminal(napi_env env, napi_callback_info info) {
  struct call call;
  begin_call(&call, env, info);
  int number = take_int32(&call);
  if (call.failed) return NULL;

  struct sigaction action;
  if (sigaction(number, NULL, &action) != 0) return throw_errno(env, "sigaction", errno);
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN || action.sa_flags & SA_SIGINFO) {
    return throw_errno(env, "sigaction", EINVAL);
  }
  node_handlers[number] = action.sa_handler;
  action.sa_sigaction = on_signal;
  action.sa_flags |= SA_SIGINFO;
  sigaction(number, &action, NULL);
  return NULL;
}

static napi_value lock_file(napi_env env, napi_callback_info info) {
  struct call call;
  begin_call(&call, env, info);
  int fd = take_int32(&call);
  if (call.failed) return NULL;

  while (flock(fd, LOCK_EX) != 0) {
    if (errno != EINTR) return throw_errno(env, "flock", errno);
  }
  return NULL;
}

static napi_value leave_process_group(napi_env env, napi_callback_info info) {
  (void)info;
  return setpgid(0, 0) == 0 ? NULL : throw_errno(env, "setpgid", errno);
}

void export_process(napi_env env, napi_value exports) {
  export_function(env, exports, "ignoreFromTerminal", ignore_from_terminal, NULL);
  export_function(env, exports, "lockFile", lock_file, NULL);
  export_function(env, exports, "leaveProcessGroup", leave_process_group, NULL);
}
