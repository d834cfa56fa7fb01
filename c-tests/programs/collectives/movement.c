/* The collectives that move data without computing, in all their forms. */
#include "forms.h"

static int counts[MOST_RANKS], places[MOST_RANKS];

/* Uneven blocks, some empty, in reverse rank order with a gap after each. Symmetric in the two
 * ranks, as an all-to-all in place needs. */
static void lay_out(int other) {
    for (int peer = size - 1, next = 0; peer >= 0; peer--) {
        counts[peer] = (peer + other) % 3 == 2 ? 0 : count + (peer + other) % 3;
        places[peer] = next;
        next += counts[peer] + 1;
    }
}

static void check_laid_out(int to) {
    for (int peer = 0; peer < size; peer++) {
        CHECK_BLOCK(in + places[peer], counts[peer], peer, to);
        CHECK_EQ(in[places[peer] + counts[peer]], UNTOUCHED);
    }
}

static void check_regular(int to) {
    for (int peer = 0; peer < size; peer++) CHECK_BLOCK(in + peer * count, count, peer, to);
    CHECK_EQ(in[size * count], UNTOUCHED);
}

static void barrier_holds_everybody(void) {
    for (form = 0; form < FORMS; form++) {
        int late = (int)form % size;
        struct timespec now;
        if (rank == late) sleep_ms(30);
        clock_gettime(CLOCK_MONOTONIC, &now);
        int64_t entered = now.tv_sec * 1000000000LL + now.tv_nsec;
        COLLECTIVE(Barrier, Ibarrier, WORLD);
        clock_gettime(CLOCK_MONOTONIC, &now);
        MPI_Bcast(&entered, 1, MPI_INT64_T, late, WORLD);
        CHECK(now.tv_sec * 1000000000LL + now.tv_nsec >= entered);
    }
}

VARIANTS(broadcast) {
    clear();
    if (rank == root) fill_block(in, count, root, 0);
    COLLECTIVE(Bcast, Ibcast, in, count, MPI_INT, root, WORLD);
    CHECK_BLOCK(in, count, root, 0);
    CHECK_EQ(in[count], UNTOUCHED);
}

/* Arguments that the standard calls insignificant are given as null. */
VARIANTS(gather) {
    int here = in_place && rank == root;
    clear();
    fill_block(here ? in + rank * count : out, count, rank, 0);
    COLLECTIVE(Gather, Igather, here ? MPI_IN_PLACE : out, count, here ? MPI_DATATYPE_NULL : MPI_INT,
               rank == root ? in : NULL, count, rank == root ? MPI_INT : MPI_DATATYPE_NULL, root, WORLD);
    if (rank == root) check_regular(0);
}

VARIANTS(gatherv) {
    int here = in_place && rank == root;
    clear();
    lay_out(0);
    fill_block(here ? in + places[rank] : out, counts[rank], rank, 0);
    COLLECTIVE(Gatherv, Igatherv, here ? MPI_IN_PLACE : out, counts[rank], MPI_INT, in,
               rank == root ? counts : NULL, rank == root ? places : NULL, MPI_INT, root, WORLD);
    if (rank == root) check_laid_out(0);
}

VARIANTS(scatter) {
    int here = in_place && rank == root;
    clear();
    for (int peer = 0; peer < size; peer++) fill_block(out + peer * count, count, rank, peer);
    COLLECTIVE(Scatter, Iscatter, rank == root ? out : NULL, count, rank == root ? MPI_INT : MPI_DATATYPE_NULL,
               here ? MPI_IN_PLACE : in, count, here ? MPI_DATATYPE_NULL : MPI_INT, root, WORLD);
    CHECK_BLOCK(here ? out + rank * count : in, count, root, rank);
    CHECK_EQ(in[count], UNTOUCHED);
}

VARIANTS(scatterv) {
    int here = in_place && rank == root;
    clear();
    lay_out(0);
    for (int peer = 0; peer < size; peer++) fill_block(out + places[peer], counts[peer], rank, peer);
    COLLECTIVE(Scatterv, Iscatterv, out, rank == root ? counts : NULL, rank == root ? places : NULL, MPI_INT,
               here ? MPI_IN_PLACE : in, counts[rank], MPI_INT, root, WORLD);
    CHECK_BLOCK(here ? out + places[rank] : in, counts[rank], root, rank);
    CHECK_EQ(in[counts[rank]], UNTOUCHED);
}

VARIANTS(allgather) {
    clear();
    fill_block(in_place ? in + rank * count : out, count, rank, 0);
    COLLECTIVE(Allgather, Iallgather, in_place ? MPI_IN_PLACE : out, in_place ? 0 : count,
               in_place ? MPI_DATATYPE_NULL : MPI_INT, in, count, MPI_INT, WORLD);
    check_regular(0);
}

VARIANTS(allgatherv) {
    clear();
    lay_out(0);
    fill_block(in_place ? in + places[rank] : out, counts[rank], rank, 0);
    COLLECTIVE(Allgatherv, Iallgatherv, in_place ? MPI_IN_PLACE : out, counts[rank], MPI_INT, in, counts, places,
               MPI_INT, WORLD);
    check_laid_out(0);
}

VARIANTS(alltoall) {
    clear();
    for (int peer = 0; peer < size; peer++) fill_block((in_place ? in : out) + peer * count, count, rank, peer);
    COLLECTIVE(Alltoall, Ialltoall, in_place ? MPI_IN_PLACE : out, count, MPI_INT, in, count, MPI_INT, WORLD);
    check_regular(rank);
}

static void *fill_for_all(void) {
    clear();
    lay_out(rank);
    for (int peer = 0; peer < size; peer++) fill_block((in_place ? in : out) + places[peer], counts[peer], rank, peer);
    return in_place ? MPI_IN_PLACE : out;
}

VARIANTS(alltoallv) {
    void *source = fill_for_all();
    COLLECTIVE(Alltoallv, Ialltoallv, source, in_place ? NULL : counts, in_place ? NULL : places, MPI_INT, in,
               counts, places, MPI_INT, WORLD);
    check_laid_out(rank);
}

/* Received as one element of a type made for each block. */
VARIANTS(alltoallw) {
    void *source = fill_for_all();
    int offsets[MOST_RANKS], ones[MOST_RANKS];
    MPI_Datatype ints[MOST_RANKS], blocks[MOST_RANKS];
    for (int peer = 0; peer < size; peer++) {
        offsets[peer] = places[peer] * (int)sizeof(int);
        ones[peer] = 1;
        ints[peer] = MPI_INT;
        MPI_Type_contiguous(counts[peer], MPI_INT, blocks + peer);
        MPI_Type_commit(blocks + peer);
    }
    COLLECTIVE(Alltoallw, Ialltoallw, source, counts, offsets, ints, in, ones, offsets, blocks, WORLD);
    check_laid_out(rank);
    for (int peer = 0; peer < size; peer++) MPI_Type_free(blocks + peer);
}

VARIANTS(large_count_twins) {
    MPI_Count wide_counts[MOST_RANKS];
    MPI_Aint wide_places[MOST_RANKS];
    void *source = fill_for_all();
    for (int peer = 0; peer < size; peer++) wide_counts[peer] = counts[peer], wide_places[peer] = places[peer];
    COLLECTIVE_C(Alltoallv, Ialltoallv, source, wide_counts, wide_places, MPI_INT, in, wide_counts, wide_places,
                 MPI_INT, WORLD);
    check_laid_out(rank);
}

/* Each rank's row becomes a column of a matrix, and comes back. */
VARIANTS(columns) {
    MPI_Datatype strided, column;
#ifdef MPICH_VERSION
    if (count == 0) return; /* Its gather does not match no elements with one empty element. */
#endif
    MPI_Type_vector(count, 1, size, MPI_INT, &strided);
    MPI_Type_create_resized(strided, 0, sizeof(int), &column);
    MPI_Type_commit(&column);
    clear();
    fill_block(out, count, rank, 0);
    if (in_place) COLLECTIVE(Allgather, Iallgather, out, count, MPI_INT, in, 1, column, WORLD);
    else COLLECTIVE(Gather, Igather, out, count, MPI_INT, in, 1, column, root, WORLD);
    for (int at = 0; (in_place || rank == root) && at < count * size; at++)
        CHECK_EQ(in[at], element(at % size, 0, at / size));
    memset(out, 0, count * sizeof *out);
    COLLECTIVE(Scatter, Iscatter, in, 1, column, out, count, MPI_INT, root, WORLD);
    CHECK_BLOCK(out, count, rank, 0);
    if (rank == root) COLLECTIVE(Bcast, Ibcast, in, 1, column, root, WORLD);
    else COLLECTIVE(Bcast, Ibcast, out, count, MPI_INT, root, WORLD);
    if (rank != root) CHECK_BLOCK(out, count, 0, 0);
    MPI_Type_free(&column);
    MPI_Type_free(&strided);
}

TEST_MAIN(CASE(barrier_holds_everybody), CASE(broadcast), CASE(gather), CASE(gatherv), CASE(scatter), CASE(scatterv),
          CASE(allgather), CASE(allgatherv), CASE(alltoall), CASE(alltoallv), CASE(alltoallw),
          CASE(large_count_twins), CASE(columns))
