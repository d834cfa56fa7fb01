/* What it costs that every rank has sent 8 bytes to every other. */
#include "timing.h"

static void greet_everybody(void) {
    long mine = rank, *theirs = allocate(size * sizeof *theirs);
    MPI_Request *open = allocate(2 * size * sizeof *open);
    for (int peer = 0; peer < size; peer++) {
        MPI_Irecv(theirs + peer, 1, MPI_LONG, peer, 1, WORLD, open + 2 * peer);
        MPI_Isend(&mine, 1, MPI_LONG, peer, 1, WORLD, open + 2 * peer + 1);
    }
    MPI_Waitall(2 * size, open, MPI_STATUSES_IGNORE);
    for (int peer = 0; peer < size; peer++) CHECK_EQ(theirs[peer], peer);
}

/* Of the whole host, which runs nothing else. */
static double shared_memory_and_page_tables(void) {
    double bytes = 0, kib;
    char name[64];
    FILE *figures = fopen("/proc/meminfo", "r");
    CHECK(figures);
    while (fscanf(figures, "%63s %lf%*[^\n]", name, &kib) == 2)
        if (!strcmp(name, "Shmem:") || !strcmp(name, "PageTables:")) bytes += 1024 * kib;
    fclose(figures);
    return bytes;
}

static double memory(void) {
    MPI_Barrier(WORLD);
    double before = rank == 0 ? shared_memory_and_page_tables() : 0;
    MPI_Barrier(WORLD);
    greet_everybody();
    MPI_Barrier(WORLD);
    double after = rank == 0 ? shared_memory_and_page_tables() : 0;
    MPI_Barrier(WORLD);
    return after - before;
}

/* The fastest of some batches of round trips between ranks 0 and 1, once the others have gone to sleep. */
static double round_trips(void) {
    double fastest = 1e9;
    MPI_Barrier(WORLD);
    if (rank < 2) sleep_ms(300);
    for (int batch = 0; batch < 20 && rank < 2; batch++) {
        double start = MPI_Wtime();
        for (long trip = 0, echo; trip < 1000; trip++) {
            MPI_Request arrival;
            MPI_Irecv(&echo, 1, MPI_LONG, 1 - rank, 0, WORLD, &arrival);
            if (rank == 0) MPI_Send(&trip, 1, MPI_LONG, 1, 0, WORLD);
            MPI_Wait(&arrival, MPI_STATUS_IGNORE);
            if (rank == 1) MPI_Send(&echo, 1, MPI_LONG, 0, 0, WORLD);
        }
        double elapsed = MPI_Wtime() - start;
        fastest = elapsed < fastest ? elapsed : fastest;
    }
    MPI_Barrier(WORLD);
    return fastest;
}

static double slowdown(void) {
    double before = round_trips();
    greet_everybody();
    return round_trips() / before;
}

BENCH_MAIN(CASE(memory), CASE(slowdown))
