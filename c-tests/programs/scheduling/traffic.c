/* Passes numbered messages of many sizes round a ring until the file "stop" exists.
 * A message that is lost, repeated, reordered or damaged ends the job. */
#include <unistd.h>

#include "mpi_check.h"

enum { WINDOW = 8, LONGEST = 100000 };

static void traffic(void) {
    unsigned char *out = allocate(WINDOW * LONGEST), *in = allocate(LONGEST);
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    uint64_t lengths = 1;
    unsigned serial = 0;
    for (int stop = 0; !stop; serial += WINDOW) {
        MPI_Request sends[WINDOW];
        int bytes[WINDOW];
        for (int at = 0; at < WINDOW; at++) {
            bytes[at] = (int)random_below(&lengths, random_below(&lengths, 16) ? 200 : LONGEST);
            fill_pattern(out + at * LONGEST, (size_t)bytes[at], serial + (unsigned)at);
            MPI_Isend(out + at * LONGEST, bytes[at], MPI_BYTE, next, at, WORLD, &sends[at]);
        }
        for (int at = 0; at < WINDOW; at++) {
            MPI_Status status;
            MPI_Recv(in, LONGEST, MPI_BYTE, previous, MPI_ANY_TAG, WORLD, &status);
            CHECK_EQ(status.MPI_TAG, at);
            CHECK_EQ(count_of(&status, MPI_BYTE), bytes[at]);
            CHECK_PATTERN(in, (size_t)bytes[at], serial + (unsigned)at);
        }
        MPI_Waitall(WINDOW, sends, MPI_STATUSES_IGNORE);
        int seen = rank == 0 && access("stop", F_OK) == 0;
        MPI_Allreduce(&seen, &stop, 1, MPI_INT, MPI_MAX, WORLD);
        if (rank == 0 && serial == 0) puts("started"), fflush(stdout);
    }
    free(out);
    free(in);
}

/* Rank 0 computes alone until the file "parallel" exists, while the others wait for it. */
static void serial_phase(void) {
    if (rank == 0)
        while (access("parallel", F_OK)) continue;
}

TEST_MAIN(CASE(serial_phase), CASE(traffic))
