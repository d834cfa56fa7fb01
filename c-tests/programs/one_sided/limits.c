/* Many attachments, and windows that meet a limit of the system on one rank. */
#include <sys/resource.h>
#include <unistd.h>

#include "mpi_check.h"

static MPI_Win window;

static void check_names(int code, const char *limit) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length);
    if (class_of(code) != MPI_ERR_NO_MEM || !strstr(text, limit)) FAIL("got \"%s\", want \"%s\"", text, limit);
}

/* The origin follows each change, through many rewritings of the target's journal. */
static void attachments_come_and_go(void) {
    enum { CELLS = 3000, KEPT = 40 };
    static long cells[2 * CELLS];
    MPI_Aint base;
    MPI_Get_address(cells, &base);
    MPI_Bcast(&base, 1, MPI_AINT, 0, WORLD);
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
    MPI_Win_lock_all(0, window);
    for (long at = 0; at < CELLS; at++) {
        if (rank == 0) MPI_Win_attach(window, cells + 2 * at, sizeof *cells);
        if (rank == 0 && at >= KEPT) MPI_Win_detach(window, cells + 2 * (at - KEPT));
        if (at % 30) continue;
        MPI_Barrier(WORLD);
        if (rank == 1) MPI_Put(&at, 1, MPI_LONG, 0, base + 2 * at * sizeof *cells, 1, MPI_LONG, window);
        MPI_Win_flush(0, window);
        MPI_Barrier(WORLD);
        if (rank == 0) CHECK_EQ(cells[2 * at], at);
    }
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

static void descriptors(void) {
    void *memory;
    if (!all_are_near()) return;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (rank == 1) CHECK_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){100, 100}), 0);
    while (rank == 1 && dup(0) >= 0) continue;
    check_names(MPI_Win_allocate_shared(8, 1, MPI_INFO_NULL, WORLD, &memory, &window), "ulimit -n");
}

static void address_space(void) {
    void *memory;
    long pages;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK_EQ(fscanf(fopen("/proc/self/statm", "r"), "%ld", &pages), 1);
    rlim_t most = pages * getpagesize() + (200 << 20);
    if (rank == 1) CHECK_EQ(setrlimit(RLIMIT_AS, &(struct rlimit){most, most}), 0);
    check_names(MPI_Win_allocate(rank == 1 ? 400 << 20 : 8, 1, MPI_INFO_NULL, WORLD, &memory, &window), "ulimit -v");
}

TEST_MAIN(CASE(attachments_come_and_go), CASE(address_space), CASE(descriptors))
