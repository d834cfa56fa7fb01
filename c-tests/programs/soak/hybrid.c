/* hybrid STEPS: ranks with uneven shares add up a series with OpenMP, and check the total in each step. */
#include "mpi_check.h"

int main(int argc, char **argv) {
    enum { TERMS = 200000 };
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    rank = rank_in(WORLD), size = size_of(WORLD);
    long first = (long)TERMS * rank * rank, end = (long)TERMS * (rank + 1) * (rank + 1);
    long terms = (long)TERMS * size * size;
    for (long step = 0; step < atol(argv[1]); step++) {
        long sum = 0;
#pragma omp parallel for reduction(+ : sum)
        for (long term = first; term < end; term++) sum += term + step;
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_LONG, MPI_SUM, WORLD);
        CHECK_EQ(sum, terms * (terms - 1) / 2 + terms * step);
    }
    if (rank == 0) puts("all sums are right");
    return MPI_Finalize();
}
