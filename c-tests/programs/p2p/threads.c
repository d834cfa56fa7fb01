/* MPI_THREAD_MULTIPLE: threads that block in MPI must not keep each other from it. */
#include <pthread.h>
#include <stdatomic.h>

#include "ring.h"

enum { THREADS = 4, ROUNDS = 150 };

static void in_threads(void *(*work)(void *)) {
    pthread_t threads[THREADS];
    for (intptr_t at = 0; at < THREADS; at++) CHECK_EQ(pthread_create(threads + at, NULL, work, (void *)at), 0);
    for (int at = 0; at < THREADS; at++) pthread_join(threads[at], NULL);
}

/* Even threads send, odd ones receive; all of them block. */
static void *stream(void *index) {
    int thread = (int)(intptr_t)index, is_main;
    char *message = allocate(LONGEST);
    MPI_Is_thread_main(&is_main);
    CHECK(!is_main);
    for (int round = 0; round < ROUNDS; round++) {
        int bytes = sample_length(round % 30 ? round % 5 : 5);
        if (thread % 2 == 0) {
            fill_pattern(message, bytes, round + thread);
            (round % 3 ? MPI_Send : MPI_Ssend)(message, bytes, MPI_BYTE, NEXT, thread, WORLD);
        } else {
            MPI_Recv(message, bytes, MPI_BYTE, PREVIOUS, thread - 1, WORLD, MPI_STATUS_IGNORE);
            CHECK_PATTERN(message, bytes, round + thread - 1);
        }
    }
    free(message);
    return NULL;
}

static void blocking_streams(void) { in_threads(stream); }

static atomic_int seen[THREADS * ROUNDS];

static void *take_any(void *index) {
    for (int round = 0; round < ROUNDS; round++) {
        int serial = (int)(intptr_t)index * ROUNDS + round, got;
        MPI_Request send;
        MPI_Message message;
        MPI_Status status;
        MPI_Isend(&serial, 1, MPI_INT, NEXT, serial, WORLD, &send);
        MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &message, &status);
        MPI_Mrecv(&got, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
        CHECK_EQ(got, status.MPI_TAG);
        seen[got]++;
        MPI_Wait(&send, MPI_STATUS_IGNORE);
    }
    return NULL;
}

static void each_message_goes_to_one_thread(void) {
    in_threads(take_any);
    for (int serial = 0; serial < LENGTH(seen); serial++) CHECK_EQ(seen[serial], 1);
}

static MPI_Comm own[THREADS];

static void *construct_and_reduce(void *index) {
    int thread = (int)(intptr_t)index;
    for (int round = 0; round < 15; round++) {
        MPI_Comm comm;
        MPI_Datatype pair;
        int sum, shared[] = {rank, thread + rank};
        if (round % 2) MPI_Comm_dup(own[thread], &comm);
        else MPI_Comm_split(own[thread], 0, rank, &comm);
        MPI_Type_contiguous(2, MPI_INT, &pair);
        MPI_Type_commit(&pair);
        MPI_Bcast(shared, 1, pair, 0, comm);
        MPI_Allreduce(shared + 1, &sum, 1, MPI_INT, MPI_SUM, comm);
        CHECK_EQ(sum, thread * size);
        MPI_Barrier(own[thread]);
        MPI_Type_free(&pair);
        MPI_Comm_free(&comm);
    }
    return NULL;
}

static void collectives_on_separate_communicators(void) {
    for (int at = 0; at < THREADS; at++) MPI_Comm_dup(WORLD, own + at);
    in_threads(construct_and_reduce);
    for (int at = 0; at < THREADS; at++) MPI_Comm_free(own + at);
}

static int query(void *state, MPI_Status *status) {
    (void)state;
    MPI_Status_set_cancelled(status, 0);
    return MPI_Status_set_elements(status, MPI_BYTE, 0);
}

static int release(void *state) { return state ? MPI_ERR_OTHER : MPI_SUCCESS; }
static int cancel(void *state, int complete) { return state || complete ? MPI_ERR_OTHER : MPI_SUCCESS; }

static MPI_Request generalized, doomed;

/* Each step comes late enough for the main thread to have fallen asleep. */
static void *wake_main(void *unused) {
    MPI_Request copy = doomed;
    sleep_ms(100);
    MPI_Grequest_complete(generalized);
    sleep_ms(100);
    MPI_Send(&size, 1, MPI_INT, 0, 1, MPI_COMM_SELF);
    sleep_ms(100);
    MPI_Cancel(&copy);
    return unused;
}

static void a_thread_wakes_a_sleeping_one(void) {
    pthread_t thread;
    MPI_Status status;
    int got, cancelled;
    MPI_Grequest_start(query, release, cancel, NULL, &generalized);
    MPI_Irecv(NULL, 0, MPI_INT, 0, 2, MPI_COMM_SELF, &doomed);
    MPI_Request first = generalized, last = doomed;
    CHECK_EQ(pthread_create(&thread, NULL, wake_main, NULL), 0);
    MPI_Wait(&first, MPI_STATUS_IGNORE);
    MPI_Recv(&got, 1, MPI_INT, 0, 1, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    CHECK_EQ(got, size);
    MPI_Wait(&last, &status);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(cancelled);
    pthread_join(thread, NULL);
}

TEST_MAIN_AT(MPI_THREAD_MULTIPLE, CASE(blocking_streams), CASE(each_message_goes_to_one_thread),
             CASE(collectives_on_separate_communicators), CASE(a_thread_wakes_a_sleeping_one))
