/* Programs to debug. The argument names one. Tests find lines by the comments in capitals. */
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

int rank = -1, size;
long rounds;

static int square(int base) {
    int product = base * base; /* SQUARE */
    return product;
}

static void tour(void) {
    int answer = rank == 3 ? 17 : 42, sum = 0;
    MPI_Barrier(WORLD);   /* TOUR */
    sum = square(answer); /* CALL */
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    if (rank == 0) printf("the sum is %d\n", sum); /* SUMMED */
}

static void receive(int from, int tag) {
    int word;
    MPI_Recv(&word, 1, MPI_INT, from, tag, WORLD, MPI_STATUS_IGNORE); /* RECEIVE */
    rounds++;                                                         /* RECEIVED */
}

static void lead(void) {
    int word = 0; /* LEAD */
    for (int other = 1; other < size; other++) MPI_Send(&word, 1, MPI_INT, other, 7, WORLD);
}

static void follow(void) {
    if (rank == 0) lead();
    else receive(0, 7);
}

static void post(void) {
    static char large[1 << 20];
    int word = 0, late;
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0) {
        MPI_Send(&word, 1, MPI_INT, 1, 8, WORLD);
        MPI_Isend(large, sizeof large, MPI_CHAR, 1, 5, WORLD, &request);
    }
    if (rank == 1) MPI_Irecv(&late, 1, MPI_INT, 0, 9, WORLD, &request);
    rounds++; /* POSTED */
    if (rank == 0) MPI_Send(&word, 1, MPI_INT, 1, 9, WORLD);
    if (rank == 1) MPI_Recv(large, sizeof large, MPI_CHAR, 0, 5, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) receive(0, 8);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void deadlock(void) { receive((rank + 1) % size, 3); }

static void lap(void) {
    rounds++; /* LAP */
}

/* Until there is a file "stop". */
static void laps(void) {
    for (int stop = 0; !stop; usleep(2000)) {
        lap();
        stop = access("stop", F_OK) == 0;
        MPI_Bcast(&stop, 1, MPI_INT, 0, WORLD);
        MPI_Barrier(WORLD);
        if (rank == 0 && rounds == 1) printf("lapping\n");
    }
    if (rank == 0) printf("finished\n");
}

static void poke(int *volatile wild) {
    *wild = 1; /* POKE */
}

static void segfault(void) {
    if (rank == size - 1) poke(NULL);
    MPI_Barrier(WORLD);
}

static void aborts(void) {
    if (rank == size - 1) abort();
    MPI_Barrier(WORLD);
}

static int descend(int depth) { return depth < 0 ? 0 : descend(depth + 1) + 1; }

static void overflow(void) {
    if (rank == size - 1) rounds = descend(0);
    MPI_Barrier(WORLD);
}

static void *crash_on_a_thread(void *nothing) {
    poke(nothing);
    return NULL;
}

static void threaded(void) {
    pthread_t thread;
    if (rank == size - 1 && !pthread_create(&thread, NULL, crash_on_a_thread, NULL)) pthread_join(thread, NULL);
    MPI_Barrier(WORLD);
}

/* As the runtime of Fortran does. */
static void say_and_die(int signal_number) {
    if (write(2, "handled\n", 8) < 0) _exit(1);
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

static void turns(void) {
    for (int turn = 0; turn < 3; turn++, usleep(20000)) printf("rank %d, turn %d\n", rank, turn);
    MPI_Barrier(WORLD);
}

static void misuse(void) {
    if (rank == size - 1) MPI_Send(&rank, 1, MPI_INT, size, 0, WORLD); /* MISUSE */
    MPI_Barrier(WORLD);
}

int main(int count, char **words) {
    const char *name = count > 1 ? words[1] : "tour"; /* MAIN */
    const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"tour", tour},     {"follow", follow},     {"post", post},         {"deadlock", deadlock},
                 {"laps", laps},     {"segfault", segfault}, {"handled", segfault},  {"abort", aborts},
                 {"turns", turns},   {"overflow", overflow}, {"threaded", threaded}, {"misuse", misuse}};
    if (!strcmp(name, "handled")) signal(SIGSEGV, say_and_die);
    MPI_Init(&count, &words);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    for (size_t nth = 0; nth < sizeof cases / sizeof *cases; nth++)
        if (!strcmp(name, cases[nth].name)) cases[nth].run(); /* RUN */
    return MPI_Finalize();
}
