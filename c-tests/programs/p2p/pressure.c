/* Legal programs that strain flow control and matching. Ranks 1 and up send to rank 0. */
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "ring.h"

static long peak_kib(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

/* Each sender offers 256 MiB while the receiver is inside MPI, looking for something else. */
static void flood(int bytes) {
    int count = (256 << 20) / (bytes < 256 ? 256 : bytes), found;
    int *message = allocate(bytes);
    long before = peak_kib();
    for (int serial = 0; rank != 0 && serial < count; serial++) {
        *message = serial;
        MPI_Send(message, bytes, MPI_BYTE, 0, 0, WORLD);
    }
    for (double until = MPI_Wtime() + 0.5; rank == 0 && MPI_Wtime() < until;)
        MPI_Iprobe(MPI_ANY_SOURCE, 1, WORLD, &found, MPI_STATUS_IGNORE);
    for (int source = 1; rank == 0 && source < size; source++)
        for (int serial = 0; serial < count; serial++) {
            MPI_Recv(message, bytes, MPI_BYTE, source, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK_EQ(*message, serial);
        }
    if (peak_kib() - before > 64 << 10) FAIL("%d-byte messages took %ld KiB", bytes, peak_kib() - before);
    free(message);
    MPI_Barrier(WORLD);
}

/* First in the list, since the peak of memory never falls. */
static void floods_are_held_back(void) {
    flood(8);
    flood(1000);
    flood(60000);
}

static void pending_sends_stay_with_their_sender(void) {
    enum { COUNT = 50000, BYTES = 4000 };
    static char message[BYTES];
    static MPI_Request sends[COUNT];
    long before = peak_kib();
    if (rank == 1) {
        for (int at = 0; at < COUNT; at++) MPI_Isend(message, BYTES, MPI_BYTE, 0, 1, WORLD, sends + at);
        MPI_Send(NULL, 0, MPI_BYTE, 0, 2, WORLD);
        MPI_Waitall(COUNT, sends, MPI_STATUSES_IGNORE);
    } else if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 2, WORLD, MPI_STATUS_IGNORE);
        for (int at = 0; at < COUNT; at++) MPI_Recv(message, BYTES, MPI_BYTE, 1, 1, WORLD, MPI_STATUS_IGNORE);
    }
    CHECK(peak_kib() - before < 64 << 10);
}

enum { MILLION = 1000000, MANY = 100000 };
static MPI_Request requests[MILLION];
static int values[MILLION];

static int receive_int(int source, int tag) {
    int value;
    MPI_Recv(&value, 1, MPI_INT, source, tag, WORLD, MPI_STATUS_IGNORE);
    return value;
}

static void the_last_of_a_million_is_received_first(void) {
    if (rank == 1) {
        for (int at = 0; at < MILLION; at++) {
            values[at] = at;
            MPI_Isend(values + at, 1, MPI_INT, 0, 1, WORLD, requests + at);
        }
        MPI_Send(&size, 1, MPI_INT, 0, 2, WORLD);
        MPI_Waitall(MILLION, requests, MPI_STATUSES_IGNORE);
    } else if (rank == 0) {
        CHECK_EQ(receive_int(1, 2), size);
        for (int at = 0; at < MILLION; at++) CHECK_EQ(receive_int(1, 1), at);
    }
}

static void unexpected_messages_in_reverse(void) {
    for (int tag = 0; rank == 1 && tag < MANY; tag++) {
        values[tag] = tag;
        MPI_Isend(values + tag, 1, MPI_INT, 0, tag, WORLD, requests + tag);
    }
    if (rank == 1) MPI_Waitall(MANY, requests, MPI_STATUSES_IGNORE);
    for (int tag = MANY - 1; rank == 0 && tag >= 0; tag--)
        CHECK_EQ(receive_int(tag % 2 ? 1 : MPI_ANY_SOURCE, tag), tag);
}

static void posted_receives_in_reverse(void) {
    for (int tag = 0; rank == 0 && tag < MANY; tag++)
        MPI_Irecv(values + tag, 1, MPI_INT, tag % 2 ? 1 : MPI_ANY_SOURCE, tag, WORLD, requests + tag);
    MPI_Barrier(WORLD);
    for (int tag = MANY - 1; rank == 1 && tag >= 0; tag--) MPI_Send(&(int){-tag}, 1, MPI_INT, 0, tag, WORLD);
    if (rank == 0) MPI_Waitall(MANY, requests, MPI_STATUSES_IGNORE);
    for (int tag = 0; rank == 0 && tag < MANY; tag++) CHECK_EQ(values[tag], -tag);
}

/* Not promised by the standard, but programs lean on it: small sends return before their receive. */
static void small_sends_cross(void) {
    for (int at = 0; at < 2000; at++) MPI_Send(&at, 1, MPI_INT, NEXT, 0, WORLD);
    for (int at = 0; at < 2000; at++) CHECK_EQ(receive_int(PREVIOUS, 0), at);
}

/* A rank that only waits in a collective still moves its own messages. */
static void sends_progress_inside_a_barrier(void) {
    enum { COUNT = 20000 };
    for (int at = 0; rank == 1 && at < COUNT; at++)
        MPI_Isend(values, at % 100 ? 1 : 50000, MPI_INT, 0, 0, WORLD, requests + at);
    for (int at = 0; rank == 0 && at < COUNT; at++) MPI_Recv(values, 50000, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    if (rank == 1) MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE);
}

/* Rank 0 stops rank 2 at arbitrary points of a stream, and must go on hearing rank 1. */
static void a_stopped_sender_blocks_nobody(void) {
    enum { STOPS = 50, STREAM = 4000 };
    int pid = getpid();
    if (size < 3) return;
    MPI_Bcast(&pid, 1, MPI_INT, 2, WORLD);
    for (int at = 0; rank == 2 && at < STOPS * STREAM; at++) MPI_Send(&at, 1, MPI_INT, 0, 0, WORLD);
    for (int round = 0; rank < 2 && round < STOPS; round++) {
        for (int at = 0; rank == 0 && at < STREAM; at++) CHECK_EQ(receive_int(2, 0), round * STREAM + at);
        if (rank == 0) CHECK_EQ(kill(pid, SIGSTOP), 0);
        for (int at = 0; at < 20; at++)
            MPI_Sendrecv_replace(values, 1000, MPI_INT, !rank, 1, !rank, 1, WORLD, MPI_STATUS_IGNORE);
        if (rank == 0) CHECK_EQ(kill(pid, SIGCONT), 0);
    }
}

TEST_MAIN(CASE(floods_are_held_back), CASE(pending_sends_stay_with_their_sender),
          CASE(the_last_of_a_million_is_received_first), CASE(unexpected_messages_in_reverse),
          CASE(posted_receives_in_reverse), CASE(small_sends_cross), CASE(sends_progress_inside_a_barrier),
          CASE(a_stopped_sender_blocks_nobody))
