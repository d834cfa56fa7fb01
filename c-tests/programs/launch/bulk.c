/* Passes 40 MiB round a ring. The first sender is away, so its receiver tries to fetch the message itself. */
#include "check.h"
#include <mpi.h>

int main(int argc, char **argv) {
    enum { BYTES = 40 << 20 };
    int rank, size;
    MPI_Request request;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    char *out = allocate(BYTES), *in = allocate(BYTES);
    memset(out, rank + 1, BYTES);
    MPI_Isend(out, BYTES, MPI_CHAR, (rank + 1) % size, 0, MPI_COMM_WORLD, &request);
    if (rank == 0) sleep_ms(100);
    MPI_Recv(in, BYTES, MPI_CHAR, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(in[0] == (rank + size - 1) % size + 1 && !memcmp(in, in + 1, BYTES - 1));
    if (rank == 0) printf("%d ranks exchanged\n", size);
    MPI_Finalize();
}
