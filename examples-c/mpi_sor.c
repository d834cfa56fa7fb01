/* The MPI twin of sms_sor.c. It needs at least a row for each rank. */
#include <mpi.h>

#include "sor.h"

static void exchange_edges(double *grid, int side, int first, int end, int rank, int size) {
    MPI_Request requests[4];
    MPI_Status statuses[4];
    int count = 0;
    if (rank > 0) {
        double *edge = grid + (size_t)first * side;
        MPI_Irecv(edge - side, side, MPI_DOUBLE, rank - 1, 0, MPI_COMM_WORLD, &requests[count++]);
        MPI_Isend(edge, side, MPI_DOUBLE, rank - 1, 0, MPI_COMM_WORLD, &requests[count++]);
    }
    if (rank < size - 1) {
        double *edge = grid + (size_t)(end - 1) * side;
        MPI_Irecv(edge + side, side, MPI_DOUBLE, rank + 1, 0, MPI_COMM_WORLD, &requests[count++]);
        MPI_Isend(edge, side, MPI_DOUBLE, rank + 1, 0, MPI_COMM_WORLD, &requests[count++]);
    }
    MPI_Waitall(count, requests, statuses);
}

int main(int argc, char **argv) {
    int side = argument(argc, argv, 1, 1024), sweeps = argument(argc, argv, 2, 200), rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (side < size) {
        fprintf(stderr, "%d rows are too few for %d ranks\n", side, size);
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    double *grid = calloc((size_t)side * side, sizeof *grid);
    int first = share(side, rank, size), end = share(side, rank + 1, size), *table = shares(side, side, size);
    MPI_Barrier(MPI_COMM_WORLD);
    double start = seconds();

    start_rows(grid, side, first, end);
    for (int half = 0; half < 2 * sweeps; half++) {
        exchange_edges(grid, side, first, end, rank, size);
        relax_rows(grid, side, first, end, half % 2);
    }
    MPI_Gatherv(rank == 0 ? MPI_IN_PLACE : grid + table[size + rank], table[rank], MPI_DOUBLE, grid, table,
                table + size, MPI_DOUBLE, 0, MPI_COMM_WORLD);

    if (rank == 0) {
        print_grid(grid, side, sweeps);
        report_time(start);
    }
    MPI_Finalize();
    return 0;
}
