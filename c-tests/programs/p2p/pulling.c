/* Long messages whose sender is away, so that the receiver pulls them from its memory. */
#include "mpi_check.h"
#include <unistd.h>

static void compute_for(double seconds) {
    for (double until = MPI_Wtime() + seconds; MPI_Wtime() < until;) continue;
}

/* The sender comes back at any moment of the pull, streams the message too, and reuses its buffer. */
static void a_sender_that_returns_and_scribbles(void) {
    enum { LONGEST = 400 << 10, LENGTHS = 8 };
    uint64_t lengths = 1, delays = 2;
    char *buffer = allocate(LONGEST), *patterns = allocate(LONGEST + LENGTHS);
    fill_pattern(patterns, LONGEST + LENGTHS, 0);
    for (int round = 0; round < 600; round++) {
        int len = 17000 + (int)random_below(&lengths, LONGEST - 17000);
        const char *message = patterns + round % LENGTHS;
        if (rank == 0) {
            MPI_Request request;
            memcpy(buffer, message, (size_t)len);
            MPI_Isend(buffer, len, MPI_BYTE, 1, round, WORLD, &request);
            compute_for(random_below(&delays, 500) * 1e-6);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            memset(buffer, 0xff, (size_t)len);
        } else if (rank == 1) {
            MPI_Recv(buffer, len, MPI_BYTE, 0, round, WORLD, MPI_STATUS_IGNORE);
            CHECK(!memcmp(buffer, message, (size_t)len));
        }
    }
    free(buffer), free(patterns);
}

/* The sender stays out of MPI until the receiver has the message. */
static void stay_away(int stride) {
    enum { LEN = 3 << 20 };
    char *buffer = allocate(LEN), *spread = allocate(2 * LEN);
    MPI_Datatype words;
    MPI_Type_vector(LEN / 8, 8, stride, MPI_BYTE, &words);
    MPI_Type_commit(&words);
    if (rank == 0) {
        MPI_Request request;
        fill_pattern(buffer, LEN, 7);
        for (int word = 0; word < LEN / 8; word++) memcpy(spread + word * stride, buffer + word * 8, 8);
        MPI_Isend(spread, 1, words, 1, 0, WORLD, &request);
        while (unlink("received")) sleep_ms(1);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (rank == 1) {
        MPI_Recv(buffer, LEN, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK_PATTERN(buffer, LEN, 7);
        CHECK(!fclose(fopen("received", "w")));
    }
    MPI_Type_free(&words);
    free(buffer), free(spread);
}

static void a_sender_that_stays_away(void) { stay_away(8), stay_away(16); }

TEST_MAIN(CASE(a_sender_that_returns_and_scribbles), CASE(a_sender_that_stays_away))
