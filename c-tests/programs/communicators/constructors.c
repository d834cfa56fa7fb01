/* Every way to make an intracommunicator. */
#include "mpi_check.h"

/* That the members are the world ranks first, first + step and so on, and can talk. */
static void check_and_free(MPI_Comm comm, int members, int first, int step) {
    int *all = allocate(members * sizeof *all), me = rank_in(comm), before;
    MPI_Status status;
    CHECK_EQ(size_of(comm), members);
    MPI_Allgather(&rank, 1, MPI_INT, all, 1, MPI_INT, comm);
    for (int at = 0; at < members; at++) CHECK_EQ(all[at], first + at * step);
    MPI_Sendrecv(&rank, 1, MPI_INT, (me + 1) % members, 0, &before, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, &status);
    CHECK_EQ(status.MPI_SOURCE, (me + members - 1) % members);
    CHECK_EQ(before, all[status.MPI_SOURCE]);
    MPI_Comm_free(&comm);
    CHECK(comm == MPI_COMM_NULL);
    free(all);
}

static int relation_to_world(MPI_Comm comm) {
    int relation;
    MPI_Comm_compare(WORLD, comm, &relation);
    return relation;
}

static int same_parity(void) { return (size + 1 - rank % 2) / 2; }

static void duplicates(void) {
    MPI_Comm comms[5];
    MPI_Request requests[2];
    MPI_Comm_idup(WORLD, comms, requests);
    MPI_Comm_idup_with_info(WORLD, MPI_INFO_NULL, comms + 1, requests + 1);
    MPI_Comm_dup(WORLD, comms + 2);
    MPI_Comm_dup_with_info(comms[2], MPI_INFO_NULL, comms + 3);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK_EQ(relation_to_world(WORLD), MPI_IDENT);
    for (int at = 0; at < 4; at++) {
        CHECK_EQ(relation_to_world(comms[at]), MPI_CONGRUENT);
        check_and_free(comms[at], size, 0, 1);
    }
    MPI_Comm_dup(MPI_COMM_SELF, comms + 4);
    check_and_free(comms[4], 1, rank, 0);
}

/* Rank 0 sends before the others even start to duplicate. */
static void idup_does_not_block(void) {
    MPI_Comm comm;
    MPI_Request request;
    if (rank != 0) MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Comm_idup(WORLD, &comm, &request);
    for (int peer = 1; rank == 0 && peer < size; peer++) MPI_Ssend(NULL, 0, MPI_INT, peer, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_and_free(comm, size, 0, 1);
}

static void splits(void) {
    MPI_Comm comm;
    MPI_Comm_split(WORLD, rank % 2 * 1000000, 0, &comm);
    CHECK_EQ(relation_to_world(comm), size > 1 ? MPI_UNEQUAL : MPI_CONGRUENT);
    check_and_free(comm, same_parity(), rank % 2, 2);
    MPI_Comm_split(WORLD, 0, -rank, &comm);
    CHECK_EQ(relation_to_world(comm), size > 1 ? MPI_SIMILAR : MPI_CONGRUENT);
    check_and_free(comm, size, size - 1, -1);
    MPI_Comm_split(WORLD, rank ? 3 : MPI_UNDEFINED, 0, &comm);
    if (rank) check_and_free(comm, size - 1, 1, 1);
    else CHECK(comm == MPI_COMM_NULL);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, -rank, MPI_INFO_NULL, &comm);
    if (getenv("PMRT_TRANSPORT")) check_and_free(comm, 1, rank, 1);
    else check_and_free(comm, size, size - 1, -1);
    MPI_Comm_split_type(WORLD, MPI_UNDEFINED, 0, MPI_INFO_NULL, &comm);
    CHECK(comm == MPI_COMM_NULL);
}

static void from_groups(void) {
    MPI_Group world, mine;
    MPI_Comm comm;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_range_incl(world, 1, (int[][3]){{rank % 2, size - 1, 2}}, &mine);
    MPI_Comm_create(WORLD, mine, &comm);
    check_and_free(comm, same_parity(), rank % 2, 2);
    MPI_Comm_create(WORLD, MPI_GROUP_EMPTY, &comm);
    CHECK(comm == MPI_COMM_NULL);
    /* Only the even ranks take part, and then the world's collectives must still be in step. */
    if (rank % 2 == 0) {
        MPI_Comm_create_group(WORLD, mine, 9, &comm);
        check_and_free(comm, same_parity(), 0, 2);
    }
    MPI_Comm_dup(WORLD, &comm);
    check_and_free(comm, size, 0, 1);
    MPI_Group_free(&mine);
    MPI_Group_free(&world);
}

static void many_alive_and_many_in_turn(void) {
    enum { ALIVE = 300 };
    MPI_Comm comms[ALIVE];
    for (int at = 0; at < ALIVE; at++) MPI_Comm_dup(at ? comms[at / 2] : WORLD, comms + at);
    for (int at = 0; at < ALIVE; at++) check_and_free(comms[at * 7 % ALIVE], size, 0, 1);
    for (int round = 0; round < 70000; round++) {
        MPI_Comm_dup(MPI_COMM_SELF, comms);
        MPI_Comm_free(comms);
    }
}

static void check_name(MPI_Comm comm, const char *expected) {
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Comm_get_name(comm, name, &length);
    CHECK_TEXT(name, expected);
    CHECK_EQ(length, strlen(expected));
}

static void names(void) {
    MPI_Comm comm;
    char overlong[2 * MPI_MAX_OBJECT_NAME] = "";
    check_name(WORLD, "MPI_COMM_WORLD");
    check_name(MPI_COMM_SELF, "MPI_COMM_SELF");
    MPI_Comm_dup(WORLD, &comm);
    check_name(comm, "");
    MPI_Comm_set_name(comm, "Gr\xfc\xdf" "e \xe2\x82\xac");
    check_name(comm, "Gr\xfc\xdf" "e \xe2\x82\xac");
    memset(overlong, 'x', sizeof overlong - 1);
    MPI_Comm_set_name(comm, overlong);
    overlong[MPI_MAX_OBJECT_NAME - 1] = 0;
    check_name(comm, overlong);
    MPI_Comm_free(&comm);
}

TEST_MAIN(CASE(duplicates), CASE(idup_does_not_block), CASE(splits), CASE(from_groups),
          CASE(many_alive_and_many_in_turn), CASE(names))
