/* Preloaded into the command, this library makes its changes to files fail, so that tests can stop
 * a run at each one.
 *
 *   KILL_AT=n       The nth change kills the process. Half of a write still happens.
 *   FULL_AT=n       From the nth change on, writes fail as on a full disk.
 *   TRACE_OPENS=f   Each path that is opened is appended to the file f.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved. */
#define REAL(name) ((__typeof__(name)*)dlsym(RTLD_NEXT, #name))

static long changes = 0;

static long setting(const char* name) {
  const char* value = getenv(name);
  return value != NULL ? strtol(value, NULL, 10) : 0;
}

static void count_change(void) {
  if (++changes == setting("KILL_AT")) raise(SIGKILL);
}

ssize_t write(int descriptor, const void* bytes, size_t count) {
  if (descriptor <= STDERR_FILENO) return REAL(write)(descriptor, bytes, count);
  const long full_at = setting("FULL_AT");
  if (changes + 1 == setting("KILL_AT") || changes + 1 == full_at)
    REAL(write)(descriptor, bytes, count / 2);
  count_change();
  if (full_at == 0 || changes < full_at) return REAL(write)(descriptor, bytes, count);
  errno = ENOSPC;
  return -1;
}

int rename(const char* from, const char* to) {
  count_change();
  return REAL(rename)(from, to);
}

int remove(const char* path) {
  if (access(path, F_OK) == 0) count_change();
  return REAL(remove)(path);
}

/* The tests only kill the process, which loses nothing that was written, so they need not wait. */
int fsync(int descriptor) { return descriptor >= 0 ? 0 : -1; }

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = (flags & O_CREAT) != 0 ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  const char* trace = getenv("TRACE_OPENS");
  FILE* file = trace != NULL ? fopen(trace, "a") : NULL;
  if (file != NULL) {
    fprintf(file, "%s\n", path);
    fclose(file);
  }
  return REAL(open)(path, flags, mode);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
