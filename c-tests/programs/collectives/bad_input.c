/* Bad arguments of collectives and constructors, which every rank finds by itself. */
#include "mpi_check.h"

static int data[64], other[64];

static void collectives(void) {
    int counts[size], starts[size];
    for (int peer = 0; peer < size; peer++) counts[peer] = -1, starts[peer] = 0;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Bcast(data, 1, MPI_INT, size, WORLD), MPI_ERR_ROOT);
    CHECK_CLASS(MPI_Bcast(data, 1, MPI_INT, MPI_ROOT, WORLD), MPI_ERR_ROOT);
    CHECK_CLASS(MPI_Bcast(data, -1, MPI_INT, 0, WORLD), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Bcast(MPI_IN_PLACE, 1, MPI_INT, 0, WORLD), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Allreduce(data, NULL, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Allreduce(data, data, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Allreduce(data, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Allreduce(data, other, 1, MPI_DOUBLE, MPI_BAND, WORLD), MPI_ERR_OP);
    CHECK_CLASS(MPI_Allreduce(data, other, 1, MPI_INT, MPI_REPLACE, WORLD), MPI_ERR_OP);
    CHECK_CLASS(MPI_Allreduce(data, other, 1, MPI_INT, MPI_OP_NULL, WORLD), MPI_ERR_OP);
    CHECK_CLASS(MPI_Allgather(data, 1, MPI_DATATYPE_NULL, other, 1, MPI_INT, WORLD), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Allgather(data, 2, MPI_INT, other, 1, MPI_INT, WORLD), MPI_ERR_TRUNCATE);
    CHECK_CLASS(MPI_Allgatherv(data, 0, MPI_INT, other, counts, starts, MPI_INT, WORLD), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Allgatherv(data, 0, MPI_INT, other, NULL, starts, MPI_INT, WORLD), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Neighbor_allgather(data, 1, MPI_INT, other, 1, MPI_INT, WORLD), MPI_ERR_TOPOLOGY);
}

/* The rank that gets too much says so, and nobody hangs. */
static void truncation(void) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    int outcome = class_of(MPI_Gather(data, rank == 1 ? 2 : 1, MPI_INT, other, 1, MPI_INT, 0, WORLD));
    CHECK_EQ(outcome, rank == 0 && size > 1 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);

    int ones[size], more[size], places[size], last = size - 1;
    for (int peer = 0; peer < size; peer++) ones[peer] = 1, more[peer] = 1 + (rank == 0 && peer == last), places[peer] = peer;
    if (size == 1) return;
    outcome = class_of(MPI_Gatherv(data, 1 + (rank == last), MPI_INT, other, ones, places, MPI_INT, 0, WORLD));
    CHECK_EQ(outcome, rank == 0 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    outcome = class_of(MPI_Scatterv(data, more, places, MPI_INT, other, 1, MPI_INT, 0, WORLD));
    CHECK_EQ(outcome, rank == last ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    outcome = class_of(MPI_Alltoallv(data, more, places, MPI_INT, other, ones, places, MPI_INT, WORLD));
    CHECK_EQ(outcome, rank == last ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
}

static void constructors(void) {
    MPI_Comm comm;
    MPI_Group world, group;
    int too_many = size + 1, no = 0, twice[] = {0, 0}, dims[] = {0, 4};
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_group(WORLD, &world);
    CHECK_CLASS(MPI_Group_incl(world, 1, &size, &group), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Group_excl(world, 2, twice, &group), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Group_size(MPI_GROUP_NULL, &no), MPI_ERR_GROUP);
    CHECK_CLASS(MPI_Comm_split(WORLD, -7, 0, &comm), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Comm_split_type(WORLD, 12345, 0, MPI_INFO_NULL, &comm), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Comm_dup(WORLD, NULL), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Comm_remote_size(WORLD, &no), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Intercomm_merge(WORLD, 0, &comm), MPI_ERR_COMM);
    if (size > 1) CHECK_CLASS(MPI_Comm_create(MPI_COMM_SELF, world, &comm), MPI_ERR_GROUP);
    CHECK_CLASS(MPI_Cart_create(WORLD, 1, &too_many, &no, 0, &comm), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Cart_create(WORLD, -1, &size, &no, 0, &comm), MPI_ERR_DIMS);
    CHECK_CLASS(MPI_Cartdim_get(WORLD, &no), MPI_ERR_TOPOLOGY);
    CHECK_CLASS(MPI_Dims_create(6, 2, dims), MPI_ERR_DIMS);
    MPI_Group_free(&world);
}

TEST_MAIN(CASE(collectives), CASE(truncation), CASE(constructors))
