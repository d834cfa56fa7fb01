/* Collectives that are in flight together, restarted, or issued by ranks far out of step. */
#include "mpi_check.h"

static int rank_sum(void) { return size * (size - 1) / 2; }

static void many_at_once_finished_in_any_order(void) {
    enum { COUNT = 60 };
    MPI_Request requests[COUNT];
    int values[COUNT], between;
    for (int at = 0; at < COUNT; at++) {
        values[at] = rank + at;
        if (at % 2) MPI_Ibcast(values + at, 1, MPI_INT, at % size, WORLD, requests + at);
        else MPI_Iallreduce(MPI_IN_PLACE, values + at, 1, MPI_INT, MPI_SUM, WORLD, requests + at);
    }
    MPI_Allreduce(&rank, &between, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK_EQ(between, rank_sum());
    for (int turn = 0; turn < COUNT; turn++) {
        int at = rank % 2 ? turn : COUNT - 1 - turn;
        MPI_Wait(requests + at, MPI_STATUS_IGNORE);
        CHECK_EQ(values[at], at % 2 ? at % size + at : rank_sum() + size * at);
    }
}

/* Rank 0 is in a receive that can end only after the others' reduction has. */
static void progress_inside_another_call(void) {
    enum { COUNT = 100000 };
    static int values[COUNT];
    MPI_Request request;
    values[COUNT - 1] = rank;
    MPI_Iallreduce(MPI_IN_PLACE, values, COUNT, MPI_INT, MPI_SUM, WORLD, &request);
    for (int from = 1; rank == 0 && from < size; from++) MPI_Recv(NULL, 0, MPI_INT, from, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank != 0) MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
    CHECK_EQ(values[COUNT - 1], rank_sum());
}

static void communicators_in_different_orders(void) {
    MPI_Comm comms[2];
    MPI_Request requests[2];
    int values[] = {rank, 2 * rank};
    for (int at = 0; at < 2; at++) MPI_Comm_dup(WORLD, comms + at);
    for (int turn = 0; turn < 2; turn++) {
        int at = (turn + rank) % 2;
        MPI_Iallreduce(MPI_IN_PLACE, values + at, 1, MPI_INT, MPI_SUM, comms[at], requests + at);
    }
    for (int done = 0; !done;) MPI_Testall(2, requests, &done, MPI_STATUSES_IGNORE);
    CHECK(values[0] == rank_sum() && values[1] == 2 * rank_sum());
    for (int at = 0; at < 2; at++) MPI_Comm_free(comms + at);
}

static void add(void *terms, void *sums, int *length, MPI_Datatype *datatype) {
    (void)datatype;
    for (int at = 0; at < 2 * *length; at++) ((int *)sums)[at] += ((int *)terms)[at];
}

static void restarts_read_the_buffers_anew(void) {
    MPI_Request requests[3];
    MPI_Datatype pair;
    MPI_Op op;
    int terms[2], sums[2], *all = allocate(size * sizeof *all);
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    MPI_Op_create(add, 1, &op);
    MPI_Allreduce_init(terms, sums, 1, pair, op, WORLD, MPI_INFO_NULL, requests);
    MPI_Allgather_init(terms, 1, MPI_INT, all, 1, MPI_INT, WORLD, MPI_INFO_NULL, requests + 1);
    MPI_Barrier_init(WORLD, MPI_INFO_NULL, requests + 2);
    MPI_Op_free(&op);
    MPI_Type_free(&pair);
    for (int round = 0; round < 20; round++) {
        terms[0] = rank + round, terms[1] = round;
        MPI_Startall(3, requests);
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
        CHECK(sums[0] == rank_sum() + size * round && sums[1] == size * round);
        for (int peer = 0; peer < size; peer++) CHECK_EQ(all[peer], peer + round);
    }
    for (int at = 0; at < 3; at++) MPI_Request_free(requests + at);
    free(all);
}

/* Short and long exchanges in turn, for long enough that hosts start and stop merging them. Ranks start the
 * persistent ones in different orders. */
static void exchanges_of_changing_lengths(void) {
    enum { AT_ONCE = 4, LONG = 300 };
    int counts[2][size], places[size], room = size * LONG;
    int *sent = allocate(room * sizeof *sent), *got = allocate((AT_ONCE + 1) * room * sizeof *got);
    MPI_Request requests[AT_ONCE];
    for (int peer = 0; peer < size; peer++)
        counts[0][peer] = 1 + (rank + peer) % 3, counts[1][peer] = LONG, places[peer] = peer * LONG;
#define EXCHANGE(is_long, nth) sent, counts[is_long], places, MPI_INT, got + (nth) * room, counts[is_long], places, MPI_INT, WORLD
    for (int nth = 0; nth < 2; nth++) MPI_Alltoallv_init(EXCHANGE(nth, nth), MPI_INFO_NULL, requests + nth);
    for (int round = 0; round < 70; round++) {
        int is_long[AT_ONCE + 1] = {0, 1, round == 5, 0, round == 9};
        for (int at = 0; at < room; at++) sent[at] = (round * size + rank) * room + at;
        for (int nth = 0; nth < 2; nth++) MPI_Start(requests + (nth + rank) % 2);
        for (int nth = 2; nth < AT_ONCE; nth++) MPI_Ialltoallv(EXCHANGE(is_long[nth], nth), requests + nth);
        MPI_Alltoallv(EXCHANGE(is_long[AT_ONCE], AT_ONCE));
        for (int nth = 0; nth < AT_ONCE; nth++) MPI_Wait(requests + (nth + rank) % AT_ONCE, MPI_STATUS_IGNORE);
        for (int nth = 0; nth <= AT_ONCE; nth++)
            for (int peer = 0; peer < size; peer++)
                for (int at = 0; at < counts[is_long[nth]][peer]; at++)
                    CHECK_EQ(got[nth * room + places[peer] + at], (round * size + peer) * room + places[rank] + at);
    }
    for (int nth = 0; nth < 2; nth++) MPI_Request_free(requests + nth);
    free(sent), free(got);
}

/* The root of a broadcast and the leaves of a reduction may run far ahead. */
static void ranks_out_of_step(void) {
    if (rank == size - 1) sleep_ms(50);
    for (int round = 0; round < 3000; round++) {
        int value = rank == 0 ? round : -1;
        MPI_Bcast(&value, 1, MPI_INT, 0, WORLD);
        CHECK_EQ(value, round);
    }
    if (rank == 0) sleep_ms(50);
    for (int round = 0; round < 3000; round++) {
        int sum;
        MPI_Reduce(&round, &sum, 1, MPI_INT, MPI_SUM, 0, WORLD);
        if (rank == 0) CHECK_EQ(sum, round * size);
    }
}

/* A seeded mix of kinds, lengths, roots and communicators, back to back. */
static void random_sequence(void) {
    static int values[1 << 13];
    MPI_Comm comms[3] = {WORLD};
    uint64_t random = 5;
    MPI_Comm_split(WORLD, rank % 2, rank, comms + 1);
    MPI_Comm_split(WORLD, 0, -rank, comms + 2);
    for (int round = 0; round < 600; round++) {
        MPI_Comm comm = comms[random_below(&random, 3)];
        int members = size_of(comm), me = rank_in(comm), root = (int)random_below(&random, 1000) % members;
        int count = 1 + (int)random_below(&random, 1u << random_below(&random, 13)), expected = me;
        for (int at = 0; at < count; at++) values[at] = round + at + me;
        switch (random_below(&random, 4)) {
        case 0: MPI_Barrier(comm); break;
        case 1: MPI_Bcast(values, count, MPI_INT, expected = root, comm); break;
        case 2: MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_MAX, comm), expected = members - 1; break;
        case 3: MPI_Scan(MPI_IN_PLACE, values, count, MPI_INT, MPI_MIN, comm), expected = 0; break;
        }
        for (int at = 0; at < count; at++) CHECK_EQ(values[at], round + at + expected);
    }
    MPI_Comm_free(comms + 1);
    MPI_Comm_free(comms + 2);
}

/* The standard forbids this, but other MPIs allow it and mpi4py's suite does it. */
static void a_blocking_call_before_or_after_a_start(void) {
    int sum, word = rank;
    MPI_Request request;
    if (rank % 2) MPI_Bcast(&word, 1, MPI_INT, 0, WORLD);
    MPI_Iallreduce(&size, &sum, 1, MPI_INT, MPI_SUM, WORLD, &request);
    if (rank % 2 == 0) MPI_Bcast(&word, 1, MPI_INT, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(word, 0);
    CHECK_EQ(sum, size * size);
}

/* The standard forbids this too. Programs give the most that a rank may send as the count to receive. */
static void more_room_than_data(void) {
    enum { ROOM = 3000 };
    int ones[size], rooms[size], places[size], starts[size], *got = allocate(size * ROOM * sizeof *got);
    for (int peer = 0; peer < size; peer++) ones[peer] = 1, rooms[peer] = ROOM, places[peer] = peer * ROOM, starts[peer] = 0;
    MPI_Alltoallv(&rank, ones, starts, MPI_INT, got, rooms, places, MPI_INT, WORLD);
    for (int peer = 0; peer < size; peer++) CHECK_EQ(got[places[peer]], peer);
    free(got);
}

TEST_MAIN(CASE(many_at_once_finished_in_any_order), CASE(progress_inside_another_call),
          CASE(communicators_in_different_orders), CASE(restarts_read_the_buffers_anew), CASE(ranks_out_of_step),
          CASE(exchanges_of_changing_lengths), CASE(random_sequence),
          CASE(a_blocking_call_before_or_after_a_start), CASE(more_room_than_data))
