/* Programs that fail or hang, and their correct twins. The argument names the case, and a comment in
 * capitals marks a line that the report has to name. */
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#include "mpi_check.h"

#define APART __attribute__((noinline))
#define IS(name) (!strcmp(how, name))

static int word;
static volatile int forever = 1;
static int *volatile nowhere;
static void (*volatile no_function)(void);
static sem_t go;

int innocent(int x) { return x + 1; }

APART static void receive_from(int peer) {
    MPI_Recv(&word, 1, MPI_INT, peer, 7, WORLD, MPI_STATUS_IGNORE); /* RECEIVE */
    word++;
}

static void send_to(int peer) { MPI_Send(&rank, 1, MPI_INT, peer, 7, WORLD); }

APART static void update(void) {
    nowhere[6] = 1; /* UPDATE */
}

APART static int descend(int depth) {
    volatile char frame[256] = {1};
    return forever ? descend(depth + 1) + frame[depth % 2] : 0;
}

APART static void converge(void) {
    while (forever) continue; /* CONVERGE */
}

static void unguard(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)context;
    mprotect(info->si_addr, 1, PROT_READ | PROT_WRITE);
}

static void mend_faults(void) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = unguard, .sa_flags = SA_SIGINFO}, NULL);
}

static void *send_when_told(void *unused) {
    while (sem_wait(&go)) continue;
    send_to(1);
    return unused;
}

static void *tell_later(void *unused) {
    struct timespec limit;
    sem_t never;
    sem_init(&never, 0, 0);
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec += 1;
    sem_timedwait(&never, &limit);
    sem_post(&go);
    return unused;
}

static void *receive_for_good(void *unused) {
    receive_from(1 - rank);
    return unused;
}

static void *sleep_for_good(void *unused) {
    while (forever) sleep_ms(1000);
    return unused;
}

static void tell(int signal) { (void)signal, sem_post(&go); }

static pthread_t start(void *(*body)(void *)) {
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, body, NULL));
    return thread;
}

/* Both ranks receive, and only a thread of rank 0 that sleeps on a semaphore could send. */
static void wait_beside_worker(const char *how) {
    if (rank == 0) {
        pthread_t worker = start(send_when_told);
        if (IS("worker-woken-by-thread")) pthread_detach(start(tell_later));
        if (IS("worker-woken-by-timer")) signal(SIGALRM, tell), alarm(1);
        receive_from(1);
        pthread_join(worker, NULL);
    } else {
        receive_from(0);
        send_to(0);
    }
}

static void poll_for(int peer, int work) {
    MPI_Request request;
    MPI_Irecv(&word, 1, MPI_INT, peer, 7, WORLD, &request);
    double until = MPI_Wtime() + 2.5;
    for (int done = 0; !done;) {
        MPI_Test(&request, &done, MPI_STATUS_IGNORE); /* POLL */
        for (volatile int step = 0; step < work; step++) continue;
        if (work && MPI_Wtime() > until) send_to(peer), work = 0;
    }
    if (work) send_to(peer);
}

/* The ranks start different collectives, and the sender forgets a partition. */
static void wait_for_requests(void) {
    static int in[3], out[3];
    MPI_Request requests[2];
    MPI_Bcast_init(&word, 1, MPI_INT, 0, WORLD, MPI_INFO_NULL, &requests[0]);
    if (rank == 0) {
        MPI_Ireduce(out, in, 2, MPI_INT, MPI_SUM, 0, WORLD, &requests[0]);
        MPI_Psend_init(out, 3, 1, MPI_INT, 1, 7, WORLD, MPI_INFO_NULL, &requests[1]);
        MPI_Start(&requests[1]);
        MPI_Pready(0, requests[1]);
        MPI_Pready(2, requests[1]);
    } else {
        MPI_Precv_init(in, 3, 1, MPI_INT, 0, 7, WORLD, MPI_INFO_NULL, &requests[1]);
        MPI_Startall(2, requests);
    }
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void fail(const char *how) {
    if (IS("segv")) update(); /* CALL_UPDATE */
    if (IS("wild-call")) no_function(); /* WILD */
    if (IS("overflow")) word = descend(0);
    if (IS("libc")) memcpy(nowhere, how, strlen(how)); /* COPY */
    if (IS("assert")) abort(); /* ASSERT */
    if (IS("abort")) MPI_Abort(WORLD, 3); /* ABORT */
    if (IS("error")) MPI_Send(&word, 1, MPI_INT, size, 0, WORLD); /* ERROR */
    if (IS("spin")) puts("spinning"), converge();
    if (IS("sleep")) sleep(600); /* SLEEP */
}

int main(int argc, char **argv) {
    const char *how = argv[argc - 1];
    int level;
    if (IS("mends-before")) mend_faults();
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    rank = rank_in(WORLD), size = size_of(WORLD);
    sem_init(&go, 0, 0);
    MPI_Barrier(WORLD);
    if (IS("mends-after")) mend_faults();
    if (!strncmp(how, "mends", 5)) {
        *(volatile int *)mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
    } else if (!strncmp(how, "worker", 6)) {
        wait_beside_worker(how);
    } else if (IS("requests")) {
        wait_for_requests();
    } else if (IS("joins")) {
        pthread_join(start(receive_for_good), NULL);
    } else if (IS("finalizes") || IS("sleeper")) {
        if (rank == 0) start(sleep_for_good);
        if (rank == 1 || IS("sleeper")) receive_from(1 - rank);
    } else if (IS("cycle")) {
        if (rank < 2) receive_from(1 - rank);
        while (forever) sleep_ms(10);
    } else if (IS("chain")) {
        /* The root waits for the slow rank, and rank 1, which has done its part, for the root. */
        int all[3];
        if (rank == 2) sleep_ms(2000);
        MPI_Gather(&rank, 1, MPI_INT, all, 1, MPI_INT, 0, WORLD);
        if (rank == 0) send_to(1);
        if (rank == 1) receive_from(0);
    } else if (IS("polls") || IS("polls-and-computes")) {
        poll_for(1 - rank, IS("polls") ? 0 : 200000);
    } else if (rank == 0) {
        receive_from(1 % size); /* CALL_RECEIVE */
    } else {
        if (IS("deadlock")) receive_from(0);
        fail(how);
    }
    return MPI_Finalize();
}
