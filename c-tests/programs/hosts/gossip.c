/* In each round every rank sends every other a numbered message of some length, and checks what it gets,
 * until the file named by the first argument exists. The second argument is a pause between rounds, in
 * milliseconds. Rank 0 says "running", and last how many seconds the longest round took. Every 50th
 * round the last rank prints a count. */
#include <mpi.h>
#include <unistd.h>

#include "check.h"

enum { LONGEST = 100000, ROUNDS_PER_LINE = 50 };

static int length_in(unsigned round) {
    return round % 16 ? (int)(round * 37 % 3000) : (int)(round * 7919 % LONGEST);
}

int main(int argc, char **argv) {
    static unsigned char out[LONGEST], in[LONGEST];
    int rank, size, stop = 0;
    MPI_Init(&argc, &argv);
    CHECK(argc > 1);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    double longest = 0;
    for (unsigned round = 0; !stop; round++) {
        double began = MPI_Wtime();
        int length = length_in(round), got, tag = (int)(round % 1000);
        fill_pattern(out, (size_t)length, round + (unsigned)rank);
        for (int step = 1; step < size; step++) {
            int to = (rank + step) % size, from = (rank + size - step) % size;
            MPI_Status status;
            MPI_Sendrecv(out, length, MPI_BYTE, to, tag, in, LONGEST, MPI_BYTE, from, MPI_ANY_TAG,
                         MPI_COMM_WORLD, &status);
            MPI_Get_count(&status, MPI_BYTE, &got);
            CHECK_EQ(status.MPI_TAG, tag);
            CHECK_EQ(got, length);
            CHECK_PATTERN(in, (size_t)length, round + (unsigned)from);
        }
        stop = rank == 0 && access(argv[1], F_OK) == 0;
        MPI_Bcast(&stop, 1, MPI_INT, 0, MPI_COMM_WORLD);
        double took = MPI_Wtime() - began;
        if (round > 0 && took > longest) longest = took;
        if (rank == 0 && round == 0) puts("running");
        if (rank == size - 1 && round % ROUNDS_PER_LINE == 0) printf("count %u\n", round / ROUNDS_PER_LINE);
        fflush(stdout);
        if (argc > 2) sleep_ms(atol(argv[2]));
    }
    if (rank == 0) printf("longest %f\n", longest);
    MPI_Finalize();
    return 0;
}
