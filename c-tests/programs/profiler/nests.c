/* Programs whose loops and call paths are known. The argument names one. */
#include <alloca.h>
#include <limits.h>
#include <malloc.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define APART __attribute__((noinline))
#define REQUIRE(condition) ((condition) ? (void)0 : abort())

static volatile double value = 1;

APART static void sum(void) {
    double in = value, out;
    MPI_Allreduce(&in, &out, 1, MPI_DOUBLE, MPI_SUM, WORLD);
    value = 1;
}

APART static void solve(int iterations) {
    sum();
    for (int iteration = 0; iteration < iterations; iteration++) { /* the solver */
        MPI_Barrier(WORLD);
        sum();
    }
}

static void solves(void) {
    for (int step = 0; step < 20; step++) solve(5 + step * step % 11); /* the solves */
}

APART static void advance(void) {
    MPI_Barrier(WORLD);
    sum();
}

static void output(void) {
    for (int step = 1; step <= 600; step++) { /* the steps */
        advance();
        if (step % 50 == 0) sum();
    }
}

static void batches(void) {
    for (volatile int batch = 0; batch < 4; batch++) {
        sum();
        for (int step = 0; step < 100; step++) advance(); /* a batch */
    }
}

/* Frames of three kinds, in every order: plain, of a size that varies, and realigned. */
static void descend(int route, int depth);

APART static void plain(int route, int depth) {
    descend(route, depth);
    value = 1;
}

APART static void sized(int route, int depth) {
    volatile char *room = alloca(16 * (size_t)(1 + rand() % 4));
    descend(route, depth);
    *room = 0;
}

APART static void aligned(int route, int depth) {
    _Alignas(128) volatile char room[128];
    volatile char more[1 + rand() % 40];
    room[0] = more[0] = 0;
    descend(route, depth);
    value = 1 + room[0] + more[0];
}

APART static void descend(int route, int depth) {
    static void (*const ways[])(int, int) = {plain, sized, aligned};
    if (depth == 0) REQUIRE(MPI_Barrier(WORLD) == MPI_SUCCESS);
    else ways[route % 3](route / 3, depth - 1);
    value = 1;
}

/* Route r is taken 30 + r times. */
static void routes(void) {
    for (int round = 0; round < 30 + 27; round++)
        for (int route = 0; route < 27; route++)
            if (round < 30 + route) descend(route, 3);
}

static long kilobytes_in_use(void) {
    long least = LONG_MAX;
    /* A report that is being saved holds more for a moment. */
    for (int look = 0; look < 30; look++, usleep(20000)) {
        struct mallinfo2 heap = mallinfo2();
        if ((long)(heap.uordblks + heap.hblkhd) < least) least = (long)(heap.uordblks + heap.hblkhd);
    }
    return least / 1024;
}

/* Prints by how many kilobytes a run grows when it goes on for five times as long. */
static void memory(void) {
    long early = 0;
    for (int step = 0; step < 20000; step++) {
        if (step == 4000) early = kilobytes_in_use();
        solve(5 + rand() % 11);
    }
    printf("%ld\n", kilobytes_in_use() - early);
}

static volatile sig_atomic_t signalled;

static void note(int signal) {
    signalled = signal;
}

APART static void crunch(void) {
    for (clock_t end = clock() + CLOCKS_PER_SEC / 4; clock() < end;)
        for (int term = 0; term < 100000; term++) value += 1;
}

APART static void doze(void) {
    REQUIRE(usleep(250000) == 0);
    value = 1;
}

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "handler")) signal(SIGPROF, note);
    MPI_Init(&argc, &argv);
    if (!strcmp(argv[1], "solves")) solves();
    else if (!strcmp(argv[1], "output")) output();
    else if (!strcmp(argv[1], "batches")) batches();
    else if (!strcmp(argv[1], "routes")) routes();
    else if (!strcmp(argv[1], "memory")) memory();
    else crunch(), doze();
    REQUIRE(!signalled);
    return MPI_Finalize();
}
