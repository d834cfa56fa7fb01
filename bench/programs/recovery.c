/* Seconds from a rank's SIGKILL until the last survivor has a shrunken communicator. One host. */
#include <mpi.h>
#include <mpi-ext.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

int main(int argc, char **argv) {
    int rank, size, members;
    MPI_Comm survivors;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Barrier(MPI_COMM_WORLD);
    double death = now() + 0.3, took, longest;
    MPI_Bcast(&death, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    if (rank == size - 1) {
        struct timespec moment = {(time_t)death, (long)((death - (time_t)death) * 1e9)};
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &moment, NULL);
        raise(SIGKILL);
    }
    if (MPI_Barrier(MPI_COMM_WORLD) == MPI_SUCCESS) return 1;
    MPIX_Comm_revoke(MPI_COMM_WORLD);
    MPIX_Comm_shrink(MPI_COMM_WORLD, &survivors);
    took = now() - death;
    MPI_Comm_size(survivors, &members);
    if (members != size - 1 || MPI_Reduce(&took, &longest, 1, MPI_DOUBLE, MPI_MAX, 0, survivors)) return 1;
    if (rank == 0) printf("%.9g\n", longest);
    return MPI_Finalize();
}
