/* A seeded random program: random SEED [deadlock].
 *
 * All ranks draw the same list of steps, and each takes its part in every step in turn. The earliest step that is
 * unfinished can always finish, so the program is correct. With the second argument one step is spoilt. */
#include "check.h"
#include <mpi.h>

enum { STEPS = 40, LONGEST = 1 << 18 };
enum { SEND, SYNCHRONOUS, WILDCARD, PROBED, POLLED, SHIFT, BARRIER, BROADCAST, REDUCE, OVERLAPPED, NAP, WORK, KINDS };

static char out[LONGEST], in[LONGEST];
static uint64_t state;

struct step {
    int kind, from, to, tag, bytes, pause_ms;
    MPI_Comm comm;
};

static void receive(struct step step) {
    MPI_Request request;
    if (step.kind == PROBED) MPI_Probe(step.from, step.tag, step.comm, MPI_STATUS_IGNORE);
    MPI_Irecv(in, LONGEST, MPI_CHAR, step.kind == WILDCARD ? MPI_ANY_SOURCE : step.from, step.tag, step.comm, &request);
    for (int done = step.kind != POLLED; !done;) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_PATTERN(in, step.bytes, step.tag);
}

static void take(struct step step, int rank, int size) {
    MPI_Request request;
    int sum = 1;
    switch (step.kind) {
    case SHIFT:
        MPI_Sendrecv(out, step.bytes, MPI_CHAR, (rank + 1) % size, step.tag, in, LONGEST, MPI_CHAR,
                     (rank + size - 1) % size, step.tag, step.comm, MPI_STATUS_IGNORE);
        break;
    case BARRIER:
        MPI_Barrier(step.comm);
        break;
    case BROADCAST:
        MPI_Bcast(in, step.bytes, MPI_CHAR, step.from, step.comm);
        break;
    case REDUCE:
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, step.comm);
        CHECK_EQ(sum, size);
        break;
    case OVERLAPPED:
        MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, step.comm, &request);
        if (rank == step.from) sleep_ms(step.pause_ms / 4);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_EQ(sum, size);
        break;
    case NAP:
        if (rank == step.from) sleep_ms(step.pause_ms);
        break;
    case WORK:
        for (double until = MPI_Wtime() + step.pause_ms / 4e3; rank == step.from && MPI_Wtime() < until;) continue;
        break;
    default:
        if (rank == step.to) receive(step);
        if (rank != step.from) break;
        fill_pattern(out, step.bytes, step.tag);
        (step.kind == SYNCHRONOUS ? MPI_Ssend : MPI_Send)(out, step.bytes, MPI_CHAR, step.to, step.tag, step.comm);
    }
}

/* Blocks one rank for good. The others run on until they need it. */
static void spoil(struct step step, int rank) {
    enum { UNUSED_TAG = STEPS };
    if (rank != step.from) return;
    if (step.kind % 3 == 0) MPI_Ssend(out, step.bytes, MPI_CHAR, step.to, UNUSED_TAG, step.comm);
    if (step.kind % 3 == 1) MPI_Probe(step.to, UNUSED_TAG, step.comm, MPI_STATUS_IGNORE);
    MPI_Recv(in, 1, MPI_CHAR, MPI_ANY_SOURCE, UNUSED_TAG, step.comm, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    int rank, size;
    MPI_Comm comms[2] = {MPI_COMM_WORLD};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[1]);
    state = strtoull(argv[1], NULL, 10) * 0x9e3779b97f4a7c15u;
    int spoilt = argc > 2 ? (int)random_below(&state, STEPS) : STEPS;
    for (int tag = 0; tag < STEPS; tag++) {
        struct step step = {.tag = tag, .comm = comms[random_below(&state, 2)]};
        step.kind = random_below(&state, KINDS);
        step.from = random_below(&state, size);
        step.to = (step.from + 1 + random_below(&state, size - 1)) % size;
        step.bytes = random_below(&state, LONGEST >> random_below(&state, 18));
        step.pause_ms = random_below(&state, 24);
        /* A rank that polls for ever is not deadlocked. */
        if (tag >= spoilt && step.kind == POLLED) step.kind = SEND;
        if (tag == spoilt) spoil(step, rank);
        take(step, rank, size);
    }
    MPI_Finalize();
}
