/* The frame of a self-checking MPI program: a list of cases, each run by all ranks.
 *
 *     static void ring(void) { ... }
 *     TEST_MAIN(CASE(ring), CASE(other))
 *
 * Arguments choose cases by name. Rank 0 prints "ok NAME" once every rank has finished a case.
 */
#ifndef MPI_CHECK_H
#define MPI_CHECK_H

#include <mpi.h>

#include "check.h"

/* MPICH's header declares status arrays in a way that makes GCC warn of MPI_STATUSES_IGNORE. */
#if defined __GNUC__ && !defined __clang__
#pragma GCC diagnostic ignored "-Wstringop-overflow"
#endif

#define WORLD MPI_COMM_WORLD

/* That a call returned an error of the given class; needs MPI_ERRORS_RETURN. */
#define CHECK_CLASS(call, class) check_equal(__FILE__, __LINE__, "class of " #call, class_of(call), class)

/* In MPI_COMM_WORLD. */
static int rank, size;

static inline int class_of(int code) {
    int error_class = MPI_SUCCESS;
    if (code != MPI_SUCCESS) MPI_Error_class(code, &error_class);
    return error_class;
}

static inline int count_of(const MPI_Status *status, MPI_Datatype datatype) {
    int count;
    MPI_Get_count(status, datatype, &count);
    return count;
}

static inline int rank_in(MPI_Comm comm) {
    int mine;
    MPI_Comm_rank(comm, &mine);
    return mine;
}

static inline int size_of(MPI_Comm comm) {
    int members;
    MPI_Comm_size(comm, &members);
    return members;
}

/* Whether all ranks can share memory, which they cannot over a network. Collective. */
static inline int all_are_near(void) {
    MPI_Comm near;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &near);
    int all = size_of(near) == size_of(WORLD);
    MPI_Comm_free(&near);
    return all;
}

struct test_case {
    const char *name;
    void (*run)(void);
};

static inline int run_cases(int argc, char **argv, int threads, const struct test_case *cases, int count) {
    int provided, ran = 0;
    MPI_Init_thread(&argc, &argv, threads, &provided);
    CHECK(provided >= threads);
    rank = rank_in(WORLD);
    size = size_of(WORLD);
    for (int at = 0; at < count; at++) {
        int chosen = argc == 1;
        for (int argument = 1; argument < argc; argument++) chosen |= !strcmp(argv[argument], cases[at].name);
        if (!chosen) continue;
        cases[at].run();
        MPI_Barrier(WORLD);
        if (rank == 0) printf("ok %s\n", cases[at].name);
        fflush(stdout);
        ran++;
    }
    CHECK_EQ(ran, argc == 1 ? count : argc - 1);
    MPI_Finalize();
    return 0;
}

#define CASE(function) {#function, function}
#define TEST_MAIN(...) TEST_MAIN_AT(MPI_THREAD_SINGLE, __VA_ARGS__)
#define TEST_MAIN_AT(threads, ...)                                   \
    int main(int argc, char **argv) {                                \
        static const struct test_case cases[] = {__VA_ARGS__};       \
        return run_cases(argc, argv, threads, cases, LENGTH(cases)); \
    }

#endif
