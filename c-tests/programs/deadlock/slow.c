/* Correct programs in which all ranks but the first wait long; the argument says what that one does. */
#include "check.h"
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

enum { DELAY_MS = 400 };
static int rank, size, word;

static void *release_others(void *unused) {
    for (int other = 1; other < size; other++) MPI_Send(&word, 1, MPI_INT, other, 0, WORLD);
    return unused;
}

static void *release_later(void *unused) {
    sleep_ms(DELAY_MS);
    return release_others(unused);
}

/* More short messages than flow control lets through, which nobody receives before the last. */
static void flood(void) {
    enum { COUNT = 3000, BYTES = 12000 };
    static char message[BYTES];
    for (int nth = 0; nth < COUNT; nth++) {
        memset(message, nth, BYTES);
        MPI_Send(message, BYTES, MPI_CHAR, (rank + 1) % size, 0, WORLD);
    }
    for (int nth = 0; nth < COUNT; nth++) {
        MPI_Recv(message, BYTES, MPI_CHAR, (rank + size - 1) % size, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(message[0] == (char)nth && message[BYTES - 1] == (char)nth);
    }
}

static void lead(const char *how) {
    MPI_Request replies;
    pthread_t thread;
    MPI_Irecv(&word, 0, MPI_INT, size - 1, 1, WORLD, &replies);
    printf("pid %d\n", getpid());
    if (!strcmp(how, "thread")) {
        CHECK_EQ(pthread_create(&thread, NULL, release_later, NULL), 0);
        MPI_Wait(&replies, MPI_STATUS_IGNORE);
        pthread_join(thread, NULL);
        return;
    }
    double until = MPI_Wtime() + DELAY_MS / 1e3;
    int done;
    if (!strcmp(how, "sleep")) sleep_ms(DELAY_MS);
    if (!strcmp(how, "read")) getchar();
    if (!strcmp(how, "stop")) raise(SIGSTOP);
    if (!strcmp(how, "compute_until_told"))
        while (access("go", F_OK)) continue;
    while (!strcmp(how, "poll") && MPI_Wtime() < until) MPI_Test(&replies, &done, MPI_STATUS_IGNORE);
    while (!strcmp(how, "compute") && MPI_Wtime() < until) continue;
    release_others(NULL);
    MPI_Wait(&replies, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    int provided, threads = !strcmp(argv[1], "thread");
    const char *launched_as = getenv("PMI_RANK");
    if (!strcmp(argv[1], "late") && !strcmp(launched_as, "0")) sleep_ms(DELAY_MS);
    MPI_Init_thread(&argc, &argv, threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    if (!strcmp(argv[1], "flood")) {
        flood();
    } else if (rank == 0) {
        lead(argv[1]);
    } else {
        int received;
        MPI_Recv(&received, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        if (rank == size - 1) MPI_Send(&received, 0, MPI_INT, 0, 1, WORLD);
    }
    MPI_Finalize();
}
