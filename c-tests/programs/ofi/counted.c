/* What two ranks ask of libfabric, as the strict wrapper counts it. Run with PMRT_OFI_CACHE=8M. */
#define _GNU_SOURCE
#include "mpi_check.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LONG = 1 << 20, CACHED = 8, VALUES = 5000 };

static long counter(const char *name) {
    char symbol[64];
    snprintf(symbol, sizeof symbol, "strict_%s", name);
    return *(volatile long *)dlsym(dlopen(getenv("PMRT_OFI_LIBRARY"), RTLD_NOW | RTLD_NOLOAD), symbol);
}

static char *map_at(char *address) {
    address = mmap(address, LONG, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1, 0);
    CHECK(address != MAP_FAILED);
    return address;
}

/* Rank 0 sends to rank 1. Returns whether that has taken this rank a new registration. */
static int registers(char *buffer) {
    static char mark;
    long before = counter("long_registrations");
    memset(buffer, rank == 0 ? ++mark : (++mark, 0), LONG);
    if (rank == 0) MPI_Send(buffer, LONG, MPI_BYTE, 1, 0, WORLD);
    else MPI_Recv(buffer, LONG, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(buffer[0] == mark && !memcmp(buffer, buffer + 1, LONG - 1));
    return counter("long_registrations") > before;
}

static int kernel_reports_unmappings(void) {
    long fd = syscall(SYS_userfaultfd, O_CLOEXEC | 1 /* UFFD_USER_MODE_ONLY */);
    return fd >= 0 && !close((int)fd);
}

static void short_messages_are_injected_and_long_ones_read(void) {
    long injections = counter("injections"), reads = counter("reads");
    MPI_Barrier(WORLD);
    char *buffer = map_at(NULL);
    CHECK(registers(buffer));
    CHECK_EQ(counter("reads") - reads, rank);
    CHECK(counter("injections") > injections);
    munmap(buffer, LONG);
}

static void a_registration_is_kept_just_as_long_as_its_pages(void) {
    char *buffer = map_at(NULL), *elsewhere = map_at(NULL);
    int keeps = kernel_reports_unmappings();
    for (int way = 0; way < 5; way++) {
        CHECK(registers(buffer));
        CHECK_EQ(registers(buffer), !keeps);
        if (way == 0) syscall(SYS_munmap, buffer, LONG), map_at(buffer);
        if (way == 1) map_at(buffer);
        if (way == 2) CHECK(!madvise(buffer + LONG / 2, 1 << 16, MADV_DONTNEED));
        if (way == 3) CHECK(mremap(buffer, LONG, LONG, MREMAP_MAYMOVE | MREMAP_FIXED, elsewhere) == elsewhere), map_at(buffer);
    }
    munmap(buffer, LONG), munmap(elsewhere, LONG);
}

static void kept_registrations_are_bounded(void) {
    long before = counter("registered_bytes");
    for (int nth = 0; nth < 4 * CACHED; nth++) CHECK(registers(map_at(NULL)));
    CHECK(counter("registered_bytes") - before <= (CACHED + 1) * LONG);
}

static void a_window_uses_rma_and_atomics(void) {
    long *base, *values = allocate(VALUES * sizeof *values), one = 1, old;
    long writes = counter("writes"), reads = counter("reads"), atomics = counter("atomics");
    MPI_Win window;
    MPI_Win_allocate(VALUES * sizeof *base, sizeof *base, MPI_INFO_NULL, WORLD, &base, &window);
    for (int at = 0; at < VALUES; at++) values[at] = at;
    MPI_Win_fence(0, window);
    MPI_Put(values, VALUES, MPI_LONG, !rank, 0, VALUES, MPI_LONG, window);
    MPI_Win_fence(0, window);
    MPI_Accumulate(values, VALUES, MPI_LONG, !rank, 0, VALUES, MPI_LONG, MPI_SUM, window);
    MPI_Fetch_and_op(&one, &old, MPI_LONG, !rank, 7, MPI_SUM, window);
    MPI_Win_fence(0, window);
    MPI_Get(values, VALUES, MPI_LONG, !rank, 0, VALUES, MPI_LONG, window);
    MPI_Win_fence(0, window);
    CHECK_EQ(old, 14);
    CHECK_EQ(counter("open_windows"), 1);
    for (int at = 0; at < VALUES; at++) CHECK_EQ(values[at], 2 * at + (at == 7));
    CHECK(counter("writes") == writes + 1 && counter("reads") == reads + 1);
    CHECK_EQ(counter("atomics") > atomics, !strcmp(getenv("FI_PROVIDER"), "sockets"));
    MPI_Win_free(&window);
    CHECK_EQ(counter("open_windows"), 0);
    CHECK_EQ(counter("mapped_keys"), 0);
    free(values);
}

TEST_MAIN(CASE(short_messages_are_injected_and_long_ones_read), CASE(a_registration_is_kept_just_as_long_as_its_pages),
          CASE(kept_registrations_are_bounded), CASE(a_window_uses_rma_and_atomics))
