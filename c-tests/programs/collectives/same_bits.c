/* A floating-point sum has the same bits on every rank, in every form and at every length. */
#include <math.h>

#include "forms.h"

static double terms[MOST_COUNT], sums[MOST_COUNT], reference[MOST_COUNT];

/* Of very different magnitudes, so that the order of additions shows. */
static void draw_terms(void) {
    uint64_t random = rank + 1;
    for (int at = 0; at < MOST_COUNT; at++)
        terms[at] = ldexp(random_below(&random, 1 << 30) / 3.0 - 1e8, (int)random_below(&random, 40));
}

static void sum_again(void) {
    memcpy(sums, terms, count * sizeof *sums);
    COLLECTIVE(Allreduce, Iallreduce, in_place ? MPI_IN_PLACE : terms, sums, count, MPI_DOUBLE, MPI_SUM, WORLD);
    CHECK(!memcmp(sums, reference, count * sizeof *sums));
    COLLECTIVE(Reduce, Ireduce, terms, sums, count, MPI_DOUBLE, MPI_SUM, root, WORLD);
    CHECK(rank != root || !memcmp(sums, reference, count * sizeof *sums));
    COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, terms, sums, count, MPI_DOUBLE, MPI_SUM, WORLD);
    CHECK(!memcmp(sums, reference + rank * count, count * sizeof *sums));
}

/* The digest lets the caller compare runs. */
static void sums_agree(void) {
    uint64_t digest = 0;
    draw_terms();
    MPI_Allreduce(terms, reference, MOST_COUNT, MPI_DOUBLE, MPI_SUM, WORLD);
    MPI_Bcast(reference, MOST_COUNT, MPI_DOUBLE, 0, WORLD);
    for_each_variant(sum_again);
    for (size_t at = 0; at < sizeof reference; at++) digest = digest * 31 + ((unsigned char *)reference)[at];
    if (rank == 0) printf("digest %llx\n", (unsigned long long)digest);
}

TEST_MAIN(CASE(sums_agree))
