/* Programs that hang; the argument chooses one. A marked line is one that the report has to name. */
#include "check.h"
#include <mpi.h>
#include <pthread.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

static int rank, size, word;
static char large[1 << 20];

static int next(void) { return (rank + 1) % size; }
static int previous(void) { return (rank + size - 1) % size; }

static void receive(int source, int tag, MPI_Comm comm) {
    CHECK_EQ(MPI_Recv(&word, 1, MPI_INT, source, tag, comm, MPI_STATUS_IGNORE), 0); /* RECEIVE */
}

static void receive_first(void) { receive(previous(), 7, WORLD); }

static void send_first(void) {
    MPI_Send(large, sizeof large, MPI_CHAR, next(), 3, WORLD); /* SEND */
    MPI_Recv(large, sizeof large, MPI_CHAR, previous(), 3, WORLD, MPI_STATUS_IGNORE);
}

static void needs_buffering(void) {
    MPI_Send(&word, 0, MPI_INT, next(), 3, WORLD);
    receive(previous(), 3, WORLD);
}

static void wrong_tag(void) {
    if (rank == 0) MPI_Send(&word, 1, MPI_INT, 1, 8, WORLD);
    else receive(0, 7, WORLD);
}

static void wrong_communicator(void) {
    MPI_Comm reversed;
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPI_Comm_set_name(reversed, "back\033wards");
    if (rank == 0) MPI_Send(&word, 1, MPI_INT, 1, 7, WORLD);
    else receive(1, 7, reversed);
}

static void different_collectives(void) {
    MPI_Request request;
    if (rank == 0) MPI_Ibarrier(WORLD, &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
    else MPI_Allreduce(MPI_IN_PLACE, &word, 1, MPI_INT, MPI_SUM, WORLD);
}

static void no_root(void) {
    if (rank == 0) receive(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD);
    else MPI_Bcast(&word, 1, MPI_INT, 0, WORLD);
}

static void wait_all(void) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(large, 1, MPI_INT, previous(), 1, WORLD, &requests[0]);
    MPI_Issend(&word, 1, MPI_INT, next(), 2, WORLD, &requests[1]);
    MPI_Waitall(2, requests, statuses);
}

static void probe(void) { MPI_Probe(previous(), 5, WORLD, MPI_STATUS_IGNORE); }

static void fence(void) {
    MPI_Win window;
    MPI_Win_create(large, sizeof large, 1, MPI_INFO_NULL, WORLD, &window);
    if (rank == 0) MPI_Win_fence(0, window);
    else receive(0, 1, WORLD);
}

static void locks(void) {
    MPI_Win window;
    MPI_Win_create(large, sizeof large, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next(), 0, window);
}

static void unanswered_post(void) {
    MPI_Win window;
    MPI_Group all, origin;
    MPI_Win_create(large, sizeof large, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, 1, (int[]){next()}, &origin);
    MPI_Win_post(origin, 0, window);
    MPI_Win_wait(window);
}

static void unflushed(void) {
    printf("so far");
    receive_first();
}

static void *sleep_for_good(void *unused) {
    for (;;) pause();
    return unused;
}

static void idle_thread(void) {
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, sleep_for_good, NULL), 0);
    receive_first();
}

/* The window gives the runtime a thread that calls into MPI, which the program's still may not. */
static void idle_thread_and_window(void) {
    static int exposed;
    MPI_Win win;
    MPI_Win_create(&exposed, sizeof exposed, 1, MPI_INFO_NULL, WORLD, &win);
    idle_thread();
}

#define CASE(name) {#name, name}
static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {CASE(receive_first), CASE(send_first), CASE(needs_buffering), CASE(wrong_tag),
             CASE(wrong_communicator), CASE(different_collectives), CASE(no_root), CASE(wait_all),
             CASE(probe), CASE(fence), CASE(locks), CASE(unanswered_post), CASE(unflushed), CASE(idle_thread),
             CASE(idle_thread_and_window)};

int main(int argc, char **argv) {
    int provided;
    MPI_Init_thread(&argc, &argv, argc > 2 ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    for (int at = 0; at < LENGTH(cases); at++)
        if (!strcmp(argv[1], cases[at].name)) cases[at].run();
    MPI_Finalize();
}
