/* The life of a request: every way to complete, inspect, cancel and free one. */
#include "ring.h"

enum { COUNT = 5 };
static MPI_Request requests[COUNT];
static MPI_Status statuses[COUNT];
static int values[COUNT], indices[COUNT];

/* Request N gets what `deliver(N)` sends. */
static void post_all(void) {
    for (int tag = 0; tag < COUNT; tag++) MPI_Irecv(values + tag, 1, MPI_INT, PREVIOUS, tag, WORLD, requests + tag);
}

static void deliver(int tag) {
    MPI_Barrier(WORLD);
    MPI_Send(&tag, 1, MPI_INT, NEXT, tag, WORLD);
}

static void check_completed(int index, int expected, const MPI_Status *status) {
    CHECK_EQ(index, expected);
    CHECK_EQ(values[index], expected);
    CHECK(requests[index] == MPI_REQUEST_NULL);
    check_envelope(status, PREVIOUS, expected, sizeof(int));
}

static void any(void) {
    int index, done;
    post_all();
    MPI_Testany(COUNT, requests, &index, &done, statuses);
    CHECK(!done && index == MPI_UNDEFINED);
    for (int turn = 0; turn < COUNT; turn++) {
        int tag = turn * 3 % COUNT;
        deliver(tag);
        if (turn % 2) MPI_Waitany(COUNT, requests, &index, statuses);
        else do MPI_Testany(COUNT, requests, &index, &done, statuses); while (!done);
        check_completed(index, tag, statuses);
    }
}

static void some(void) {
    int completed;
    post_all();
    MPI_Testsome(COUNT, requests, &completed, indices, statuses);
    CHECK_EQ(completed, 0);
    for (int tag = COUNT - 1; tag >= 0; tag--) {
        deliver(tag);
        if (tag % 2) MPI_Waitsome(COUNT, requests, &completed, indices, statuses);
        else do MPI_Testsome(COUNT, requests, &completed, indices, statuses); while (!completed);
        CHECK_EQ(completed, 1);
        check_completed(indices[0], tag, statuses);
    }
}

static void all_or_none(void) {
    int done;
    post_all();
    for (int tag = 0; tag < COUNT - 1; tag++) deliver(tag);
    MPI_Testall(COUNT, requests, &done, statuses);
    CHECK(!done);
    for (int tag = 0; tag < COUNT; tag++) CHECK(requests[tag] != MPI_REQUEST_NULL);
    deliver(COUNT - 1);
    while (!done) MPI_Testall(COUNT, requests, &done, statuses);
    for (int tag = 0; tag < COUNT; tag++) check_completed(tag, tag, statuses + tag);
}

static void null_and_inactive(void) {
    MPI_Request idle[2] = {MPI_REQUEST_NULL};
    int index, done, completed;
    MPI_Recv_init(values, 1, MPI_INT, PREVIOUS, 0, WORLD, idle + 1);
    for (int which = 0; which < 2; which++) {
        memset(statuses, 1, sizeof statuses);
        MPI_Wait(idle + which, statuses);
        MPI_Test(idle + which, &done, statuses + 1);
        CHECK(done);
        MPI_Request_get_status(idle[which], &done, statuses + 2);
        CHECK(done);
        for (int at = 0; at < 3; at++) check_empty(statuses + at);
    }
    memset(statuses, 1, sizeof statuses);
    MPI_Waitall(2, idle, statuses);
    MPI_Waitany(2, idle, &index, statuses + 2);
    CHECK_EQ(index, MPI_UNDEFINED);
    for (int at = 0; at < 3; at++) check_empty(statuses + at);
    MPI_Testany(2, idle, &index, &done, statuses);
    CHECK(done && index == MPI_UNDEFINED);
    MPI_Waitsome(2, idle, &completed, indices, statuses);
    CHECK_EQ(completed, MPI_UNDEFINED);
    MPI_Testsome(2, idle, &completed, indices, statuses);
    CHECK_EQ(completed, MPI_UNDEFINED);
    MPI_Waitall(0, NULL, MPI_STATUSES_IGNORE);
    MPI_Request_free(idle + 1);
    CHECK(idle[1] == MPI_REQUEST_NULL);
}

static void inspection_frees_nothing(void) {
    int done, index, completed;
    post_all();
    MPI_Request_get_status(requests[2], &done, statuses);
    CHECK(!done);
    deliver(2);
    while (!done) MPI_Request_get_status(requests[2], &done, statuses);
    check_envelope(statuses, PREVIOUS, 2, sizeof(int));
    MPI_Request_get_status_any(COUNT, requests, &index, &done, statuses);
    CHECK(done && index == 2);
    MPI_Request_get_status_some(COUNT, requests, &completed, indices, statuses);
    CHECK(completed == 1 && indices[0] == 2);
    MPI_Request_get_status_all(COUNT, requests, &done, statuses);
    CHECK(!done);
    for (int tag = 0; tag < COUNT; tag++)
        if (tag != 2) deliver(tag);
    while (!done) MPI_Request_get_status_all(COUNT, requests, &done, MPI_STATUSES_IGNORE);
    MPI_Waitall(COUNT, requests, statuses);
    for (int tag = 0; tag < COUNT; tag++) check_completed(tag, tag, statuses + tag);
}

static int cancels(MPI_Request *request) {
    MPI_Status status;
    int cancelled;
    MPI_Cancel(request);
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    return cancelled;
}

static void a_cancelled_receive_takes_nothing(void) {
    int untouched = -1;
    MPI_Irecv(&untouched, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, requests);
    MPI_Irecv(&untouched, 1, MPI_INT, PREVIOUS, 3, WORLD, requests + 1);
    MPI_Recv_init(values, 1, MPI_INT, PREVIOUS, 3, WORLD, requests + 2);
    MPI_Start(requests + 2);
    CHECK(cancels(requests + 1) && cancels(requests) && cancels(requests + 2));
    MPI_Start(requests + 2);
    deliver(3);
    MPI_Wait(requests + 2, MPI_STATUS_IGNORE);
    CHECK(values[0] == 3 && untouched == -1);
    MPI_Request_free(requests + 2);
}

static void a_cancellation_may_come_too_late(void) {
    MPI_Irecv(values, 1, MPI_INT, PREVIOUS, 4, WORLD, requests);
    deliver(4);
    for (int done = 0; !done;) MPI_Request_get_status(requests[0], &done, MPI_STATUS_IGNORE);
    CHECK(!cancels(requests) && values[0] == 4);
}

static void freed_objects_serve_their_pending_requests(void) {
    static char out[LONGEST], in[LONGEST];
    FOR_EACH_LENGTH(bytes) {
        MPI_Comm comm;
        MPI_Datatype whole;
        MPI_Comm_dup(WORLD, &comm);
        MPI_Type_contiguous(bytes, MPI_BYTE, &whole);
        MPI_Type_commit(&whole);
        fill_pattern(out, bytes, 6);
        memset(in, 0, bytes);
        MPI_Recv_init(in, 1, whole, PREVIOUS, 0, comm, requests);
        MPI_Isend(out, 1, whole, NEXT, 0, comm, requests + 1);
        MPI_Request_free(requests + 1);
        MPI_Type_free(&whole);
        MPI_Comm_free(&comm);
        MPI_Start(requests);
        MPI_Wait(requests, statuses);
        MPI_Request_free(requests);
        check_envelope(statuses, PREVIOUS, 0, bytes);
        CHECK_PATTERN(in, bytes, 6);
        MPI_Barrier(WORLD);
    }
}

struct calls {
    int queried, freed, cancelled, was_complete;
};

static int query(void *state, MPI_Status *status) {
    struct calls *calls = state;
    calls->queried++;
    status->MPI_SOURCE = 12;
    status->MPI_TAG = 34;
    MPI_Status_set_cancelled(status, calls->cancelled);
    return MPI_Status_set_elements(status, MPI_BYTE, 56);
}

static int release(void *state) {
    ((struct calls *)state)->freed++;
    return MPI_SUCCESS;
}

static int cancel(void *state, int complete) {
    ((struct calls *)state)->cancelled++;
    ((struct calls *)state)->was_complete = complete;
    return MPI_SUCCESS;
}

static void generalized(void) {
    struct calls calls = {0};
    int done, cancelled;
    MPI_Grequest_start(query, release, cancel, &calls, requests);
    MPI_Test(requests, &done, statuses);
    CHECK(!done && !calls.queried);
    MPI_Cancel(requests);
    CHECK(calls.cancelled == 1 && !calls.was_complete);
    MPI_Grequest_complete(requests[0]);
    MPI_Request_get_status(requests[0], &done, statuses);
    CHECK(done && calls.queried == 1 && !calls.freed);
    MPI_Irecv(values, 1, MPI_INT, PREVIOUS, 1, WORLD, requests + 1);
    deliver(1);
    MPI_Waitall(2, requests, statuses);
    CHECK(calls.queried == 2 && calls.freed == 1 && requests[0] == MPI_REQUEST_NULL);
    check_envelope(statuses, 12, 34, 56);
    MPI_Test_cancelled(statuses, &cancelled);
    CHECK(cancelled);
}

static void status_fields(void) {
    MPI_Status status;
    MPI_Count elements;
    int field;
    MPI_Status_set_source(&status, 3);
    MPI_Status_set_tag(&status, 4);
    MPI_Status_set_error(&status, MPI_ERR_TAG);
    MPI_Status_set_elements_c(&status, MPI_DOUBLE, (MPI_Count)5 << 32);
    MPI_Status_set_cancelled(&status, 1);
    CHECK(status.MPI_SOURCE == 3 && status.MPI_TAG == 4);
    MPI_Status_get_error(&status, &field);
    CHECK_EQ(field, MPI_ERR_TAG);
    MPI_Get_count_c(&status, MPI_DOUBLE, &elements);
    CHECK_EQ(elements, (MPI_Count)5 << 32);
    CHECK_EQ(count_of(&status, MPI_DOUBLE), MPI_UNDEFINED);
    MPI_Test_cancelled(&status, &field);
    CHECK(field);
}

TEST_MAIN(CASE(any), CASE(some), CASE(all_or_none), CASE(null_and_inactive), CASE(inspection_frees_nothing),
          CASE(a_cancelled_receive_takes_nothing), CASE(a_cancellation_may_come_too_late),
          CASE(freed_objects_serve_their_pending_requests), CASE(generalized), CASE(status_fields))
