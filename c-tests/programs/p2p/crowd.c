/* More ranks than a rank has rings, and more requests than a search may pass over. */
#include <unistd.h>

#include "mpi_check.h"

/* Lengths on both sides of a slot, of a block in an inbox, and of the eager limit. */
static void all_pairs_keep_their_order(void) {
    static const int LENGTHS[] = {8, 0, 5000, 41, 40000, 8, 16384};
    enum { LONGEST = 40000, EACH = LENGTH(LENGTHS) };
    char *mine = allocate(LONGEST), *theirs = allocate(LONGEST);
    MPI_Request *sends = allocate(size * EACH * sizeof *sends);
    int *seen = allocate(size * sizeof *seen);
    fill_pattern(mine, LONGEST, rank);
    for (int nth = 0; nth < size * EACH; nth++)
        MPI_Isend(mine, LENGTHS[nth / size], MPI_BYTE, (rank + nth) % size, nth / size, WORLD, sends + nth);
    for (int nth = 0; nth < size * EACH; nth++) {
        MPI_Status status;
        MPI_Recv(theirs, LONGEST, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        CHECK_EQ(status.MPI_TAG, seen[status.MPI_SOURCE]++);
        CHECK_EQ(count_of(&status, MPI_BYTE), LENGTHS[status.MPI_TAG]);
        CHECK_PATTERN(theirs, LENGTHS[status.MPI_TAG], status.MPI_SOURCE);
    }
    MPI_Waitall(size * EACH, sends, MPI_STATUSES_IGNORE);
    free(mine), free(theirs), free(sends), free(seen);
}

static void everybody_adds_up(void) {
    int sum, *all = allocate(size * sizeof *all);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK_EQ(sum, size * (size - 1) / 2);
    for (int peer = 0; peer < size; peer++) all[peer] = rank;
    MPI_Alltoall(MPI_IN_PLACE, 0, MPI_INT, all, 1, MPI_INT, WORLD);
    for (int peer = 0; peer < size; peer++) CHECK_EQ(all[peer], peer);
    free(all);
}

/* Afterwards all that `sender` has sent to the other of ranks 0 and 1 has arrived. */
static void flush_from(int sender) {
    if (rank == sender) MPI_Send(NULL, 0, MPI_INT, 1 - sender, 0, WORLD);
    else MPI_Recv(NULL, 0, MPI_INT, sender, 0, WORLD, MPI_STATUS_IGNORE);
}

/* Sends are cancelled while they are queued and after they have arrived. */
static void cancelling_in_any_order(void) {
    enum { COUNT = 100000, STRIDE = 7919 };
    MPI_Request *open = allocate(COUNT * sizeof *open);
    for (int kind = 0; kind < 3; kind++) {
        for (int nth = 0; nth < COUNT && rank == 0; nth++)
            if (kind == 0) MPI_Irecv(NULL, 0, MPI_INT, 1, 1, WORLD, open + nth);
            else MPI_Issend(NULL, 0, MPI_INT, 1, 1, WORLD, open + nth);
        if (kind == 2) flush_from(0);
        for (long nth = 0; nth < COUNT && rank == 0; nth++) MPI_Cancel(open + nth * STRIDE % COUNT);
        for (int nth = 0, cancelled; nth < COUNT && rank == 0; nth++) {
            MPI_Status status;
            MPI_Wait(open + nth, &status);
            MPI_Test_cancelled(&status, &cancelled);
            CHECK(cancelled);
        }
        MPI_Barrier(WORLD);
    }
    free(open);
}

static void a_pile_of_envelopes(void) {
    enum { COUNT = 1600000 };
    for (int nth = 0; nth < COUNT && rank == 1; nth++) {
        MPI_Request request;
        MPI_Isend(NULL, 0, MPI_INT, 0, 77, WORLD, &request);
        MPI_Request_free(&request);
    }
    flush_from(1);
    for (int nth = 0; nth < COUNT && rank == 0; nth++) MPI_Recv(NULL, 0, MPI_INT, 1, 77, WORLD, MPI_STATUS_IGNORE);
}

/* Ranks 0 and 1 talk among themselves, after every rank has used the network. */
static void neighbours_ignore_the_rest(void) {
    everybody_adds_up();
    /* These do look at the network, if the last rank is on another host. The last of them asks for no further look. */
    for (int left = 5, found; left >= 0; left--) MPI_Iprobe(left ? size - 1 : rank, 1, WORLD, &found, MPI_STATUS_IGNORE);
    for (int trip = 0, echo; trip < 5000 && rank < 2; trip++) {
        MPI_Request arrival;
        MPI_Irecv(&echo, 1, MPI_INT, 1 - rank, 0, WORLD, &arrival);
        MPI_Send(&trip, 1, MPI_INT, 1 - rank, 0, WORLD);
        if (trip == 0) CHECK(access("begin", F_OK));
        MPI_Wait(&arrival, MPI_STATUS_IGNORE);
        CHECK_EQ(echo, trip);
    }
    CHECK(access("end", F_OK));
}

TEST_MAIN(CASE(all_pairs_keep_their_order), CASE(everybody_adds_up), CASE(cancelling_in_any_order),
          CASE(a_pile_of_envelopes), CASE(neighbours_ignore_the_rest))
