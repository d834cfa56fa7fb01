/* Each case hangs on two ranks, in a call on a window. */
#include "windows.h"

/* Each rank holds its own lock and wants the other's. */
WINDOW_CASE(crossed_locks) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, win);
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, win);
}

WINDOW_CASE(nobody_starts) {
    MPI_Win_post(group_of(next), 0, win);
    MPI_Win_wait(win);
}

WINDOW_CASE(lone_fence) {
    if (rank == 0) MPI_Win_fence(0, win);
    else MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

TEST_MAIN(CASE(crossed_locks), CASE(nobody_starts), CASE(lone_fence))
