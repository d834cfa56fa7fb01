/* Work for the profiler: calls that cost little, a known imbalance, and random loop nests. */
#include "timing.h"

enum { MOST_CALLS = 4096, KINDS = 4 };

static void message_to_self(long serial) {
    long echo;
    MPI_Request request;
    MPI_Irecv(&echo, 1, MPI_LONG, rank, 0, WORLD, &request);
    MPI_Send(&serial, 1, MPI_LONG, rank, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(echo == serial);
}

/* Seconds per call. */
static double call(void) {
    return seconds_per(message_to_self) / 3;
}

/* Rank r computes r + 1 ms a step. Returns the load balance that this builds in. */
static double imbalance(void) {
    for (size_t step = 0; step < amount; step++) {
        for (double end = MPI_Wtime() + (rank + 1) * 1e-3; MPI_Wtime() < end;) continue;
        MPI_Barrier(WORLD);
    }
    return (size + 1) / 2.0 / size;
}

static unsigned char body[MOST_CALLS];
static int length;

/* Appends one to four calls or loops. */
static void generate(int depth) {
    for (int items = 1 + rand() % 4; items > 0 && length < MOST_CALLS; items--) {
        if (depth == 0 || rand() % 2) {
            body[length++] = (unsigned char)(rand() % KINDS);
            continue;
        }
        int start = length;
        generate(depth - 1);
        int calls = length - start;
        for (int trips = 1 + rand() % 8; trips > 0 && length + calls <= MOST_CALLS; trips--) {
            memcpy(body + length, body + start, (size_t)calls);
            length += calls;
        }
    }
}

/* Three iterations of the nest whose seed is `amount`. Returns its shortest period. */
static double nest(void) {
    int value = 0, sum, period = 1;
    srand((unsigned)amount + 1);
    generate(3);
    for (int at = 0; at < 3 * length; at++) {
        switch (body[at % length]) {
        case 0: MPI_Barrier(WORLD); break;
        case 1: MPI_Bcast(&value, 1, MPI_INT, 0, WORLD); break;
        case 2: MPI_Allreduce(&value, &sum, 1, MPI_INT, MPI_SUM, WORLD); break;
        default: MPI_Sendrecv_replace(&value, 1, MPI_INT, rank, 0, rank, 0, WORLD, MPI_STATUS_IGNORE);
        }
    }
    while (length % period || memcmp(body, body + period, (size_t)(length - period))) period++;
    return period;
}

BENCH_MAIN(CASE(call), CASE(imbalance), CASE(nest))
