/* Whole jobs: a stencil code, a job that only starts, and what a rank costs while it exists. */
#include <math.h>

#include "timing.h"

enum { CELLS = 16384 };

static void shift(double *edge, int to, double *halo, int from, int tag) {
    MPI_Sendrecv(edge, 1, MPI_DOUBLE, to, tag, halo, 1, MPI_DOUBLE, from, tag, WORLD, MPI_STATUS_IGNORE);
}

/* Seconds for `amount` steps of diffusion on a ring: two halo messages, a sweep and a global sum.
 * Heat is conserved only if every halo arrived. */
static double stencil(void) {
    static double grids[2][CELLS + 2];
    int below = (rank + size - 1) % size, above = (rank + 1) % size;
    double heat = 0;
    grids[0][1] = rank + 1;
    MPI_Barrier(WORLD);
    double start = MPI_Wtime();
    for (size_t step = 0; step < amount; step++) {
        double *old = grids[step % 2], *new = grids[1 - step % 2], local = 0;
        shift(old + 1, below, old + CELLS + 1, above, 0);
        shift(old + CELLS, above, old, below, 1);
        for (int cell = 1; cell <= CELLS; cell++) {
            /* The tiny term keeps the front of the heat out of the slow subnormal range. */
            new[cell] = (old[cell - 1] + old[cell] + old[cell + 1] + 1e-30) / 3;
            local += new[cell];
        }
        MPI_Allreduce(&local, &heat, 1, MPI_DOUBLE, MPI_SUM, WORLD);
    }
    CHECK(fabs(heat - size * (size + 1) / 2) < 1e-6);
    return MPI_Wtime() - start;
}

/* These two are timed from outside. */
static double start(void) {
    MPI_Barrier(WORLD);
    return size;
}

static double reduce(void) {
    int sum;
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK_EQ(sum, size * (size - 1) / 2);
    return size;
}

/* The ranks' proportional set sizes after a reduction, in bytes. */
static double resident(MPI_Op combine) {
    char line[256];
    double kib = 0, combined;
    reduce();
    FILE *summary = fopen("/proc/self/smaps_rollup", "r");
    CHECK(summary);
    while (fgets(line, sizeof line, summary) && sscanf(line, "Pss: %lf", &kib) != 1) continue;
    fclose(summary);
    CHECK(kib > 0);
    MPI_Allreduce(&kib, &combined, 1, MPI_DOUBLE, combine, WORLD);
    return combined * 1024;
}

static double memory(void) { return resident(MPI_MAX); }
static double all_memory(void) { return resident(MPI_SUM); }

static double cpu_seconds(void) {
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec * 1e-9;
}

/* The share of a core that rank 0 uses while it waits `amount` seconds for a message. */
static double idle(void) {
    MPI_Barrier(WORLD);
    double start = MPI_Wtime(), used = cpu_seconds();
    if (rank == 0) MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) {
        sleep_ms((long)amount * 1000);
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, WORLD);
    }
    return (cpu_seconds() - used) / (MPI_Wtime() - start);
}

BENCH_MAIN(CASE(stencil), CASE(start), CASE(reduce), CASE(memory), CASE(all_memory), CASE(idle))
