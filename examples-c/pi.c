/* Integrates 4 / (1 + x^2) over [0, 1]. The sum has the same bits on every run.
 *
 *     mpicc -O2 pi.c -o pi && pmrun -n 4 ./pi
 */
#include <mpi.h>
#include <stdio.h>

enum { INTERVALS = 10000000 };

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    double share = 0, pi;
    for (int interval = rank; interval < INTERVALS; interval += size) {
        double x = (interval + 0.5) / INTERVALS;
        share += 4 / (1 + x * x) / INTERVALS;
    }
    MPI_Reduce(&share, &pi, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);

    if (rank == 0) printf("pi is about %.10f\n", pi);
    MPI_Finalize();
    return 0;
}
