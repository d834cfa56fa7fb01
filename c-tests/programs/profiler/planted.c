/* planted CAUSE spin|sleep SEED: a program that is slow for one reason. Prints the rank to blame.
 * The seed picks that rank, how bad it is, the length of a step and how the ranks communicate. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

enum { RUN_MICROSECONDS = 400000, HALO = 512 };

static int rank, size, spins, pattern;
static double out[HALO], in[2][HALO];

__attribute__((noinline)) static void work(int microseconds) {
    volatile double sum = 0;
    if (!spins) usleep((useconds_t)microseconds);
    for (long term = spins ? 350L * microseconds : 0; term > 0; term--) sum += 1;
    out[0] = sum;
}

static void communicate(void) {
    int left = (rank + size - 1) % size, right = (rank + 1) % size;
    MPI_Request requests[4];
    MPI_Status statuses[4];
    switch (pattern) {
    case 0: MPI_Allreduce(out, in, 1, MPI_DOUBLE, MPI_SUM, WORLD); break;
    case 1: MPI_Barrier(WORLD); break;
    case 2:
        MPI_Sendrecv(out, HALO, MPI_DOUBLE, right, 0, in, HALO, MPI_DOUBLE, left, 0, WORLD, statuses);
        break;
    default:
        MPI_Irecv(in[0], HALO, MPI_DOUBLE, left, 1, WORLD, &requests[0]);
        MPI_Irecv(in[1], HALO, MPI_DOUBLE, right, 2, WORLD, &requests[1]);
        MPI_Isend(out, HALO, MPI_DOUBLE, right, 1, WORLD, &requests[2]);
        MPI_Isend(out, HALO, MPI_DOUBLE, left, 2, WORLD, &requests[3]);
        for (int done = 0; pattern == 4 && !done;) MPI_Testall(4, requests, &done, statuses);
        MPI_Waitall(4, requests, statuses);
    }
}

/* All have the same work, but the culprit does its share before it sends what the others need for theirs. */
static void late_sender(int culprit, int step) {
    if (rank == culprit) {
        work(step); /* late_sender */
        for (int to = 0; to < size; to++)
            if (to != rank) MPI_Send(out, HALO, MPI_DOUBLE, to, 3, WORLD);
    } else {
        MPI_Request request;
        if (pattern % 2) MPI_Recv(in, HALO, MPI_DOUBLE, MPI_ANY_SOURCE, 3, WORLD, MPI_STATUS_IGNORE);
        else MPI_Irecv(in, HALO, MPI_DOUBLE, culprit, 3, WORLD, &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
        work(step / 4);
    }
    MPI_Barrier(WORLD);
}

static void tiny_messages(int messages, int doubles) {
    int left = (rank + size - 1) % size, right = (rank + 1) % size;
    for (int message = 0; message < messages; message++) {
        MPI_Request request;
        MPI_Isend(out, doubles, MPI_DOUBLE, right, 4, WORLD, &request);
        MPI_Recv(in, doubles, MPI_DOUBLE, left, 4, WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    const char *cause = argv[1];
    spins = !strcmp(argv[2], "spin");
    srand((unsigned)atoi(argv[3]) + 1);
    /* A step takes this long without the fault, and `extra` more with it. */
    int culprit = rand() % size, step = 2000 + rand() % 8000, extra = step * (80 + rand() % 220) / 100;
    int doubles = 1 + rand() % 8, steps = RUN_MICROSECONDS / (step + extra);
    pattern = rand() % 5;
    for (int serial = 0; serial < steps; serial++) {
        work(!strcmp(cause, "slow_rank") && rank == culprit ? step + extra : step); /* slow_rank */
        if (!strcmp(cause, "late_sender")) late_sender(culprit, extra);
        if (!strcmp(cause, "tiny_messages")) tiny_messages(extra / (size > 2 ? 4 : 1), doubles);
        communicate();
        if (!strcmp(cause, "serial_phase") && serial % 4 == 3) {
            if (rank == culprit) work(4 * extra); /* serial_phase */
            MPI_Bcast(out, HALO, MPI_DOUBLE, culprit, WORLD);
        }
    }
    if (rank == 0) printf("%d\n", culprit);
    return MPI_Finalize();
}
