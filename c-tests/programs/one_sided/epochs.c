/* What each kind of synchronization guarantees. */
#include "windows.h"

WINDOW_CASE(post_start_complete_wait) {
    MPI_Group origin = group_of(previous), target = group_of(next);
    for (int round = 1; round <= 20; round++) {
        int value = round * 100 + rank, done = 0, promised = round % 4 == 0 ? MPI_MODE_NOCHECK : 0;
        if (round == 3 && rank == 0) sleep_ms(20);
        cells[0] = -1;
        MPI_Win_post(origin, promised, win);
        if (promised) MPI_Barrier(WORLD);
        MPI_Win_start(target, promised, win);
        if (round % 5) MPI_Put(&value, 1, MPI_INT, next, cell(next, 0), 1, MPI_INT, win);
        MPI_Win_complete(win);
        if (round % 2) MPI_Win_wait(win);
        else while (!done) MPI_Win_test(win, &done);
        CHECK_EQ(cells[0], round % 5 ? round * 100 + previous : -1);
    }
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
}

static int read_cell(int owner, int index) {
    int value;
    MPI_Get(&value, 1, MPI_INT, owner, cell(owner, index), 1, MPI_INT, win);
    MPI_Win_flush(owner, win);
    return value;
}

static void write_cell(int owner, int index, int value) {
    MPI_Put(&value, 1, MPI_INT, owner, cell(owner, index), 1, MPI_INT, win);
    MPI_Win_flush(owner, win);
}

/* Writers raise two cells one after the other; readers never see them differ. */
WINDOW_CASE(exclusive_locks_exclude) {
    enum { ROUNDS = 50 };
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        for (int index = 0; index < 2; index++) write_cell(0, index, read_cell(0, index) + 1);
        MPI_Win_unlock(0, win);
        if (round % 2) MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
        else MPI_Win_lock_all(0, win);
        CHECK_EQ(read_cell(0, 0), read_cell(0, 1));
        if (round % 2) MPI_Win_unlock(0, win);
        else MPI_Win_unlock_all(win);
    }
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, rank, MPI_MODE_NOCHECK, win);
    CHECK_EQ(cells[1], rank == 0 ? ROUNDS * size : 0);
    MPI_Win_unlock(rank, win);
}

WINDOW_CASE(shared_locks_overlap) {
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
    if (size > 1) MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win);
    write_cell(0, rank, rank + 1);
    MPI_Barrier(WORLD);
    CHECK_EQ(read_cell(0, next), next + 1);
    MPI_Win_unlock(0, win);
    if (size > 1) MPI_Win_unlock(1, win);
}

/* Readers that poll under shared locks do not keep the writer out. */
WINDOW_CASE(a_writer_gets_its_turn) {
    for (int seen = 0; !seen;) {
        MPI_Win_lock(rank == 0 ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, size - 1, 0, win);
        if (rank == 0) write_cell(size - 1, 0, 1);
        seen = read_cell(size - 1, 0);
        MPI_Win_unlock(size - 1, win);
    }
}

TEST_MAIN(CASE(post_start_complete_wait), CASE(exclusive_locks_exclude), CASE(shared_locks_overlap),
          CASE(a_writer_gets_its_turn))
