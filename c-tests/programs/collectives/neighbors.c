/* Neighbourhood collectives on each kind of topology. */
#include "forms.h"

enum { MOST_DEGREE = 4 };

/* Block N comes from sources[N], which sent it as its block their_slots[N]. */
static void exchange(MPI_Comm comm, int degree, const int *sources, const int *their_slots) {
    int counts[MOST_DEGREE], places[MOST_DEGREE];
    MPI_Aint offsets[MOST_DEGREE];
    MPI_Datatype types[MOST_DEGREE];
    for (int slot = 0; slot < degree; slot++) {
        counts[slot] = count;
        places[slot] = slot * count;
        offsets[slot] = places[slot] * sizeof(int);
        types[slot] = MPI_INT;
        fill_block(out + places[slot], count, rank, slot);
    }
    for (int kind = 0; kind < 5; kind++) {
        clear();
        if (kind == 0)
            COLLECTIVE(Neighbor_allgather, Ineighbor_allgather, out, count, MPI_INT, in, count, MPI_INT, comm);
        if (kind == 1)
            COLLECTIVE(Neighbor_allgatherv, Ineighbor_allgatherv, out, count, MPI_INT, in, counts, places, MPI_INT,
                       comm);
        if (kind == 2)
            COLLECTIVE(Neighbor_alltoall, Ineighbor_alltoall, out, count, MPI_INT, in, count, MPI_INT, comm);
        if (kind == 3)
            COLLECTIVE(Neighbor_alltoallv, Ineighbor_alltoallv, out, counts, places, MPI_INT, in, counts, places,
                       MPI_INT, comm);
        if (kind == 4)
            COLLECTIVE(Neighbor_alltoallw, Ineighbor_alltoallw, out, counts, offsets, types, in, counts, offsets,
                       types, comm);
        for (int slot = 0; slot < degree; slot++) {
            if (sources[slot] == MPI_PROC_NULL) CHECK_EQ(in[places[slot]], UNTOUCHED);
            else CHECK_BLOCK(in + places[slot], count, sources[slot], kind < 2 ? 0 : their_slots[slot]);
        }
    }
    MPI_Comm_free(&comm);
}

/* In a periodic dimension of one or two ranks, both neighbours are the same process. */
VARIANTS(cartesian) {
    int dims[] = {0, 0}, periods[] = {in_place, 0}, sources[4];
    MPI_Comm grid;
    MPI_Dims_create(size, 2, dims);
    MPI_Cart_create(WORLD, 2, dims, periods, 0, &grid);
    for (int axis = 0; axis < 2; axis++) MPI_Cart_shift(grid, axis, 1, sources + 2 * axis, sources + 2 * axis + 1);
    exchange(grid, 4, sources, (int[]){1, 0, 3, 2});
}

/* Neighbours in pairs; an odd rank out has none. */
VARIANTS(graph) {
    int index[MOST_RANKS], edges[MOST_RANKS], total = 0, partner = rank ^ 1;
    MPI_Comm comm;
    for (int node = 0; node < size; node++) {
        if ((node ^ 1) < size) edges[total++] = node ^ 1;
        index[node] = total;
    }
    MPI_Graph_create(WORLD, size, index, edges, 0, &comm);
    exchange(comm, partner < size, &partner, (int[]){0});
}

/* A directed ring, and a loop at every rank. */
VARIANTS(distributed_graph) {
    int sources[] = {(rank + size - 1) % size, rank}, targets[] = {rank, (rank + 1) % size};
    int degree = size > 1 ? 2 : 1;
    MPI_Comm comm;
    MPI_Dist_graph_create_adjacent(WORLD, degree, sources, (int[]){1, 1}, degree, targets, (int[]){1, 1},
                                   MPI_INFO_NULL, 0, &comm);
    exchange(comm, degree, sources, (int[]){degree - 1, 0});
}

static void a_rank_without_neighbours_leaves_the_call_out(void) {
    int degree = rank > 0, next = rank + 1 < size ? rank + 1 : 1, previous = rank > 1 ? rank - 1 : size - 1, got = -1;
    MPI_Comm ring;
    MPI_Dist_graph_create_adjacent(WORLD, degree, &previous, &degree, degree, &next, &degree, MPI_INFO_NULL, 0, &ring);
    if (degree) MPI_Neighbor_alltoallv(&rank, &degree, (int[]){0}, MPI_INT, &got, &degree, (int[]){0}, MPI_INT, ring);
    CHECK_EQ(got, degree ? previous : -1);
    MPI_Comm_free(&ring);
}

TEST_MAIN(CASE(cartesian), CASE(graph), CASE(distributed_graph), CASE(a_rank_without_neighbours_leaves_the_call_out))
