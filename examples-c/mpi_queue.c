/* The MPI twin of sms_queue.c. Synchronous sends are what bounds this queue. */
#include <mpi.h>

#include "twins.h"

int main(int argc, char **argv) {
    int items = argument(argc, argv, 1, 1000), rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size < 2) {
        fprintf(stderr, "the queue needs at least two ranks\n");
        MPI_Abort(MPI_COMM_WORLD, 2);
    }

    if (rank == 0) {
        long long sum = 0;
        for (int i = 0, item; i < items; i++) {
            MPI_Recv(&item, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            sum += item;
        }
        printf("%d items add up to %lld\n", items, sum);
    } else {
        for (int item = rank; item <= items; item += size - 1) MPI_Ssend(&item, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    }
    MPI_Finalize();
    return 0;
}
