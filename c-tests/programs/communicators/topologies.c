/* Cartesian grids and graphs, on seven ranks. */
#include "mpi_check.h"

#define CHECK_INTS(got, ...) CHECK(!memcmp(got, (int[]){__VA_ARGS__}, sizeof(int[]){__VA_ARGS__}))

static int kind_of(MPI_Comm comm) {
    int kind;
    MPI_Topo_test(comm, &kind);
    return kind;
}

static void balanced_dimensions(void) {
    static const int examples[][7] = {
        {6, 0, 0, 1, 3, 2, 1},  {7, 0, 0, 0, 7, 1, 1},  {6, 0, 3, 0, 2, 3, 1},    {1, 0, 0, 0, 1, 1, 1},
        {72, 0, 0, 1, 9, 8, 1}, {64, 0, 0, 0, 4, 4, 4}, {210, 0, 0, 0, 7, 6, 5},
    };
    for (int at = 0; at < LENGTH(examples); at++) {
        int dims[3];
        memcpy(dims, examples[at] + 1, sizeof dims);
        MPI_Dims_create(examples[at][0], 3, dims);
        if (memcmp(dims, examples[at] + 4, sizeof dims))
            FAIL("%d ranks gave %d x %d x %d", examples[at][0], dims[0], dims[1], dims[2]);
    }
}

static void check_subgrids(MPI_Comm grid, int row, int column) {
    MPI_Comm part;
    int length, periodic, place, axes;
    MPI_Cart_sub(grid, (int[]){0, 1}, &part);
    MPI_Cart_get(part, 1, &length, &periodic, &place);
    CHECK(length == 3 && periodic && place == column && rank_in(part) == column);
    MPI_Bcast(&row, 1, MPI_INT, 0, part);
    CHECK_EQ(row, rank / 3);
    MPI_Comm_free(&part);
    MPI_Cart_sub(grid, (int[]){0, 0}, &part);
    if (part == MPI_COMM_NULL) return;
    MPI_Cartdim_get(part, &axes);
    CHECK(axes == 0 && size_of(part) == 1);
    MPI_Comm_free(&part);
}

static void grid_of_two_by_three(void) {
    int shape[] = {2, 3}, wraps[] = {0, 1}, dims[2], periods[2], coords[2], found, from, to;
    int row = rank / 3, column = rank % 3;
    MPI_Comm made, grid;
    CHECK_EQ(size, 7);
    CHECK_EQ(kind_of(WORLD), MPI_UNDEFINED);
    MPI_Cart_map(WORLD, 2, shape, wraps, &found);
    CHECK_EQ(found == MPI_UNDEFINED, rank == 6);
    MPI_Cart_create(WORLD, 2, shape, wraps, 0, &made);
    CHECK_EQ(made == MPI_COMM_NULL, rank == 6);
    if (rank == 6) return;
    MPI_Comm_dup(made, &grid);
    MPI_Comm_free(&made);
    CHECK_EQ(kind_of(grid), MPI_CART);
    MPI_Cart_get(grid, 2, dims, periods, coords);
    CHECK_INTS(dims, 2, 3);
    CHECK_INTS(periods, 0, 1);
    CHECK_INTS(coords, row, column);
    MPI_Cart_coords(grid, 4, 2, coords);
    CHECK_INTS(coords, 1, 1);
    MPI_Cart_rank(grid, (int[]){1, -4}, &found);
    CHECK_EQ(found, 5);
    MPI_Cart_shift(grid, 0, 1, &from, &to);
    CHECK(from == (row ? column : MPI_PROC_NULL) && to == (row ? MPI_PROC_NULL : rank + 3));
    MPI_Cart_shift(grid, 1, -7, &from, &to);
    CHECK(from == row * 3 + (column + 1) % 3 && to == row * 3 + (column + 2) % 3);
    check_subgrids(grid, row, column);
    MPI_Comm_free(&grid);
}

static void graph_of_four(void) {
    int index[] = {2, 3, 4, 6}, edges[] = {1, 3, 0, 3, 0, 2}, got_index[4], got_edges[6], nodes, links;
    MPI_Comm graph;
    MPI_Graph_create(WORLD, 4, index, edges, 0, &graph);
    CHECK_EQ(graph == MPI_COMM_NULL, rank >= 4);
    if (rank >= 4) return;
    CHECK_EQ(kind_of(graph), MPI_GRAPH);
    MPI_Graphdims_get(graph, &nodes, &links);
    CHECK(nodes == 4 && links == 6);
    MPI_Graph_get(graph, 4, 6, got_index, got_edges);
    CHECK(!memcmp(index, got_index, sizeof index) && !memcmp(edges, got_edges, sizeof edges));
    MPI_Graph_neighbors_count(graph, 3, &links);
    CHECK_EQ(links, 2);
    MPI_Graph_neighbors(graph, 3, 2, got_edges);
    CHECK_INTS(got_edges, 0, 2);
    MPI_Comm_free(&graph);
}

/* A ring whose edge from rank N weighs N + 10. */
static void check_ring(MPI_Comm ring) {
    int in, out, weighted, source, target, in_weight, out_weight, previous = (rank + size - 1) % size;
    CHECK_EQ(kind_of(ring), MPI_DIST_GRAPH);
    MPI_Dist_graph_neighbors_count(ring, &in, &out, &weighted);
    CHECK(in == 1 && out == 1 && weighted);
    MPI_Dist_graph_neighbors(ring, 1, &source, &in_weight, 1, &target, &out_weight);
    CHECK(source == previous && in_weight == previous + 10 && target == (rank + 1) % size && out_weight == rank + 10);
    MPI_Comm_free(&ring);
}

static void distributed_graphs(void) {
    int previous = (rank + size - 1) % size, next = (rank + 1) % size, far = (rank + 3) % size, in, out, weighted;
    /* Through a variable, or GCC takes the constant for an array that is too short. */
    int *volatile unweighted = MPI_UNWEIGHTED;
    MPI_Comm comm;
    MPI_Dist_graph_create_adjacent(WORLD, 1, &previous, &(int){previous + 10}, 1, &next, &(int){rank + 10},
                                   MPI_INFO_NULL, 0, &comm);
    check_ring(comm);
    /* Each rank declares an edge between two others. */
    MPI_Dist_graph_create(WORLD, 1, &far, &(int){1}, &(int){(far + 1) % size}, &(int){far + 10}, MPI_INFO_NULL, 0,
                          &comm);
    check_ring(comm);
    MPI_Dist_graph_create(WORLD, 1, &rank, &(int){1}, &(int){0}, unweighted, MPI_INFO_NULL, 0, &comm);
    MPI_Dist_graph_neighbors_count(comm, &in, &out, &weighted);
    CHECK(in == (rank ? 0 : size) && out == 1 && !weighted);
    MPI_Comm_free(&comm);
}

TEST_MAIN(CASE(balanced_dimensions), CASE(grid_of_two_by_three), CASE(graph_of_four), CASE(distributed_graphs))
