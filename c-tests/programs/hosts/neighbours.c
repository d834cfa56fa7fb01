/* Each rank prints its program's number and how many ranks share its memory, after a checked sum. */
#include <mpi.h>
#include <stdio.h>

#include "check.h"

int main(void) {
    int rank, size, sum, near, found, *program;
    MPI_Comm host;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQ(sum, size * (size - 1) / 2);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &near);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &program, &found);
    printf("%d: program %d, shared %d\n", rank, found ? *program : 0, near);
    MPI_Comm_free(&host);
    return MPI_Finalize();
}
