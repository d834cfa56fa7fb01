/* Small operations on plain memory, whose target is now inside MPI and now away. */
#include "mpi_check.h"

enum { ALL_ROUNDS = 6000, WORDS = 64 };

static void each_operation_takes_effect_once(void) {
    static long exposed[2 + 8 * WORDS];
    long one = 1, before, latest = -1, swaps = 0, all_swaps, mine[WORDS], back[WORDS];
    uint64_t seed = (uint64_t)rank + 1;
    MPI_Win win;
    MPI_Win_create(exposed, sizeof exposed, sizeof(long), MPI_INFO_NULL, WORLD, &win);
    MPI_Win_lock_all(0, win);
    for (long round = 0; round < ALL_ROUNDS / size; round++) {
        int count = 1 + (int)random_below(&seed, WORDS), next = (rank + 1) % size, at = 2 + rank * WORDS;
        for (int word = 0; word < count; word++) mine[word] = round * WORDS + word;
        MPI_Put(mine, count, MPI_LONG, next, at, count, MPI_LONG, win);
        MPI_Fetch_and_op(&one, &before, MPI_LONG, 0, 0, MPI_SUM, win);
        MPI_Win_flush_all(win);
        CHECK(before > latest);
        latest = before;
        MPI_Accumulate(mine, count, MPI_LONG, next, at, count, MPI_LONG, MPI_SUM, win);
        MPI_Win_flush(next, win);
        MPI_Get(back, count, MPI_LONG, next, at, count, MPI_LONG, win);
        MPI_Fetch_and_op(NULL, &before, MPI_LONG, 0, 1, MPI_NO_OP, win);
        MPI_Win_flush_all(win);
        for (int word = 0; word < count; word++) CHECK_EQ(back[word], 2 * mine[word]);
        long expected = before, wanted = before + 1;
        MPI_Compare_and_swap(&wanted, &expected, &before, MPI_LONG, 0, 1, win);
        MPI_Win_flush(0, win);
        swaps += before == expected;
        if (random_below(&seed, 200) == 0) sleep_ms(1);
    }
    MPI_Win_unlock_all(win);
    MPI_Allreduce(&swaps, &all_swaps, 1, MPI_LONG, MPI_SUM, WORLD);
    MPI_Win_free(&win);
    if (rank == 0) CHECK(exposed[0] == (long)size * (ALL_ROUNDS / size) && exposed[1] == all_swaps);
}

TEST_MAIN(CASE(each_operation_takes_effect_once))
