/* PM and MPI in one program: the same ranks, apart from each other, and either may end first. */
#include "check.h"
#include <mpi.h>
#include <pm.h>

int main(int argc, char **argv) {
    int rank, size, from_mpi = -1, source;
    pm_channel *channel;
    void *buffer;
    CHECK_EQ(pm_init(), PM_SUCCESS);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK(rank == pm_rank() && size == pm_size());
    if (argc > 1 && rank == 1) pm_abort(atoi(argv[1]));
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    CHECK_EQ(pm_open_channel(0, &channel), PM_SUCCESS);
    CHECK_EQ(pm_get_send_buf(channel, next, sizeof rank, &buffer), PM_SUCCESS);
    *(int *)buffer = 100 + rank;
    CHECK_EQ(pm_send(channel), PM_SUCCESS);
    MPI_Sendrecv(&rank, 1, MPI_INT, next, 0, &from_mpi, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    CHECK_EQ(from_mpi, previous);
    MPI_Finalize();
    CHECK_EQ(pm_wait(channel), PM_SUCCESS);
    CHECK_EQ(pm_receive(channel, &buffer, NULL, &source), PM_SUCCESS);
    CHECK(source == previous && *(int *)buffer == 100 + previous);
    CHECK_EQ(pm_finalize(), PM_SUCCESS);
    return 0;
}
