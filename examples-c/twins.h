/* What the SMS examples and their MPI twins have in common: arguments, shares of work, and the clock. */
#ifndef TWINS_H
#define TWINS_H

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* Argument number `place`, which is a positive number if it is given. */
static inline int argument(int argc, char **argv, int place, int otherwise) {
    if (place >= argc) return otherwise;
    char *end;
    long number = strtol(argv[place], &end, 10);
    if (*end || number < 1 || number > 1 << 24) {
        fprintf(stderr, "%s: '%s' is not a number from 1 to %d\n", argv[0], argv[place], 1 << 24);
        exit(2);
    }
    return (int)number;
}

/* Where the share of `process` begins, when `processes` divide `total` things. */
static inline int share(int total, int process, int processes) {
    return (int)((long long)total * process / processes);
}

static inline double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* It goes to standard error, so that twins have the same output. */
static inline void report_time(double start) {
    fprintf(stderr, "%.6f seconds\n", seconds() - start);
}

#ifdef MPI_VERSION
/* Counts and displacements for gathering the shares of `total` things, each `width` elements wide. */
static inline int *shares(int total, int width, int processes) {
    int *table = malloc(2 * (size_t)processes * sizeof *table);
    for (int process = 0; process < processes; process++) {
        table[processes + process] = width * share(total, process, processes);
        table[process] = width * share(total, process + 1, processes) - table[processes + process];
    }
    return table;
}
#endif

#endif
