/* endings HOW [RANK]: that rank (1 by default) ends in a way of its own, while the others print and wait for it. */
#include "check.h"
#include <mpi.h>
#include <signal.h>
#include <unistd.h>

int main(int argc, char **argv) {
    const char *how = argv[1];
    int rank = atoi(getenv("PMI_RANK")), odd_one = argc > 2 ? atoi(argv[2]) : 1, size, sum = 1;
    if (rank == odd_one && !strcmp(how, "absent")) return 0;
    printf("rank %d before MPI_Init\n", rank);
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    printf("rank %d was here\n", rank);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQ(sum, size);
    if (rank == odd_one) {
        if (!strcmp(how, "crash")) raise(SIGSEGV);
        if (!strcmp(how, "exit")) exit(0);
        if (!strcmp(how, "fail")) exit(5);
        if (!strcmp(how, "abort")) {
            printf("last words");
            MPI_Abort(MPI_COMM_WORLD, 42);
        }
    }
    MPI_Finalize();
    if (!strcmp(how, "fail_late")) {
        if (rank == odd_one) return 6;
        sleep_ms(900);
        puts("finished");
    }
}
