/* Runs one test body against the blocking, non-blocking and persistent form of a collective. */
#ifndef FORMS_H
#define FORMS_H

#include "mpi_check.h"

static enum { BLOCKING, NONBLOCKING, PERSISTENT, FORMS } form;
static MPI_Request pending;

static inline void run_persistent(void) {
    MPI_Start(&pending);
    MPI_Wait(&pending, MPI_STATUS_IGNORE);
    MPI_Request_free(&pending);
}

/* COLLECTIVE(Bcast, Ibcast, arguments...) in the current form; the _C variant takes large counts. */
#define COLLECTIVE(name, immediate, ...) IN_FORM(MPI_##name, MPI_##immediate, MPI_##name##_init, __VA_ARGS__)
#define COLLECTIVE_C(name, immediate, ...) \
    IN_FORM(MPI_##name##_c, MPI_##immediate##_c, MPI_##name##_init_c, __VA_ARGS__)
#define IN_FORM(blocking, immediate, persistent, ...)                                                  \
    (form == BLOCKING      ? (void)blocking(__VA_ARGS__)                                               \
     : form == NONBLOCKING ? (void)(immediate(__VA_ARGS__, &pending), MPI_Wait(&pending, MPI_STATUS_IGNORE)) \
                           : (persistent(__VA_ARGS__, MPI_INFO_NULL, &pending), run_persistent()))

enum { MOST_RANKS = 17, MOST_COUNT = 70001, UNTOUCHED = -1 };

/* The variant being run. */
static int count, in_place, root;

/* Calls `body` for every form, with and without MPI_IN_PLACE, from empty to long data. */
static inline void for_each_variant(void (*body)(void)) {
    static const int counts[] = {0, 1, 7, 600, MOST_COUNT};
    CHECK(size <= MOST_RANKS);
    for (form = 0; form < FORMS; form++)
        for (int at = 0; at < LENGTH(counts); at++)
            for (in_place = 0; in_place < 2; in_place++) {
                count = counts[at] > 1000 ? counts[at] / size : counts[at];
                root = (root + 1) % size;
                body();
            }
}

/* Defines a case from the body that follows. */
#define VARIANTS(name)                                     \
    static void name##_once(void);                         \
    static void name(void) { for_each_variant(name##_once); } \
    static void name##_once(void)

/* Blocks that tell their sender, their receiver and each position. */
static inline int element(int from, int to, int at) { return (at * 32 + from) * 32 + to; }

static inline void fill_block(int *block, int length, int from, int to) {
    for (int at = 0; at < length; at++) block[at] = element(from, to, at);
}

#define CHECK_BLOCK(block, length, from, to) \
    for (int at_ = 0; at_ < (length); at_++) CHECK_EQ((block)[at_], element(from, to, at_))

enum { ROOM = 8 * MOST_COUNT };
__attribute__((unused)) static int out[ROOM], in[ROOM];

/* Sets to UNTOUCHED as much of `in` as this variant can reach. */
static inline void clear(void) {
    int reach = 2 * (size + 4) * (count + 4);
    memset(in, 0xFF, (reach < ROOM ? reach : ROOM) * sizeof *in);
}

#endif
