/* saving HOW: ranks that catch SIGTERM. Each says "up" once all are ready for it.
 *   handler  all wait in MPI for good, and rank 0's handler takes a second to write "saved"
 *   loop     rank 0 notices the signal, writes "saved" slowly and finalizes; the others wait in MPI
 *   crash    the same, but the last rank crashes instead of waiting
 *   idle     all wait outside MPI for ever */
#include "check.h"
#include <fcntl.h>
#include <mpi.h>
#include <signal.h>
#include <unistd.h>

static volatile sig_atomic_t signalled;

static void save(int number) {
    (void)number;
    int file = open("saved", O_WRONLY | O_CREAT, 0600);
    for (int block = 0; block < 10; block++) {
        sleep_ms(100);
        if (write(1, "saving\n", 7) != 7 || write(file, "x", 1) != 1) _exit(99);
    }
}

static void note(int number) { signalled = number; }

int main(int argc, char **argv) {
    const char *how = argv[1];
    int rank, size, word;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int in_handler = !strcmp(how, "handler");
    signal(SIGTERM, rank == 0 && in_handler ? save : note);
    MPI_Barrier(MPI_COMM_WORLD);
    printf("up %d\n", rank);
    while (!strcmp(how, "idle")) pause();
    if (rank == size - 1 && !strcmp(how, "crash")) raise(SIGSEGV);
    if (rank == 0 && !in_handler) {
        while (!signalled) sleep_ms(10);
        save(0);
    } else {
        /* The send stays unanswered, also by the network, once its receiver is dead. */
        MPI_Ssend(&rank, 1, MPI_INT, (rank + 1) % size, 1, MPI_COMM_WORLD);
        MPI_Recv(&word, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Finalize();
}
