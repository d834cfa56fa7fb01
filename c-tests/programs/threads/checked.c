/* Correct programs, for ThreadSanitizer and valgrind, and two that are not. */
#include <pthread.h>

#include "mpi_check.h"

enum { THREADS = 4, ROUNDS = 20, LONG = 20000 };

static MPI_Comm comms[THREADS];

static void in_threads(void *(*work)(void *)) {
    pthread_t threads[THREADS];
    for (long i = 0; i < THREADS; i++) MPI_Comm_dup(WORLD, &comms[i]);
    for (long i = 0; i < THREADS; i++) CHECK(!pthread_create(&threads[i], NULL, work, (void *)i));
    for (long i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    for (long i = 0; i < THREADS; i++) MPI_Comm_free(&comms[i]);
}

/* Any thread may unpack another's message, and free what another has made. */
static void *exchange(void *number) {
    int me = (int)(long)number, peer = 1 - rank;
    int *out = malloc(LONG * sizeof *out), *in = malloc(LONG * sizeof *in);
    for (int round = 0; round < ROUNDS; round++) {
        int count = round % 5 ? 1 + round * 10 : LONG, sum;
        MPI_Request requests[3];
        MPI_Datatype type;
        MPI_Comm copy;
        for (int i = 0; i < count; i++) out[i] = i + round;
        MPI_Type_contiguous(count, MPI_INT, &type);
        MPI_Type_commit(&type);
        MPI_Comm_dup(comms[me], &copy);
        MPI_Irecv(in, 1, type, peer, me, WORLD, &requests[0]);
        MPI_Isend(out, 1, type, peer, me, WORLD, &requests[1]);
        MPI_Iallreduce(&round, &sum, 1, MPI_INT, MPI_SUM, copy, &requests[2]);
        MPI_Type_free(&type);
        MPI_Comm_free(&copy);
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
        CHECK_EQ(in[count - 1], count - 1 + round);
        CHECK_EQ(sum, 2 * round);
    }
    free(out);
    free(in);
    return NULL;
}

static int handed_over;

/* Only a message orders the write and the read. */
static void *hand_over(void *number) {
    int me = (int)(long)number;
    if (me > 0) MPI_Recv(NULL, 0, MPI_INT, rank, me, WORLD, MPI_STATUS_IGNORE);
    CHECK_EQ(handed_over++, me);
    if (me + 1 < THREADS) MPI_Send(NULL, 0, MPI_INT, rank, me + 1, WORLD);
    return NULL;
}

static void put_and_read(MPI_Win win, int *exposed, MPI_Aint at) {
    int mine = rank + 7, got;
    MPI_Win_fence(0, win);
    MPI_Put(&mine, 1, MPI_INT, 1 - rank, at, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    CHECK_EQ(*exposed, 8 - rank);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1 - rank, 0, win);
    MPI_Fetch_and_op(&mine, &got, MPI_INT, 1 - rank, at, MPI_SUM, win);
    MPI_Win_unlock(1 - rank, win);
    CHECK_EQ(got, mine);
    MPI_Barrier(WORLD);
    CHECK_EQ(*exposed, 2 * (8 - rank));
}

static void windows(void) {
    int *given = malloc(sizeof *given), *attached = malloc(sizeof *attached), *allocated;
    MPI_Aint here, there;
    MPI_Win win;
    MPI_Win_create(given, sizeof *given, 1, MPI_INFO_NULL, WORLD, &win);
    put_and_read(win, given, 0);
    MPI_Win_free(&win);

    MPI_Win_allocate(sizeof *allocated, 1, MPI_INFO_NULL, WORLD, &allocated, &win);
    put_and_read(win, allocated, 0);
    MPI_Win_free(&win);

    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_attach(win, attached, sizeof *attached);
    MPI_Get_address(attached, &here);
    MPI_Sendrecv(&here, 1, MPI_AINT, 1 - rank, 0, &there, 1, MPI_AINT, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    put_and_read(win, attached, there);
    MPI_Win_detach(win, attached);
    MPI_Win_free(&win);
    free(given);
    free(attached);
}

static void *race(void *number) {
    handed_over = (int)(long)number;
    return NULL;
}

/* Receives less than it reads, and loses the buffer. */
/* Twice, since a free request may still point at the last buffer, which hides that leak. */
static void misuse_memory(void) {
    for (int round = 0; round < 2; round++) {
        int *in = malloc(2 * sizeof *in);
        MPI_Sendrecv(&rank, 1, MPI_INT, 1 - rank, 0, in, 2, MPI_INT, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
        if (in[1] == 12345) puts("what luck");
    }
}

int main(int argc, char **argv) {
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(WORLD, &rank);
    for (int at = 1; at < argc; at++) {
        if (!strcmp(argv[at], "exchange")) in_threads(exchange);
        else if (!strcmp(argv[at], "hand-over")) in_threads(hand_over);
        else if (!strcmp(argv[at], "windows")) windows();
        else if (!strcmp(argv[at], "race")) in_threads(race);
        else if (!strcmp(argv[at], "misuse-memory")) misuse_memory();
        else FAIL("no case is called %s", argv[at]);
    }
    return MPI_Finalize();
}
