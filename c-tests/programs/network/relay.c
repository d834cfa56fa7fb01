/* Passes checked messages of many lengths around the ring of ranks, until the file "stop" exists.
 * Rank 0 says how many ranks share its memory, and reports each file named "mark" that it finds. */
#include "mpi_check.h"
#include <unistd.h>

enum { MOST = 300000 };
static char out[MOST], in[MOST];

int main(int argc, char **argv) {
    uint64_t random = 1;
    MPI_Comm near;
    MPI_Init(&argc, &argv);
    rank = rank_in(WORLD), size = size_of(WORLD);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &near);
    if (rank == 0) printf("%d near\n", size_of(near));
    for (int round = 0, stop = 0, marks = 0; !stop; round++) {
        int bytes = (int)(random_below(&random, MOST) >> random_below(&random, 16));
        int previous = (rank + size - 1) % size;
        fill_pattern(out, bytes, round + rank);
        MPI_Sendrecv(out, bytes, MPI_BYTE, (rank + 1) % size, 0, in, bytes, MPI_BYTE, previous, 0, WORLD,
                     MPI_STATUS_IGNORE);
        CHECK_PATTERN(in, bytes, round + previous);
        if (rank == 0 && round % 100 == 99) {
            if (!unlink("mark")) printf("mark %d\n", ++marks);
            stop = !access("stop", F_OK);
        }
        MPI_Bcast(&stop, 1, MPI_INT, 0, WORLD);
    }
    MPI_Finalize();
    return 0;
}
