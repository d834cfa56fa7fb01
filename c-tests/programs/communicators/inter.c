/* Intercommunicators between the first third of the ranks and the rest. Needs two ranks. */
#include "collectives/forms.h"

static MPI_Comm local, inter;
static int boundary, is_low, me, ours, theirs, their_first;

static void connect_sides(void) {
    boundary = (size + 2) / 3;
    is_low = rank < boundary;
    their_first = is_low ? boundary : 0;
    MPI_Comm_split(WORLD, is_low, rank, &local);
    MPI_Intercomm_create(local, 0, WORLD, their_first, 5, &inter);
    me = rank_in(inter);
    ours = size_of(inter);
    MPI_Comm_remote_size(inter, &theirs);
}

static void disconnect_sides(void) {
    MPI_Comm_free(&inter);
    MPI_Comm_free(&local);
}

/* Greets every remote rank, which must be world ranks first, first + 1 and so on. */
static void check_bridge(MPI_Comm comm, int first) {
    MPI_Request sends[MOST_RANKS];
    int remote, is_inter;
    MPI_Comm_test_inter(comm, &is_inter);
    CHECK(is_inter);
    MPI_Comm_remote_size(comm, &remote);
    for (int peer = 0; peer < remote; peer++) MPI_Isend(&rank, 1, MPI_INT, peer, 0, comm, sends + peer);
    for (int left = remote; left; left--) {
        MPI_Status status;
        int who;
        MPI_Recv(&who, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, &status);
        CHECK_EQ(who, first + status.MPI_SOURCE);
    }
    MPI_Waitall(remote, sends, MPI_STATUSES_IGNORE);
}

static void constructors(void) {
    MPI_Comm made;
    MPI_Group near, far, first;
    MPI_Request request;
    int relation;
    connect_sides();
    CHECK(ours + theirs == size && me == rank_in(local));
    check_bridge(inter, their_first);

    MPI_Comm_idup(inter, &made, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_compare(inter, made, &relation);
    CHECK_EQ(relation, MPI_CONGRUENT);
    check_bridge(made, their_first);
    MPI_Comm_free(&made);

    /* A colour that only one side has gives no communicator. */
    MPI_Comm_split(inter, me, 0, &made);
    CHECK_EQ(made != MPI_COMM_NULL, me < theirs);
    if (made != MPI_COMM_NULL) check_bridge(made, their_first + me), MPI_Comm_free(&made);

    MPI_Comm_group(inter, &near);
    MPI_Comm_remote_group(inter, &far);
    MPI_Group_incl(near, 1, (int[]){0}, &first);
    MPI_Comm_create(inter, first, &made);
    CHECK_EQ(made != MPI_COMM_NULL, me == 0);
    if (made != MPI_COMM_NULL) check_bridge(made, their_first), MPI_Comm_free(&made);

    MPI_Intercomm_create_from_groups(near, 0, far, 0, "sides", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &made);
    check_bridge(made, their_first);
    MPI_Comm_free(&made);
    MPI_Group_free(&first);
    MPI_Group_free(&near);
    MPI_Group_free(&far);
    disconnect_sides();
}

static void merging(void) {
    connect_sides();
    for (int order = 0; order < 3; order++) {
        MPI_Comm merged;
        int sum, high = (int[]){!is_low, is_low, 0}[order];
        MPI_Intercomm_merge(inter, high, &merged);
        if (order < 2) CHECK_EQ(rank_in(merged), high ? theirs + me : me);
        MPI_Allreduce(&(int){rank_in(merged)}, &sum, 1, MPI_INT, MPI_SUM, merged);
        CHECK_EQ(sum, size * (size - 1) / 2);
        MPI_Comm_free(&merged);
    }
    disconnect_sides();
}

static void check_from_all(int to) {
    for (int peer = 0; peer < theirs; peer++) CHECK_BLOCK(in + peer * count, count, their_first + peer, to);
}

static void check_maximum(int first, int length) {
    for (int at = 0; at < length; at++) CHECK_EQ(in[at], element(their_first + theirs - 1, 0, first + at));
}

static void rooted(void) {
    int on_root_side = is_low == (root < boundary), local_root = root < boundary ? root : root - boundary;
    int named = !on_root_side ? local_root : rank == root ? MPI_ROOT : MPI_PROC_NULL;
    clear();
    fill_block(out, count, rank, 0);
    COLLECTIVE(Bcast, Ibcast, rank == root ? out : in, count, MPI_INT, named, inter);
    if (!on_root_side) CHECK_BLOCK(in, count, root, 0);
    else CHECK_EQ(in[0], UNTOUCHED);
    COLLECTIVE(Gather, Igather, out, count, MPI_INT, in, count, MPI_INT, named, inter);
    if (rank == root) check_from_all(0);
    COLLECTIVE(Reduce, Ireduce, out, in, count, MPI_INT, MPI_MAX, named, inter);
    if (rank == root) check_maximum(0, count);
    for (int peer = 0; peer < theirs; peer++) fill_block(out + peer * count, count, rank, peer);
    COLLECTIVE(Scatter, Iscatter, out, count, MPI_INT, in, count, MPI_INT, named, inter);
    if (!on_root_side) CHECK_BLOCK(in, count, root, me);
}

static void symmetric(void) {
    int share = count / size;
    COLLECTIVE(Barrier, Ibarrier, inter);
    clear();
    fill_block(out, count * size, rank, 0);
    COLLECTIVE(Allgather, Iallgather, out, count, MPI_INT, in, count, MPI_INT, inter);
    check_from_all(0);
    COLLECTIVE(Allreduce, Iallreduce, out, in, count, MPI_INT, MPI_MAX, inter);
    check_maximum(0, count);
    COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, out, in, share * theirs, MPI_INT, MPI_MAX, inter);
    check_maximum(me * share * theirs, share * theirs);
    for (int peer = 0; peer < theirs; peer++) fill_block(out + peer * count, count, rank, peer);
    COLLECTIVE(Alltoall, Ialltoall, out, count, MPI_INT, in, count, MPI_INT, inter);
    check_from_all(me);
}

static void collectives(void) {
    connect_sides();
    for_each_variant(rooted);
    for_each_variant(symmetric);
    disconnect_sides();
}

TEST_MAIN(CASE(constructors), CASE(merging), CASE(collectives))
