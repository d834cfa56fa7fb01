/* The MPI twin of sms_max.c. */
#include <mpi.h>

#include "max.h"

int main(int argc, char **argv) {
    int count = argument(argc, argv, 1, 1024), rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int *numbers = malloc(count * sizeof *numbers), *table = shares(count, 1, size);
    if (rank == 0) make_numbers(numbers, count);
    MPI_Scatterv(numbers, table, table + size, MPI_INT, rank == 0 ? MPI_IN_PLACE : numbers, table[rank],
                 MPI_INT, 0, MPI_COMM_WORLD);

    int own = 0, max;
    for (int i = 0; i < table[rank]; i++)
        if (own < numbers[i]) own = numbers[i];
    MPI_Reduce(&own, &max, 1, MPI_INT, MPI_MAX, 0, MPI_COMM_WORLD);

    if (rank == 0) printf("the largest of %d numbers is %d\n", count, max);
    MPI_Finalize();
    return 0;
}
