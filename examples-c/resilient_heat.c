/* Heat on a ring, solved while ranks are killed. The answer is the same however many die.
 *
 *     pmrun --with-ft ulfm -n 8 ./resilient_heat [KILLS [SEED]]
 *
 * Every rank keeps a copy of the whole ring from the last checkpoint. After a failure the survivors
 * shrink their communicator, divide the ring anew and repeat the steps since then. */
#include <mpi.h>
#include <mpi-ext.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

enum { CELLS = 4096, CHECKPOINTS = 40, STEPS_BETWEEN = 25 };

/* Advances `ring` to the next checkpoint. Returns whether this rank has all of the result. */
static int advance(MPI_Comm comm, double *ring) {
    int rank, size;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    int counts[size], starts[size], left = (rank + size - 1) % size, right = (rank + 1) % size;
    for (int r = 0; r < size; r++) {
        starts[r] = CELLS * r / size;
        counts[r] = CELLS * (r + 1) / size - starts[r];
    }
    int n = counts[rank];
    double old[n + 2], now[n];
    memcpy(now, ring + starts[rank], sizeof now);
    for (int step = 0; step < STEPS_BETWEEN; step++) {
        memcpy(old + 1, now, sizeof now);
        if (MPI_Sendrecv(now, 1, MPI_DOUBLE, left, 0, old + n + 1, 1, MPI_DOUBLE, right, 0, comm, MPI_STATUS_IGNORE) ||
            MPI_Sendrecv(now + n - 1, 1, MPI_DOUBLE, right, 1, old, 1, MPI_DOUBLE, left, 1, comm, MPI_STATUS_IGNORE))
            return 0;
        for (int i = 0; i < n; i++) now[i] = (old[i] + 2 * old[i + 1] + old[i + 2]) / 4;
    }
    return !MPI_Allgatherv(now, n, MPI_DOUBLE, ring, counts, starts, MPI_DOUBLE, comm);
}

/* Each of `kills` ranks has SIGALRM kill it at a random moment of a random stretch. */
static void tempt_fate(int kills, unsigned seed, int checkpoint) {
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    srand(seed);
    for (int kill = 0; kill < kills; kill++) {
        int victim = rand() % size, stretch = rand() % CHECKPOINTS, delay = 1 + rand() % 3000;
        if (victim == rank && stretch == checkpoint)
            setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = delay}, NULL);
    }
}

int main(int argc, char **argv) {
    static double ring[CELLS], next[CELLS];
    MPI_Comm comm;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPIX_Comm_shrink(MPI_COMM_WORLD, &comm);
    for (int i = 0; i < CELLS; i++) ring[i] = i * 7919 % 1000;

    for (int checkpoint = 0; checkpoint < CHECKPOINTS;) {
        tempt_fate(argc > 1 ? atoi(argv[1]) : 0, argc > 2 ? atoi(argv[2]) : 1, checkpoint);
        memcpy(next, ring, sizeof ring);
        int is_whole = advance(comm, next);
        /* Others may be waiting for this rank, and only a revocation frees them. */
        if (!is_whole) MPIX_Comm_revoke(comm);
        int has_failure = MPIX_Comm_agree(comm, &is_whole) != MPI_SUCCESS;
        if (is_whole) {
            memcpy(ring, next, sizeof ring);
            checkpoint++;
        }
        if (has_failure || !is_whole) {
            MPI_Comm survivors;
            MPIX_Comm_shrink(comm, &survivors);
            MPI_Comm_free(&comm);
            comm = survivors;
        }
    }

    double moment = 0;
    for (int i = 0; i < CELLS; i++) moment += ring[i] * ring[i] * i;
    printf("moment %.17g\n", moment);
    fflush(stdout);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    MPI_Comm_free(&comm);
    return MPI_Finalize();
}
