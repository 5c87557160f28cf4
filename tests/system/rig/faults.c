/* Preloaded into a daemon to make its disk and clock misbehave. A fault is on while a file of its name is in the
 * folder $FAULTS. With `tape` there, it records in that file all that a power cut could lose, and all that it sends. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <netdb.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define REAL(function) \
  ({ \
    static __typeof__(&function) real; \
    real ? real : (real = (__typeof__(&function))dlsym(RTLD_NEXT, #function)); \
  })

static const char *in_folder(char path[static 4096], const char *name) {
  snprintf(path, 4096, "%s/%s", getenv("FAULTS"), name);
  return path;
}

static int is_on(const char *fault) {
  char path[4096];
  return access(in_folder(path, fault), F_OK) == 0;
}

static const char *name_of(int fd, char target[static 4096]) {
  char link[64];
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  ssize_t length = readlink(link, target, 4095);
  target[length > 0 ? length : 0] = 0;
  return target;
}

static int is_file(int fd, const char *name) {
  char target[4096];
  return strstr(name_of(fd, target), name) != NULL;
}

/* Seconds that are added to the wall clock, and to the monotonic one. */
static const volatile int64_t no_shifts[2], *shifts = no_shifts;
static int tape = -1;

__attribute__((constructor)) static void start(void) {
  char path[4096];
  int clock = open(in_folder(path, "clock"), O_RDONLY | O_CLOEXEC);
  shifts = mmap(NULL, sizeof no_shifts, PROT_READ, MAP_SHARED, clock, 0);
  close(clock);
  tape = open(in_folder(path, "tape"), O_WRONLY | O_APPEND | O_CLOEXEC);
}

/* A record is four numbers, a name and some bytes. */
static void record(char kind, const char *name, int64_t number, const void *bytes, size_t count) {
  if (tape < 0) return;
  int64_t head[] = {kind, number, strlen(name), count};
  struct iovec parts[] = {{head, sizeof head}, {(void *)name, strlen(name)}, {(void *)bytes, count}};
  REAL(writev)(tape, parts, 3);
}

static void record_of(char kind, int fd, int64_t number, const void *bytes, size_t count) {
  char target[4096];
  if (tape >= 0) record(kind, name_of(fd, target), number, bytes, count);
}

/* The data is written by the time that it is held back. */
static int sync_with(int (*real)(int), int fd) {
  char path[4096];
  record_of('b', fd, gettid(), NULL, 0);
  int result = real(fd);
  record_of('e', fd, gettid(), NULL, 0);
  if (is_on("slow-sync")) usleep(600000);
  if (!is_file(fd, "/journal.db")) return result;
  if (is_on("stall")) close(open(in_folder(path, "stalled"), O_CREAT | O_WRONLY, 0600));
  while (is_on("stall")) usleep(1000);
  if (!is_on("failing-sync")) return result;
  errno = EIO;
  return -1;
}

int fsync(int fd) { return sync_with(REAL(fsync), fd); }

int fdatasync(int fd) { return sync_with(REAL(fdatasync), fd); }

/* It takes the start of a backup, so that the copy of a large database is under way by then. */
static void wait_for_stick(int fd, off64_t offset) {
  const char *name = offset < 512 << 10 ? "/stick/unsent" : "/stick/";
  while (is_on("stalled-stick") && is_file(fd, name)) usleep(1000);
}

ssize_t write(int fd, const void *bytes, size_t count) {
  wait_for_stick(fd, 0);
  return REAL(write)(fd, bytes, count);
}

ssize_t pwrite64(int fd, const void *bytes, size_t count, off64_t offset) {
  wait_for_stick(fd, offset);
  if (is_on("full")) {
    errno = ENOSPC;
    return -1;
  }
  ssize_t written = REAL(pwrite64)(fd, bytes, count, offset);
  if (written > 0) record_of('w', fd, offset, bytes, written);
  return written;
}

ssize_t pread64(int fd, void *bytes, size_t count, off64_t offset) {
  while (is_on("stalled-replica") && is_file(fd, "/replica.db")) usleep(1000);
  return REAL(pread64)(fd, bytes, count, offset);
}

int ftruncate64(int fd, off64_t length) {
  record_of('t', fd, length, NULL, 0);
  return REAL(ftruncate64)(fd, length);
}

int unlink(const char *path) {
  record('u', path, 0, NULL, 0);
  return REAL(unlink)(path);
}

int rename(const char *from, const char *to) {
  record('r', from, 0, to, strlen(to));
  return REAL(rename)(from, to);
}

ssize_t send(int fd, const void *bytes, size_t count, int flags) {
  record('s', "", 0, bytes, count);
  return REAL(send)(fd, bytes, count, flags);
}

ssize_t writev(int fd, const struct iovec *parts, int count) {
  for (int index = 0; index < count; index++) record('s', "", 0, parts[index].iov_base, parts[index].iov_len);
  return REAL(writev)(fd, parts, count);
}

int clock_gettime(clockid_t clock, struct timespec *time) {
  int result = REAL(clock_gettime)(clock, time);
  if (clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC) time->tv_sec += shifts[clock == CLOCK_MONOTONIC];
  return result;
}

/* The kernel is given deadlines by the monotonic clock, and does not know of the shift. */
long syscall(long number, ...) {
  long given[6];
  struct timespec deadline;
  va_list list;
  va_start(list, number);
  for (int index = 0; index < 6; index++) given[index] = va_arg(list, long);
  va_end(list);
  if (number == SYS_futex && (given[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET && given[3]) {
    deadline = *(struct timespec *)given[3];
    deadline.tv_sec = deadline.tv_sec > shifts[1] ? deadline.tv_sec - shifts[1] : 0;
    given[3] = (long)&deadline;
  }
  return REAL(syscall)(number, given[0], given[1], given[2], given[3], given[4], given[5]);
}

int getaddrinfo(const char *host, const char *port, const struct addrinfo *hints, struct addrinfo **found) {
  return is_on("no-names") ? EAI_NONAME : REAL(getaddrinfo)(host, port, hints, found);
}
