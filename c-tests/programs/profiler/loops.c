/* Programs whose profiles are known. The argument names one. */
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define REQUIRE(condition) ((condition) ? (void)0 : abort())

enum { STEPS = 20, HALO = 100, THREADS = 4, THREAD_CALLS = 5000 };

static int rank, size;

/* Four calls beside the polling, with buffers that are new each time. */
static void step(int serial) {
    double *out = calloc(HALO + serial, sizeof *out), *in = calloc(HALO + serial, sizeof *in), sum;
    int left = (rank + size - 1) % size, done = 0;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    out[0] = rank;
    MPI_Irecv(in, HALO, MPI_DOUBLE, left, serial, WORLD, &requests[0]);
    MPI_Isend(out, HALO, MPI_DOUBLE, (rank + 1) % size, serial, WORLD, &requests[1]);
    for (int poll = rand() % 5; poll > 0; poll--) MPI_Test(&requests[0], &done, MPI_STATUS_IGNORE);
    MPI_Waitall(2, requests, statuses);
    MPI_Allreduce(in, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD); /* the sum */
    REQUIRE(in[0] == left && sum == size * (size - 1) / 2);
    free(out);
    free(in);
}

static void steps(void) {
    for (int serial = 0; serial < STEPS; serial++) step(serial);
}

/* The last rank is late. */
static void uneven(void) {
    for (int serial = 0; serial < STEPS; serial++) {
        usleep(rank == size - 1 ? 40000 : 1000);
        step(serial);
    }
}

static void paused(void) {
    MPI_Pcontrol(0);
    steps();
    MPI_Pcontrol(1);
    steps();
    MPI_Pcontrol(0);
    MPI_Barrier(WORLD);
}

/* For two ranks: no loop, and the arguments that take most care to read. */
static void volumes(void) {
    int data[64] = {0}, result[64], other = 1 - rank;
    MPI_Comm reversed;
    MPI_Comm_split(WORLD, 0, other, &reversed);
    if (rank == 0) MPI_Send(data, 3, MPI_INT, 0, 0, reversed);
    else MPI_Recv(data, 64, MPI_INT, MPI_ANY_SOURCE, 0, reversed, MPI_STATUS_IGNORE);
    MPI_Comm_free(&reversed);
    MPI_Ssend(data, 64, MPI_INT, MPI_PROC_NULL, 0, WORLD);

    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Send_init(data, 5, MPI_INT, other, 0, WORLD, &requests[0]);
    MPI_Recv_init(result, 5, MPI_INT, other, 0, WORLD, &requests[1]);
    MPI_Startall(2, requests);
    MPI_Waitall(2, requests, statuses);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);

    /* The second type may well get the first one's handle. */
    for (int length = 2; length <= 3; length++) {
        MPI_Datatype row;
        MPI_Type_contiguous(length, MPI_INT, &row);
        MPI_Type_commit(&row);
        MPI_Bcast(data, 1, row, 0, WORLD);
        MPI_Type_free(&row);
    }
    if (rank == 0) MPI_Gather(MPI_IN_PLACE, -1, MPI_DATATYPE_NULL, data, 7, MPI_INT, 0, WORLD);
    else MPI_Gather(data, 7, MPI_INT, NULL, -1, MPI_DATATYPE_NULL, 0, WORLD);
    int counts[2] = {1 + rank, 2 + rank}, places[2] = {0, 8};
    MPI_Alltoallv(data, counts, places, MPI_INT, result, counts, places, MPI_INT, WORLD);
    MPI_Sendrecv(data, 1, MPI_INT, other, 0, result, 9, MPI_INT, other, 0, WORLD, MPI_STATUS_IGNORE);
}

static void *probe_often(void *unused) {
    for (int call = 0, found; call < THREAD_CALLS; call++) MPI_Iprobe(0, 0, WORLD, &found, MPI_STATUS_IGNORE);
    return unused;
}

static void threads(void) {
    pthread_t all[THREADS];
    for (int thread = 0; thread < THREADS; thread++) pthread_create(&all[thread], NULL, probe_often, NULL);
    for (int thread = 0; thread < THREADS; thread++) pthread_join(all[thread], NULL);
}

/* The last rank ends the job in the given way, while the others wait for it. */
static void end_early(const char *way) {
    steps();
    if (rank == size - 1) {
        if (!strcmp(way, "abort")) MPI_Abort(WORLD, 7);
        if (!strcmp(way, "exit")) exit(7);
        if (!strcmp(way, "error")) MPI_Send(&rank, 1, MPI_INT, size, 0, WORLD);
        if (!strcmp(way, "crash")) *(volatile int *)(size_t)(rank - size + 1) = 0;
        REQUIRE(!strcmp(way, "hang"));
        puts("hanging");
        fflush(stdout);
        for (;;) pause();
    }
    MPI_Barrier(WORLD);
}

static char *guarded;

static void unguard(int signal) {
    (void)signal;
    mprotect(guarded, 1, PROT_READ | PROT_WRITE);
}

/* A fault that the program's own handler mends. */
static void mended(void) {
    guarded = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *(volatile char *)guarded = 1;
    steps();
}

/* The figures are read again and again while they change. */
static void saved(void) {
    for (int call = 0, found; call < 1000000; call++) {
        if (call % 10000 == 0) MPI_Pcontrol(2);
        MPI_Iprobe(0, 0, WORLD, &found, MPI_STATUS_IGNORE);
    }
}

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "mended")) signal(SIGSEGV, unguard);
    int threaded = !strcmp(argv[1], "threads"), provided;
    MPI_Init_thread(&argc, &argv, threaded ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    if (threaded) threads();
    else if (!strcmp(argv[1], "steps")) steps();
    else if (!strcmp(argv[1], "uneven")) uneven();
    else if (!strcmp(argv[1], "paused")) paused();
    else if (!strcmp(argv[1], "volumes")) volumes();
    else if (!strcmp(argv[1], "mended")) mended();
    else if (!strcmp(argv[1], "saved")) saved();
    else end_early(argv[1]);
    return MPI_Finalize();
}
