/* Preloaded into a daemon to make its disk and clock misbehave. A fault is on while a file of its name is in the
 * folder $FAULTS. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

static const char *in_folder(char path[static 4096], const char *name) {
  snprintf(path, 4096, "%s/%s", getenv("FAULTS"), name);
  return path;
}

static int is_on(const char *fault) {
  char path[4096];
  return access(in_folder(path, fault), F_OK) == 0;
}

static int is_file(int fd, const char *name) {
  char link[64], target[4096] = {0};
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  return readlink(link, target, sizeof target - 1) > 0 && strstr(target, name);
}

/* The data is written by now; only the return is held back. */
static int finish_sync(int fd, int result) {
  char path[4096];
  if (is_on("slow-sync")) usleep(600000);
  if (!is_file(fd, "/journal.db")) return result;
  if (is_on("stall")) close(open(in_folder(path, "stalled"), O_CREAT | O_WRONLY, 0600));
  while (is_on("stall")) usleep(1000);
  if (!is_on("failing-sync")) return result;
  errno = EIO;
  return -1;
}

int fsync(int fd) { return finish_sync(fd, REAL(fsync)(fd)); }

int fdatasync(int fd) { return finish_sync(fd, REAL(fdatasync)(fd)); }

ssize_t pwrite64(int fd, const void *bytes, size_t count, off64_t offset) {
  if (!is_on("full")) return REAL(pwrite64)(fd, bytes, count, offset);
  errno = ENOSPC;
  return -1;
}

ssize_t pread64(int fd, void *bytes, size_t count, off64_t offset) {
  while (is_on("stalled-replica") && is_file(fd, "/replica.db")) usleep(1000);
  return REAL(pread64)(fd, bytes, count, offset);
}

int clock_gettime(clockid_t clock, struct timespec *time) {
  int result = REAL(clock_gettime)(clock, time);
  if (clock == CLOCK_REALTIME && is_on("two-years-ahead")) time->tv_sec += 2 * 365 * 86400;
  return result;
}

int getaddrinfo(const char *host, const char *port, const struct addrinfo *hints, struct addrinfo **found) {
  return is_on("no-names") ? EAI_NONAME : REAL(getaddrinfo)(host, port, hints, found);
}
