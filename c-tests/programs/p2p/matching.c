/* Which receive gets which message: order, wildcards, contexts and probes. */
#include "ring.h"

static char out[LONGEST], in[LONGEST];

static int receive_int(int source, int tag, MPI_Comm comm) {
    int value;
    MPI_Recv(&value, 1, MPI_INT, source, tag, comm, MPI_STATUS_IGNORE);
    return value;
}

static void short_messages_do_not_overtake_long_ones(void) {
    MPI_Request sends[12];
    fill_pattern(out, LONGEST, 1);
    for (int at = 0; at < 12; at++) MPI_Isend(out, sample_length(5 - at % 6), MPI_BYTE, NEXT, at, WORLD, sends + at);
    for (int at = 0; at < 12; at++) {
        MPI_Status status;
        MPI_Recv(in, LONGEST, MPI_BYTE, at % 2 ? PREVIOUS : MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        check_envelope(&status, PREVIOUS, at, sample_length(5 - at % 6));
        CHECK_PATTERN(in, sample_length(5 - at % 6), 1);
    }
    MPI_Waitall(12, sends, MPI_STATUSES_IGNORE);
}

/* Each receive fits every message, so they must fill in the order of posting. */
static void the_oldest_posted_receive_wins(void) {
    enum { COUNT = 200 };
    MPI_Request receives[COUNT];
    int values[COUNT];
    uint64_t random = 1;
    for (int at = 0; at < COUNT; at++) {
        int source = random_below(&random, 2) ? PREVIOUS : MPI_ANY_SOURCE;
        int tag = random_below(&random, 2) ? 4 : MPI_ANY_TAG;
        MPI_Irecv(values + at, 1, MPI_INT, source, tag, WORLD, receives + at);
    }
    MPI_Barrier(WORLD);
    for (int at = 0; at < COUNT; at++) MPI_Send(&at, 1, MPI_INT, NEXT, 4, WORLD);
    MPI_Waitall(COUNT, receives, MPI_STATUSES_IGNORE);
    for (int at = 0; at < COUNT; at++) CHECK_EQ(values[at], at);
}

/* The model is a list: a receive takes the first message left in it that fits. */
static void the_oldest_waiting_message_wins(void) {
    enum { COUNT = 500, TAGS = 7 };
    MPI_Request sends[COUNT];
    int serials[COUNT], tags[COUNT], taken[COUNT] = {0};
    uint64_t random = 2;
    for (int at = 0; at < COUNT; at++) {
        serials[at] = at;
        tags[at] = (int)random_below(&random, TAGS);
        MPI_Isend(serials + at, 1, MPI_INT, NEXT, tags[at], WORLD, sends + at);
    }
    MPI_Sendrecv(NULL, 0, MPI_INT, NEXT, TAGS, NULL, 0, MPI_INT, PREVIOUS, TAGS, WORLD, MPI_STATUS_IGNORE);
    for (int left = COUNT; left;) {
        int tag = random_below(&random, 3) ? (int)random_below(&random, TAGS) : MPI_ANY_TAG, first = 0;
        while (first < COUNT && (taken[first] || (tag != MPI_ANY_TAG && tags[first] != tag))) first++;
        if (first == COUNT) continue;
        CHECK_EQ(receive_int(random_below(&random, 2) ? PREVIOUS : MPI_ANY_SOURCE, tag, WORLD), first);
        taken[first] = 1;
        left--;
    }
    MPI_Waitall(COUNT, sends, MPI_STATUSES_IGNORE);
}

static void any_source_keeps_the_order_of_each_sender(void) {
    enum { EACH = 300 };
    for (int serial = 0; rank != 0 && serial < EACH; serial++) MPI_Send(&serial, 1, MPI_INT, 0, rank, WORLD);
    int *next = allocate(size * sizeof *next);
    for (int at = 0; rank == 0 && at < EACH * (size - 1); at++) {
        MPI_Status status;
        int serial;
        MPI_Recv(&serial, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        CHECK_EQ(status.MPI_TAG, status.MPI_SOURCE);
        CHECK_EQ(serial, next[status.MPI_SOURCE]++);
    }
    free(next);
}

static void communicators_and_collectives_are_apart(void) {
    MPI_Comm other;
    MPI_Request wildcard, send;
    int stray = -1, value = 11, done;
    MPI_Irecv(&stray, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &wildcard);
    MPI_Comm_dup(WORLD, &other);
    MPI_Isend(&value, 1, MPI_INT, NEXT, 0, other, &send);
    MPI_Bcast(in, LONGEST, MPI_BYTE, 0, WORLD);
    CHECK_EQ(receive_int(PREVIOUS, 0, other), 11);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    MPI_Test(&wildcard, &done, MPI_STATUS_IGNORE);
    CHECK(!done);
    MPI_Barrier(WORLD);
    MPI_Send(&rank, 1, MPI_INT, NEXT, 0, WORLD);
    MPI_Wait(&wildcard, MPI_STATUS_IGNORE);
    CHECK_EQ(stray, PREVIOUS);
    MPI_Comm_free(&other);
}

static void the_largest_tag(void) {
    int *bound, found, got;
    MPI_Status status;
    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &bound, &found);
    CHECK(found && *bound >= 32767);
    MPI_Sendrecv(&rank, 1, MPI_INT, NEXT, *bound, &got, 1, MPI_INT, PREVIOUS, MPI_ANY_TAG, WORLD, &status);
    check_envelope(&status, PREVIOUS, *bound, sizeof got);
}

static void probes_leave_the_message(void) {
    FOR_EACH_LENGTH(bytes) {
        MPI_Request send;
        MPI_Status status;
        int found = 0;
        fill_pattern(out, bytes, 3);
        MPI_Isend(out, bytes, MPI_BYTE, NEXT, 8, WORLD, &send);
        while (!found) MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, &status);
        check_envelope(&status, PREVIOUS, 8, bytes);
        MPI_Iprobe(PREVIOUS, 9, WORLD, &found, MPI_STATUS_IGNORE);
        CHECK(!found);
        MPI_Probe(PREVIOUS, 8, WORLD, &status);
        check_envelope(&status, PREVIOUS, 8, bytes);
        CHECK_EQ(count_of(&status, MPI_INT), bytes % 4 ? MPI_UNDEFINED : bytes / 4);
        MPI_Recv(in, bytes, MPI_BYTE, PREVIOUS, 8, WORLD, MPI_STATUS_IGNORE);
        CHECK_PATTERN(in, bytes, 3);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
    }
}

static void matched_probes_take_the_message(void) {
    FOR_EACH_LENGTH(bytes) {
        MPI_Request sends[2], receive;
        MPI_Message first, second;
        MPI_Status status;
        int found = 0;
        fill_pattern(out, bytes, 4);
        MPI_Issend(out, bytes, MPI_BYTE, NEXT, 1, WORLD, sends);
        MPI_Isend(out, bytes / 2, MPI_BYTE, NEXT, 1, WORLD, sends + 1);
        MPI_Mprobe(MPI_ANY_SOURCE, 1, WORLD, &first, &status);
        check_envelope(&status, PREVIOUS, 1, bytes);
        while (!found) MPI_Improbe(PREVIOUS, MPI_ANY_TAG, WORLD, &found, &second, &status);
        check_envelope(&status, PREVIOUS, 1, bytes / 2);
        MPI_Iprobe(PREVIOUS, 1, WORLD, &found, MPI_STATUS_IGNORE);
        CHECK(!found);
        MPI_Barrier(WORLD);

        memset(in, 0, bytes);
        MPI_Imrecv(in, LONGEST, MPI_BYTE, &second, &receive);
        MPI_Wait(&receive, &status);
        check_envelope(&status, PREVIOUS, 1, bytes / 2);
        CHECK_PATTERN(in, bytes / 2, 4);
        MPI_Mrecv(in, LONGEST, MPI_BYTE, &first, &status);
        check_envelope(&status, PREVIOUS, 1, bytes);
        CHECK_PATTERN(in, bytes, 4);
        CHECK(first == MPI_MESSAGE_NULL && second == MPI_MESSAGE_NULL);
        MPI_Waitall(2, sends, MPI_STATUSES_IGNORE);
    }
}

TEST_MAIN(CASE(short_messages_do_not_overtake_long_ones), CASE(the_oldest_posted_receive_wins),
          CASE(the_oldest_waiting_message_wins), CASE(any_source_keeps_the_order_of_each_sender),
          CASE(communicators_and_collectives_are_apart), CASE(the_largest_tag), CASE(probes_leave_the_message),
          CASE(matched_probes_take_the_message))
