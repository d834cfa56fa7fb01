/* Blocking collectives back to back, on any number of ranks: shared [block|cyclic|random]
 * The argument makes up a machine, with three ranks to a cache or with the ranks dealt out over eight. */
#include "mpi_check.h"

enum { MOST = 1 << 17 };

static double out[MOST], in[MOST];
static int round_;

/* Of very different magnitudes, so that the order of additions shows. */
static double value(int from, int to, int at) {
    uint32_t mixed = (((round_ * 331u + from) * 337u + to) * 347u + at) * 2654435761u;
    return (mixed / 3.0 - 7e8) * (1u << mixed % 29);
}

static void fill(double *block, int count, int from, int to) {
    for (int at = 0; at < count; at++) block[at] = value(from, to, at);
}

static void check_block(const double *block, int count, int from, int to) {
    for (int at = 0; at < count; at++) CHECK(block[at] == value(from, to, at));
}

static double tree_sum(int first, int ranks, int at) {
    int half = 1;
    while (2 * half < ranks) half *= 2;
    return ranks == 1 ? value(first, 0, at) : tree_sum(first, half, at) + tree_sum(first + half, ranks - half, at);
}

/* Of long vectors, each rank looks at other elements. */
static void check_sums(int count, int ranks, int offset) {
    for (int at = count < 64 ? 0 : rank % 7; at < count; at += count < 64 ? 1 : 7) CHECK(in[at] == tree_sum(0, ranks, offset + at));
}

static void one_call(MPI_Comm comm, uint64_t *random) {
    const int n = size_of(comm), me = rank_in(comm), root = (int)random_below(random, 1000) % n;
    const int whole = (int)random_below(random, 2u << random_below(random, n > 20 ? 13 : 17)), each = whole / n + whole % 2;
    const int uneven = (int)random_below(random, 2);
    int counts[n], starts[n];
    for (int peer = 0; peer < n; peer++) counts[peer] = uneven ? each * ((peer + root) % 3) / 2 : each, starts[peer] = peer * each;
    if (n * each > MOST) return;
#define EACH each, MPI_DOUBLE
#define LISTED counts, starts, MPI_DOUBLE
#define SUM MPI_DOUBLE, MPI_SUM
    switch (random_below(random, 11)) {
    case 0: MPI_Barrier(comm); break;
    case 1:
        if (me == root) fill(in, whole, root, 0);
        MPI_Bcast(in, whole, MPI_DOUBLE, root, comm);
        check_block(in, whole, root, 0);
        break;
    case 2:
        fill(out, counts[me], me, 0);
        if (uneven) MPI_Gatherv(out, counts[me], MPI_DOUBLE, in, LISTED, root, comm);
        else MPI_Gather(out, EACH, in, EACH, root, comm);
        for (int peer = 0; me == root && peer < n; peer++) check_block(in + starts[peer], counts[peer], peer, 0);
        break;
    case 3:
        for (int peer = 0; me == root && peer < n; peer++) fill(out + starts[peer], counts[peer], root, peer);
        if (uneven) MPI_Scatterv(out, LISTED, in, counts[me], MPI_DOUBLE, root, comm);
        else MPI_Scatter(out, EACH, in, EACH, root, comm);
        check_block(in, counts[me], root, me);
        break;
    case 4:
        fill(out, counts[me], me, 0);
        if (uneven) MPI_Allgatherv(out, counts[me], MPI_DOUBLE, in, LISTED, comm);
        else MPI_Allgather(out, EACH, in, EACH, comm);
        for (int peer = 0; peer < n; peer++) check_block(in + starts[peer], counts[peer], peer, 0);
        break;
    case 5:
        /* Some ranks have much for each other, and the rest little. */
        for (int peer = 0; peer < n; peer++) {
            counts[peer] = !uneven || (peer % 3 && me % 3) ? each : each % 3;
            fill(out + starts[peer], counts[peer], me, peer);
        }
        if (uneven) MPI_Alltoallv(out, LISTED, in, LISTED, comm);
        else MPI_Alltoall(out, EACH, in, EACH, comm);
        for (int peer = 0; peer < n; peer++) check_block(in + starts[peer], counts[peer], peer, me);
        break;
    case 6:
        fill(out, whole, me, 0);
        MPI_Reduce(out, in, whole, SUM, root, comm);
        if (me == root) check_sums(whole, n, 0);
        break;
    case 7:
        fill(uneven ? in : out, whole, me, 0);
        MPI_Allreduce(uneven ? MPI_IN_PLACE : out, in, whole, SUM, comm);
        check_sums(whole, n, 0);
        break;
    case 8: {
        int before = 0;
        for (int peer = 0; peer < me; peer++) before += counts[peer];
        fill(out, n * each, me, 0);
        MPI_Reduce_scatter(out, in, counts, SUM, comm);
        check_sums(counts[me], n, before);
        break;
    }
    case 9:
        fill(out, each, me, 0);
        (uneven ? MPI_Exscan : MPI_Scan)(out, in, each, SUM, comm);
        if (me >= uneven) check_sums(each, me + 1 - uneven, 0);
        break;
    /* The others run ahead until their boards are full, and fall asleep. */
    case 10: if (me == root && uneven) sleep_ms(1);
    }
}

int main(int argc, char **argv) {
    uint64_t random = 17;
    if (argc > 1) {
        char locality[40];
        int me = atoi(getenv("PMRT_RANK")), cache = argv[1][0] == 'b' ? me / 3 : argv[1][0] == 'c' ? me % 8 : me * me * 7 % 11;
        sprintf(locality, "%d:%d:%d", cache / 4, cache / 2, cache);
        setenv("PMRT_LOCALITY", locality, 1);
    }
    MPI_Init(&argc, &argv);
    rank = rank_in(WORLD), size = size_of(WORLD);
    /* More than have long arenas. Each is made anew now and then, on a board that was used before. */
    MPI_Comm comms[6] = {WORLD};
    for (int nth = 1; nth < (int)LENGTH(comms); nth++) MPI_Comm_dup(WORLD, comms + nth);
    for (round_ = 0; round_ < (size > 8 ? 200 : 600); round_++) {
        int nth = (int)random_below(&random, 2 * LENGTH(comms)) % 7 % LENGTH(comms);
        if (nth > 0 && random_below(&random, 16) == 0) {
            MPI_Comm_free(comms + nth);
            MPI_Comm_split(WORLD, nth == 1 && rank % 5 == 0, nth % 2 ? rank : rank * 7 % 11, comms + nth);
        }
        uint64_t own = random_below(&random, 1u << 30) + 1;
        one_call(comms[nth], &own);
    }
    /* Rooted calls in a row go round the slots many times. */
    for (round_ = 0; round_ < 300; round_++) {
        int count = round_ % 50 * 9;
        if (rank == 0) fill(in, count, 0, 0);
        MPI_Bcast(in, count, MPI_DOUBLE, 0, WORLD);
        check_block(in, count, 0, 0);
    }
    for (int nth = 1; nth < (int)LENGTH(comms); nth++) MPI_Comm_free(comms + nth);
    return MPI_Finalize();
}
