/* What script.py calls. */
#include <mpi.h>

int start(void) {
    int rank, level;
    MPI_Init_thread(0, 0, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

int receive(void) { return !MPI_Recv(0, 0, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); }
