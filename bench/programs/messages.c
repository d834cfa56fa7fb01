/* Point-to-point and collective times, in seconds. */
#include "timing.h"

enum { WINDOW = 64 };
static char *outgoing, *incoming;

static void reserve(size_t messages) {
    outgoing = allocate(messages * amount);
    incoming = allocate(messages * amount);
}

static void hit(long serial) {
    mark(outgoing, serial);
    MPI_Send(outgoing, (int)amount, MPI_BYTE, !rank, 0, WORLD);
}

static void await(long serial) {
    MPI_Recv(incoming, (int)amount, MPI_BYTE, !rank, 0, WORLD, MPI_STATUS_IGNORE);
    check_mark(incoming, serial);
}

static void ping_pong(long serial) {
    if (rank == 0) hit(serial), await(serial);
    if (rank == 1) await(serial), hit(serial);
}

/* One way. */
static double latency(void) {
    reserve(WINDOW);
    return seconds_per(ping_pong) / 2;
}

static void one_window(long serial) {
    MPI_Request requests[WINDOW];
    MPI_Status statuses[WINDOW];
    if (rank == 0) {
        for (int at = 0; at < WINDOW; at++) {
            char *message = outgoing + at * amount;
            mark(message, serial + at);
            MPI_Isend(message, (int)amount, MPI_BYTE, 1, 0, WORLD, requests + at);
        }
        MPI_Waitall(WINDOW, requests, statuses);
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 1, WORLD, MPI_STATUS_IGNORE);
    } else if (rank == 1) {
        for (int at = 0; at < WINDOW; at++)
            MPI_Irecv(incoming + at * amount, (int)amount, MPI_BYTE, 0, 0, WORLD, requests + at);
        MPI_Waitall(WINDOW, requests, statuses);
        for (int at = 0; at < WINDOW; at++) check_mark(incoming + at * amount, serial + at);
        MPI_Send(NULL, 0, MPI_BYTE, 0, 1, WORLD);
    }
}

/* One message of an acknowledged window. */
static double stream(void) {
    reserve(WINDOW);
    return seconds_per(one_window) / WINDOW;
}

static void one_barrier(long serial) {
    (void)serial;
    MPI_Barrier(WORLD);
}

static double barrier(void) { return seconds_per(one_barrier); }

static void one_sum(long serial) {
    double *terms = (double *)outgoing, *sums = (double *)incoming;
    double expected = (double)(size * serial + size * (size - 1) / 2);
    int count = (int)(amount / sizeof *terms);
    for (int line = 0; line < count; line += 8) terms[line] = (double)(serial + rank);
    MPI_Allreduce(terms, sums, count, MPI_DOUBLE, MPI_SUM, WORLD);
    for (int line = 0; line < count; line += 8) CHECK(sums[line] == expected);
}

static void one_broadcast(long serial) {
    long word = rank == serial % size ? serial : -1;
    MPI_Bcast(&word, 1, MPI_LONG, (int)(serial % size), WORLD);
    CHECK(word == serial);
}

static double broadcast(void) { return seconds_per(one_broadcast); }

static double allreduce(void) {
    reserve(WINDOW);
    return seconds_per(one_sum);
}

static void one_exchange(long serial) {
    for (int to = 0; to < size; to++) mark(outgoing + to * amount, serial + rank * size + to);
    MPI_Alltoall(outgoing, (int)amount, MPI_BYTE, incoming, (int)amount, MPI_BYTE, WORLD);
    for (int from = 0; from < size; from++) check_mark(incoming + from * amount, serial + from * size + rank);
}

static double alltoall(void) {
    reserve(size > WINDOW ? size : WINDOW);
    return seconds_per(one_exchange);
}

/* `amount` messages with as many tags, matched in the reverse of the order in
 * which their counterparts were queued. */
static double reverse_matching(int receives_first) {
    int count = (int)amount, *values = allocate(amount * sizeof *values);
    MPI_Request *requests = allocate(amount * sizeof *requests);
    int queues = rank == receives_first;
    for (int tag = 0; tag < count; tag++) values[tag] = rank == 0 ? tag : -1;
    MPI_Barrier(WORLD);
    double start = MPI_Wtime();
    for (int tag = 0; queues && tag < count; tag++) {
        if (rank == 0) MPI_Isend(values + tag, 1, MPI_INT, 1, tag, WORLD, requests + tag);
        else MPI_Irecv(values + tag, 1, MPI_INT, 0, tag, WORLD, requests + tag);
    }
    MPI_Sendrecv(NULL, 0, MPI_INT, !rank, count, NULL, 0, MPI_INT, !rank, count, WORLD, MPI_STATUS_IGNORE);
    for (int tag = count - 1; !queues && tag >= 0; tag--) {
        if (rank == 0) MPI_Send(values + tag, 1, MPI_INT, 1, tag, WORLD);
        else MPI_Recv(values + tag, 1, MPI_INT, 0, tag, WORLD, MPI_STATUS_IGNORE);
    }
    if (queues) MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    MPI_Barrier(WORLD);
    double elapsed = MPI_Wtime() - start;
    for (int tag = 0; tag < count; tag++) CHECK_EQ(values[tag], tag);
    return elapsed;
}

static double posted(void) { return reverse_matching(1); }
static double unexpected(void) { return reverse_matching(0); }

BENCH_MAIN(CASE(latency), CASE(stream), CASE(barrier), CASE(broadcast), CASE(allreduce), CASE(alltoall),
           CASE(posted), CASE(unexpected))
