/* MPI and OpenMP programs that know nothing of the resource manager. */
#include <omp.h>
#include <unistd.h>

#include "timing.h"

enum { ITERATIONS = 40, PIECES = 64 };

/* A parallel region that takes one thread about so many eighths of a millisecond. */
static double region(size_t eighths) {
    double sum = 0;
#pragma omp parallel for reduction(+ : sum)
    for (int piece = 0; piece < PIECES; piece++) {
        double x = piece;
        for (size_t step = 0; step < 1000 * eighths; step++) x = x * 0.999 + 0.5;
        sum += x;
    }
    return sum;
}

static double iterate(size_t regions, size_t eighths) {
    MPI_Barrier(WORLD);
    double start = MPI_Wtime(), sum = 0;
    for (int iteration = 0; iteration < ITERATIONS; iteration++) {
        for (size_t nth = 0; nth < regions; nth++) sum = region(eighths);
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD);
    }
    CHECK(sum > 0);
    return MPI_Wtime() - start;
}

/* Rank 0 runs `amount` times as many regions as the others. */
static double regions(void) { return iterate(20 * (rank ? 1 : amount), 4); }

/* All run as many short regions, and rank 0's take `amount` times as long. */
static double short_regions(void) { return iterate(20, rank ? 1 : amount); }

/* With `amount` as the seed: how much longer the tenth iteration's teams take than the best that whole numbers allow.
 * Work is sleep, so that the CPUs need not exist. */
static double converge(void) {
    int cpus = omp_get_max_threads(), team = 0, teams[64], best[64];
    double work[64], longest = 0;
    uint64_t state = amount;
    for (int other = 0; other < size; other++) work[other] = (1 + random_below(&state, 800) / 100.0) * 6000 * cpus / size;
    for (int iteration = 0; iteration < 10; iteration++) {
#pragma omp parallel
#pragma omp master
        usleep((unsigned)(work[rank] / (team = omp_get_num_threads())));
        MPI_Allgather(&team, 1, MPI_INT, teams, 1, MPI_INT, WORLD);
    }
    for (int other = 0; other < size; other++) {
        best[other] = 1;
        cpus -= teams[other];
        if (work[other] / teams[other] > longest) longest = work[other] / teams[other];
    }
    CHECK_EQ(cpus, 0);
    for (int spare = omp_get_max_threads() - size;; spare--) {
        int slowest = 0;
        for (int other = 0; other < size; other++)
            if (work[other] / best[other] > work[slowest] / best[slowest]) slowest = other;
        if (!spare) return longest / (work[slowest] / best[slowest]) - 1;
        best[slowest]++;
    }
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void await_team(int wanted) {
    for (int team = 0; team != wanted; region(4)) {
#pragma omp parallel
#pragma omp master
        team = omp_get_num_threads();
    }
}

/* Prints the times of day at which it has given a CPU up, and at which it has it back. */
static double resident(void) {
    await_team(2);
    puts("settled");
    await_team(1);
    printf("%.6f\n", now());
    await_team(2);
    printf("%.6f\n", now());
    return 0;
}

/* Prints the time of day at which it ends. */
static double visitor(void) {
    for (double start = now(); now() < start + 0.3;) CHECK(region(4) > 0);
    printf("%.6f\n", now());
    return 0;
}

BENCH_MAIN({"regions", regions}, {"short_regions", short_regions}, {"converge", converge},
           {"resident", resident}, {"visitor", visitor})
