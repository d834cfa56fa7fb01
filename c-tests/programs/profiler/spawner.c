/* Spawns two of itself, and prints the process id of the first. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int pid = getpid(), rank;
    MPI_Comm other;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_get_parent(&other);
    if (other == MPI_COMM_NULL) {
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
        MPI_Recv(&pid, 1, MPI_INT, 0, 0, other, MPI_STATUS_IGNORE);
        printf("%d\n", pid);
    } else if (rank == 0) {
        MPI_Send(&pid, 1, MPI_INT, 0, 0, other);
    }
    MPI_Comm_disconnect(&other);
    return MPI_Finalize();
}
