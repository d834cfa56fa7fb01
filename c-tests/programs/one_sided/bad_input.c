/* Access outside a window or an epoch is refused, and leaves the window usable. */
#include "windows.h"

static int data[4];

static int put_at(MPI_Aint displacement, int count) {
    return MPI_Put(data, count, MPI_INT, next, displacement, count, MPI_INT, win);
}

/* Only its target knows what a dynamic window holds, so the error may wait for the flush. */
static int put_and_flush(MPI_Aint displacement, int count) {
    int issued = put_at(displacement, count), flushed = MPI_Win_flush(next, win);
    return issued ? issued : flushed;
}

WINDOW_CASE(out_of_range) {
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, win);
    CHECK_CLASS(put_and_flush(cell(next, CELLS - 1), 2), MPI_ERR_RMA_RANGE);
    CHECK_CLASS(put_and_flush(cell(next, CELLS - 1), 1), MPI_SUCCESS);
    CHECK_CLASS(put_and_flush(cell(next, CELLS), 0), MPI_SUCCESS);
    CHECK_CLASS(put_and_flush(INTPTR_MAX, 1), MPI_ERR_RMA_RANGE);
    if (flavour != MPI_WIN_FLAVOR_DYNAMIC) CHECK_CLASS(put_at(-1, 1), MPI_ERR_DISP);
    CHECK_CLASS(MPI_Put(data, 1, MPI_INT, size, 0, 1, MPI_INT, win), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Put(data, 2, MPI_INT, next, cell(next, 0), 1, MPI_INT, win), MPI_ERR_TRUNCATE);
    CHECK_CLASS(MPI_Accumulate(data, 1, MPI_FLOAT, next, cell(next, 0), 1, MPI_FLOAT, MPI_BOR, win), MPI_ERR_OP);
    CHECK_CLASS(MPI_Accumulate(data, 1, MPI_DOUBLE, next, cell(next, 0), 2, MPI_INT, MPI_SUM, win), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Compare_and_swap(data, data + 1, data + 2, MPI_FLOAT, next, cell(next, 0), win), MPI_ERR_TYPE);
    if (flavour == MPI_WIN_FLAVOR_DYNAMIC) {
        CHECK_CLASS(MPI_Win_attach(win, cells + 1, 4), MPI_ERR_RMA_ATTACH);
        MPI_Barrier(WORLD);
        MPI_Win_detach(win, cells);
        MPI_Barrier(WORLD);
        CHECK_CLASS(put_and_flush(cell(next, 0), 1), MPI_ERR_RMA_RANGE);
    } else {
        CHECK_CLASS(MPI_Win_attach(win, data, 4), MPI_ERR_RMA_FLAVOR);
    }
    MPI_Win_unlock_all(win);
}

WINDOW_CASE(out_of_epoch) {
    MPI_Request request;
    MPI_Group self = group_of(rank);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    CHECK_CLASS(put_at(cell(next, 0), 1), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Rput(data, 1, MPI_INT, next, cell(next, 0), 1, MPI_INT, win, &request), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_unlock(next, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_unlock_all(win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_flush(next, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_complete(win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_wait(win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_lock(12345, next, 0, win), MPI_ERR_LOCKTYPE);
    CHECK_CLASS(MPI_Win_fence(-1, win), MPI_ERR_ASSERT);

    MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win);
    if (size > 1) CHECK_CLASS(put_at(cell(next, 0), 1), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_lock_all(0, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_start(self, 0, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_fence(0, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_free(&win), MPI_ERR_RMA_SYNC);
    MPI_Win_unlock(rank, win);

    MPI_Win_fence(0, win);
    CHECK_CLASS(MPI_Win_flush_all(win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(put_at(cell(next, 0), 1), MPI_SUCCESS);
    CHECK_CLASS(MPI_Win_lock(MPI_LOCK_SHARED, next, 0, win), MPI_ERR_RMA_SYNC);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    CHECK_CLASS(put_at(cell(next, 0), 1), MPI_ERR_RMA_SYNC);
    MPI_Group_free(&self);
}

static void creation(void) {
    void *base;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Win_create(data, -1, 1, MPI_INFO_NULL, WORLD, &win), MPI_ERR_SIZE);
    CHECK_CLASS(MPI_Win_create(data, 4, 0, MPI_INFO_NULL, WORLD, &win), MPI_ERR_DISP);
    CHECK_CLASS(MPI_Win_allocate(rank ? 8 : INTPTR_MAX / 2, 1, MPI_INFO_NULL, WORLD, &base, &win), MPI_ERR_NO_MEM);
}

TEST_MAIN(CASE(out_of_range), CASE(out_of_epoch), CASE(creation))
