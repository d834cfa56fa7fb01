/* Partitioned communication around a ring. */
#include "ring.h"

enum { PARTS = 6 };

static void transfer(int each, int receiver_parts) {
    int total = PARTS * each, *out = allocate(total * sizeof *out), *in = allocate(total * sizeof *in);
    MPI_Request both[2];
    MPI_Status statuses[2];
    MPI_Precv_init(in, receiver_parts, total / receiver_parts, MPI_INT, PREVIOUS, 3, WORLD, MPI_INFO_NULL, both);
    MPI_Psend_init(out, PARTS, each, MPI_INT, NEXT, 3, WORLD, MPI_INFO_NULL, both + 1);
    for (int round = 0; round < 3; round++) {
        int arrived;
        MPI_Startall(2, both);
        MPI_Parrived(both[0], 0, &arrived);
        CHECK(!arrived);
        MPI_Barrier(WORLD);
        fill_pattern(out, total * sizeof *out, rank + round);
        MPI_Pready(5, both[1]);
        MPI_Pready_list(2, (int[]){4, 0}, both[1]);
        MPI_Pready_range(1, 3, both[1]);
        while (!arrived) MPI_Parrived(both[0], 0, &arrived);
        CHECK_PATTERN(in, total / receiver_parts * sizeof *in, PREVIOUS + round);
        MPI_Waitall(2, both, statuses);
        check_envelope(statuses, PREVIOUS, 3, total * (int)sizeof *in);
        CHECK_PATTERN(in, total * sizeof *in, PREVIOUS + round);
    }
    MPI_Request_free(both);
    MPI_Request_free(both + 1);
    free(out);
    free(in);
}

static void equal_partitions(void) {
    transfer(1, PARTS);
    transfer(50000, PARTS);
}

static void unequal_partitions(void) {
    transfer(10, 1);
    transfer(10, 4);
    transfer(20000, 15);
}

/* The order of initialization pairs them, not that of starting; ordinary messages stay apart. */
static void matched_once_in_order(void) {
    int out[] = {10, 20}, in[] = {0, 0}, plain;
    MPI_Request requests[4];
    for (int at = 0; at < 2; at++) {
        MPI_Precv_init(in + at, 1, 1, MPI_INT, PREVIOUS, 0, WORLD, MPI_INFO_NULL, requests + at);
        MPI_Psend_init(out + at, 1, 1, MPI_INT, NEXT, 0, WORLD, MPI_INFO_NULL, requests + 2 + at);
    }
    MPI_Startall(2, requests);
    for (int at = 3; at >= 2; at--) {
        MPI_Start(requests + at);
        MPI_Pready(0, requests[at]);
    }
    MPI_Sendrecv(&size, 1, MPI_INT, NEXT, 0, &plain, 1, MPI_INT, PREVIOUS, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    CHECK(in[0] == 10 && in[1] == 20 && plain == size);
    for (int at = 0; at < 4; at++) MPI_Request_free(requests + at);
}

TEST_MAIN(CASE(equal_partitions), CASE(unequal_partitions), CASE(matched_once_in_order))
