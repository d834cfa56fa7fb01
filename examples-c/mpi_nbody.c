/* The MPI twin of sms_nbody.c. */
#include <mpi.h>

#include "nbody.h"

int main(int argc, char **argv) {
    int bodies = argument(argc, argv, 1, 1000), steps = argument(argc, argv, 2, 100), rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    vector *places[2], *speeds = calloc(bodies, sizeof *speeds);
    for (int i = 0; i < 2; i++) places[i] = calloc(bodies, sizeof(vector));
    int first = share(bodies, rank, size), end = share(bodies, rank + 1, size), *table = shares(bodies, 3, size);
    MPI_Barrier(MPI_COMM_WORLD);
    double start = seconds();

    if (rank == 0) place_bodies(places[0], bodies);
    MPI_Bcast(places[0], 3 * bodies, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    for (int step = 0; step < steps; step++) {
        vector *next = places[1 - step % 2];
        move_bodies(places[step % 2], next, speeds, bodies, first, end);
        MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DOUBLE, next, table, table + size, MPI_DOUBLE, MPI_COMM_WORLD);
    }

    if (rank == 0) {
        print_bodies(places[steps % 2], bodies, steps);
        report_time(start);
    }
    MPI_Finalize();
    return 0;
}
