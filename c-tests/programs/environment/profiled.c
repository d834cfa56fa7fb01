/* A profiling layer sees exactly the calls that the program makes, and none made inside MPI. */
#include "mpi_check.h"

static int sends, barriers, reductions;

int MPI_Send(const void *buffer, int count, MPI_Datatype datatype, int to, int tag, MPI_Comm comm) {
    sends++;
    return PMPI_Send(buffer, count, datatype, to, tag, comm);
}

int MPI_Barrier(MPI_Comm comm) {
    barriers++;
    return PMPI_Barrier(comm);
}

int MPI_Allreduce(const void *terms, void *result, int count, MPI_Datatype datatype, MPI_Op op, MPI_Comm comm) {
    reductions++;
    return PMPI_Allreduce(terms, result, count, datatype, op, comm);
}

static void wrappers_see_only_the_program(void) {
    MPI_Comm comm;
    MPI_Request receive;
    int got, sum;
    CHECK_EQ(MPI_Pcontrol(1), MPI_SUCCESS);
    MPI_Comm_split(WORLD, 0, rank, &comm);
    MPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, &receive);
    MPI_Send(&size, 1, MPI_INT, (rank + 1) % size, 0, comm);
    PMPI_Wait(&receive, MPI_STATUS_IGNORE);
    MPI_Allreduce(&got, &sum, 1, MPI_INT, MPI_SUM, comm);
    PMPI_Barrier(comm);
    MPI_Comm_free(&comm);
    CHECK_EQ(sum, size * size);
    CHECK(sends == 1 && barriers == 0 && reductions == 1);
}

TEST_MAIN(CASE(wrappers_see_only_the_program))
