/* What the MPI benchmarks share: a timing loop, payloads that are checked, and a main(). */
#ifndef TIMING_H
#define TIMING_H

#include "mpi_check.h"

/* The second argument: bytes, steps or messages, as the measurement takes it. */
static size_t amount;

/* Seconds that one call of `step` takes, from a batch of calls that lasts at least 50 ms. */
static inline double seconds_per(void (*step)(long serial)) {
    long serial = 0;
    step(serial++);
    for (long calls = 2;; calls *= 2) {
        MPI_Barrier(WORLD);
        double start = MPI_Wtime();
        for (long call = 0; call < calls; call++) step(serial++);
        double elapsed = MPI_Wtime() - start;
        MPI_Bcast(&elapsed, 1, MPI_DOUBLE, 0, WORLD);
        if (elapsed >= 0.05) return elapsed / (double)calls;
    }
}

/* Writes to every cache line of a message, so that no transfer is served from a stale cache. */
static inline void mark(char *message, long serial) {
    size_t bytes = amount;
    for (size_t line = 0; line < bytes; line += 64) message[line] = (char)serial;
    message[bytes - 1] = (char)serial;
}

static inline void check_mark(const char *message, long serial) {
    size_t bytes = amount;
    int wrong = message[bytes - 1] ^ (char)serial;
    for (size_t line = 0; line < bytes; line += 64) wrong |= message[line] ^ (char)serial;
    CHECK(!wrong);
}

struct measurement {
    const char *name;
    double (*take)(void);
};

/* PROGRAM NAME [AMOUNT]: takes one measurement, and prints rank 0's figure. */
static inline int measure(int argc, char **argv, const struct measurement *all, int count) {
    MPI_Init(&argc, &argv);
    rank = rank_in(WORLD);
    size = size_of(WORLD);
    CHECK(argc >= 2);
    amount = argc > 2 ? strtoull(argv[2], NULL, 10) : 8;
    while (count && strcmp(all->name, argv[1])) all++, count--;
    if (!count) FAIL("no measurement is called %s", argv[1]);
    double figure = all->take();
    if (rank == 0) printf("%.9g\n", figure);
    MPI_Finalize();
    return 0;
}

#define BENCH_MAIN(...)                                        \
    int main(int argc, char **argv) {                          \
        static const struct measurement all[] = {__VA_ARGS__}; \
        return measure(argc, argv, all, LENGTH(all));          \
    }

#endif
