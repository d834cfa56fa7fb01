/* Counts primes with a task farm: rank 0 hands the next range to whichever worker reports first.
 * Rank 0 sleeps while it waits, so one rank more than there are cores costs nothing.
 *
 *     mpicc -O2 primes.c -o primes && pmrun -n 4 ./primes
 */
#include <mpi.h>
#include <stdio.h>

enum { LIMIT = 1000000, RANGE = 10000 };
enum { WORK, RESULT, STOP };

static int primes_in_range(int first) {
    int primes = 0;
    for (int number = first; number < first + RANGE; number++) {
        int divisor = 2;
        while (divisor * divisor <= number && number % divisor) divisor++;
        primes += number >= 2 && divisor * divisor > number;
    }
    return primes;
}

static void work(void) {
    for (int primes = 0, first;; primes = primes_in_range(first)) {
        MPI_Status status;
        MPI_Sendrecv(&primes, 1, MPI_INT, 0, RESULT, &first, 1, MPI_INT, 0, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        if (status.MPI_TAG == STOP) return;
    }
}

static int manage(int workers) {
    int total = 0, next = 0;
    for (; workers > 0; next += RANGE) {
        MPI_Status status;
        int primes;
        MPI_Recv(&primes, 1, MPI_INT, MPI_ANY_SOURCE, RESULT, MPI_COMM_WORLD, &status);
        total += primes;
        MPI_Send(&next, 1, MPI_INT, status.MPI_SOURCE, next < LIMIT ? WORK : STOP, MPI_COMM_WORLD);
        workers -= next >= LIMIT;
    }
    /* Something is left only in a job of one. */
    for (; next < LIMIT; next += RANGE) total += primes_in_range(next);
    return total;
}

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == 0) printf("%d primes below %d\n", manage(size - 1), LIMIT);
    else work();
    MPI_Finalize();
    return 0;
}
