/* Many operations at many sizes: sweep fresh|still GROUP...
 *
 * Rank 0 prints a line for each cell: operation, bytes, seconds. With `fresh` a sender writes its data
 * before each round and a receiver reads it afterwards, as applications do; with `still` neither does, as
 * in the OSU and Intel benchmarks. A rank's partner is in the other half of the job. */
#include "mpi_check.h"

enum { MOST = 2 << 20, MOST_A_BLOCK = 256 << 10, ACCUMULATES = 16 };
/* How much of its buffers a rank uses in a round, in units of the cell's size. */
enum share { NOTHING, ONE, TWO, ALL, ONE_AT_ROOT, ALL_AT_ROOT, ONE_ELSEWHERE };

static char *source, *target;
static int bytes, root, partner, *counts, *offsets;
static MPI_Win window;

static void pingpong(void) {
    if (rank < partner) MPI_Send(source, bytes, MPI_BYTE, partner, 0, WORLD);
    MPI_Recv(target, bytes, MPI_BYTE, partner, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank > partner) MPI_Send(source, bytes, MPI_BYTE, partner, 0, WORLD);
}

static void sendrecv(void) {
    MPI_Sendrecv(source, bytes, MPI_BYTE, partner, 0, target, bytes, MPI_BYTE, partner, 0, WORLD, MPI_STATUS_IGNORE);
}

static void halo(void) {
    MPI_Request open[4];
    int above = (rank + 1) % size, below = (rank + size - 1) % size;
    MPI_Irecv(target, bytes, MPI_BYTE, above, 0, WORLD, open);
    MPI_Isend(source, bytes, MPI_BYTE, above, 1, WORLD, open + 1);
    MPI_Irecv(target + bytes, bytes, MPI_BYTE, below, 1, WORLD, open + 2);
    MPI_Isend(source + bytes, bytes, MPI_BYTE, below, 0, WORLD, open + 3);
    MPI_Waitall(4, open, MPI_STATUSES_IGNORE);
}

#define SUMS bytes / 8, MPI_DOUBLE, MPI_SUM
#define BLOCKS source, bytes, MPI_BYTE, target, bytes, MPI_BYTE
static void barrier(void) { MPI_Barrier(WORLD); }
static void bcast(void) { MPI_Bcast(rank == root ? source : target, bytes, MPI_BYTE, root, WORLD); }
static void reduce(void) { MPI_Reduce(source, target, SUMS, root, WORLD); }
static void allreduce(void) { MPI_Allreduce(source, target, SUMS, WORLD); }
static void reduce_scatter(void) { MPI_Reduce_scatter_block(source, target, SUMS, WORLD); }
static void gather(void) { MPI_Gather(BLOCKS, root, WORLD); }
static void scatter(void) { MPI_Scatter(BLOCKS, root, WORLD); }
static void allgather(void) { MPI_Allgather(BLOCKS, WORLD); }
static void allgatherv(void) { MPI_Allgatherv(source, bytes, MPI_BYTE, target, counts, offsets, MPI_BYTE, WORLD); }
static void alltoall(void) { MPI_Alltoall(BLOCKS, WORLD); }
static void alltoallv(void) {
    MPI_Alltoallv(source, counts, offsets, MPI_BYTE, target, counts, offsets, MPI_BYTE, WORLD);
}

static void put(void) { MPI_Put(source, bytes, MPI_BYTE, partner, 0, bytes, MPI_BYTE, window); }
static void get(void) { MPI_Get(target, bytes, MPI_BYTE, partner, 0, bytes, MPI_BYTE, window); }
static void fetch_and_op(void) { MPI_Fetch_and_op(source, target, MPI_LONG, partner, 0, MPI_SUM, window); }
static void accumulate(void) {
    for (int nth = 0; nth < ACCUMULATES; nth++) MPI_Accumulate(source, bytes / 8, MPI_DOUBLE, partner, 0, SUMS, window);
}

static const struct operation {
    const char *group, *name;
    void (*call)(void);
    int longest;
    enum share written, read;
} OPERATIONS[] = {
    {"p2p", "pingpong", pingpong, MOST, ONE, ONE},
    {"p2p", "sendrecv", sendrecv, MOST, ONE, ONE},
    {"p2p", "halo", halo, MOST, TWO, TWO},
    {"collective", "barrier", barrier, 8, NOTHING, NOTHING},
    {"collective", "bcast", bcast, MOST, ONE_AT_ROOT, ONE_ELSEWHERE},
    {"collective", "reduce", reduce, MOST, ONE, ONE_AT_ROOT},
    {"collective", "allreduce", allreduce, MOST, ONE, ONE},
    {"collective", "reduce_scatter", reduce_scatter, MOST_A_BLOCK, ALL, ONE},
    {"collective", "gather", gather, MOST_A_BLOCK, ONE, ALL_AT_ROOT},
    {"collective", "scatter", scatter, MOST_A_BLOCK, ALL_AT_ROOT, ONE},
    {"collective", "allgather", allgather, MOST_A_BLOCK, ONE, ALL},
    {"collective", "allgatherv", allgatherv, MOST_A_BLOCK, ONE, ALL},
    {"collective", "alltoall", alltoall, MOST_A_BLOCK, ALL, ALL},
    {"collective", "alltoallv", alltoallv, MOST_A_BLOCK, ALL, ALL},
    {"rma", "put", put, MOST_A_BLOCK, ONE, NOTHING},
    {"rma", "get", get, MOST_A_BLOCK, NOTHING, ONE},
    {"rma", "accumulate", accumulate, 32 << 10, ONE, NOTHING},
    {"rma", "fetch_and_op", fetch_and_op, 8, ONE, ONE},
};

static long length_of(enum share share) {
    const int blocks[] = {0, 1, 2, size, rank == root, rank == root ? size : 0, rank != root};
    return (long)bytes * blocks[share];
}

static void one_round(const struct operation *operation, int is_fresh) {
    root = root + 1 < size ? root + 1 : 0;
    /* The doubles stay at or just above 1, so that none becomes subnormal and slow. */
    for (long line = is_fresh ? length_of(operation->written) : 0; line > 0; line -= 64) source[(line - 1) & -64] ^= 1;
    operation->call();
    if (window != MPI_WIN_NULL) MPI_Win_flush(partner, window);
    for (long line = is_fresh ? length_of(operation->read) : 0; line > 0; line -= 64) (void)((volatile char *)target)[line - 1];
}

/* From the first batch of at least four rounds that takes the slowest rank 20 ms. */
static double seconds_a_round(const struct operation *operation, int is_fresh) {
    double elapsed = 0;
    long rounds = 1;
    while (elapsed < 0.02 || rounds < 4) {
        rounds *= 2;
        MPI_Barrier(WORLD);
        double start = MPI_Wtime();
        for (long round = 0; round < rounds; round++) one_round(operation, is_fresh);
        double mine = MPI_Wtime() - start;
        MPI_Allreduce(&mine, &elapsed, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    }
    return elapsed / (double)rounds;
}

static void *filled(void *memory, size_t length) {
    for (size_t nth = 0; nth < length / sizeof(double); nth++) ((double *)memory)[nth] = 1;
    return memory;
}

static void measure(const struct operation *operation, int is_fresh) {
    static const int SIZES[] = {8, 256, 4 << 10, 32 << 10, MOST_A_BLOCK, MOST};
    void *exposed = NULL;
    window = MPI_WIN_NULL;
    if (!strcmp(operation->group, "rma")) {
        MPI_Alloc_mem(MOST, MPI_INFO_NULL, &exposed);
        MPI_Win_create(filled(exposed, MOST), MOST, 1, MPI_INFO_NULL, WORLD, &window);
        MPI_Win_lock_all(0, window);
    }
    for (int nth = 0; nth < (int)LENGTH(SIZES) && (bytes = SIZES[nth]) <= operation->longest; nth++) {
        for (int peer = 0; peer < size; peer++) counts[peer] = bytes, offsets[peer] = peer * bytes;
        double seconds = seconds_a_round(operation, is_fresh);
        if (rank == 0) printf("%s %d %.5g\n", operation->name, bytes, seconds);
    }
    if (exposed) {
        MPI_Win_unlock_all(window);
        MPI_Win_free(&window);
        MPI_Free_mem(exposed);
    }
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    rank = rank_in(WORLD), size = size_of(WORLD), partner = (rank + size / 2) % size;
    CHECK(argc > 2 && size % 2 == 0);
    size_t length = 2 * MOST + (size_t)size * MOST_A_BLOCK;
    source = filled(allocate(length), length), target = filled(allocate(length), length);
    counts = allocate(size * sizeof *counts), offsets = allocate(size * sizeof *offsets);
    for (int group = 2; group < argc; group++)
        for (int nth = 0; nth < (int)LENGTH(OPERATIONS); nth++)
            if (!strcmp(OPERATIONS[nth].group, argv[group])) measure(OPERATIONS + nth, !strcmp(argv[1], "fresh"));
    return MPI_Finalize();
}
