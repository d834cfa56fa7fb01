/* Preloaded, it makes a process treat files named *.dat as a Linux NFS client would.
 *
 * Reads come from a page cache that only a lock or a new descriptor drops. A write outside a lock
 * is rounded up to whole cached pages. NFS_FAULT=quota fails the closing of a file that was written,
 * and NFS_FAULT=lockd fails every lock.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "check.h"

enum { PAGE = 4096, PAGES = 4096, DESCRIPTORS = 1024 };

static char cache[PAGES][PAGE];
/* The bytes that a page has, plus one; zero if it is not cached. */
static long cached[PAGES];
static struct {
    int mounted, locked, written;
} files[DESCRIPTORS];

static int is_mounted(int fd) { return fd >= 0 && fd < DESCRIPTORS && files[fd].mounted; }

static int fails_with(const char *fault, int code) {
    const char *chosen = getenv("NFS_FAULT");
    return chosen && !strcmp(chosen, fault) ? errno = code : 0;
}

static void fetch(int fd, long page) {
    CHECK(page < PAGES);
    if (cached[page]) return;
    memset(cache[page], 0, PAGE);
    cached[page] = 1 + syscall(SYS_pread64, fd, cache[page], (long)PAGE, page * PAGE);
}

int fstatfs(int fd, struct statfs *system) {
    char link[64], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (syscall(SYS_fstatfs, fd, system)) return -1;
    if (readlink(link, path, sizeof path - 1) > 0 && strstr(path, ".dat")) {
        CHECK(fd < DESCRIPTORS);
        system->f_type = NFS_SUPER_MAGIC;
        files[fd].mounted = 1;
        memset(cached, 0, sizeof cached);
    }
    return 0;
}

ssize_t pread64(int fd, void *into, size_t bytes, off64_t offset) {
    if (!is_mounted(fd)) return syscall(SYS_pread64, fd, into, bytes, offset);
    long page = offset / PAGE, skip = offset & (PAGE - 1);
    fetch(fd, page);
    long left = cached[page] - 1 - skip, found = left < 0 ? 0 : left < (long)bytes ? left : (long)bytes;
    memcpy(into, cache[page] + skip, found);
    return found;
}

ssize_t pwrite64(int fd, const void *from, size_t bytes, off64_t offset) {
    if (!is_mounted(fd)) return syscall(SYS_pwrite64, fd, from, bytes, offset);
    long page = offset / PAGE, skip = offset & (PAGE - 1), taken = PAGE - skip < (long)bytes ? PAGE - skip : (long)bytes;
    fetch(fd, page);
    memcpy(cache[page] + skip, from, taken);
    if (cached[page] - 1 < skip + taken) cached[page] = skip + taken + 1;
    files[fd].written = 1;
    if (files[fd].locked) return syscall(SYS_pwrite64, fd, from, taken, offset);
    return syscall(SYS_pwrite64, fd, cache[page], cached[page] - 1, page * PAGE) < 0 ? -1 : taken;
}

ssize_t pwritev(int fd, const struct iovec *pieces, int count, off_t offset) {
    return count ? pwrite64(fd, pieces->iov_base, pieces->iov_len, offset) : 0;
}

int fcntl(int fd, int command, ...) {
    va_list rest;
    va_start(rest, command);
    struct flock *lock = va_arg(rest, struct flock *);
    va_end(rest);
    int is_locking = is_mounted(fd) && (command == F_OFD_SETLK || command == F_OFD_SETLKW);
    if (is_locking && fails_with("lockd", ENOLCK)) return -1;
    int result = (int)syscall(SYS_fcntl, fd, command, lock);
    if (is_locking && result == 0 && (files[fd].locked = lock->l_type != F_UNLCK)) memset(cached, 0, sizeof cached);
    return result;
}

int close(int fd) {
    int written = is_mounted(fd) && files[fd].written;
    if (is_mounted(fd)) memset(&files[fd], 0, sizeof *files);
    return syscall(SYS_close, fd) || (written && fails_with("quota", EDQUOT)) ? -1 : 0;
}
