/* What each one-sided operation does to the memory of its target. */
#include "windows.h"

static int local[CELLS], fetched[CELLS];

WINDOW_CASE(put_and_get) {
    for (int count = 1; count <= CELLS; count = count * 20 - 7) {
        size_t bytes = (size_t)count * sizeof(int);
        fill_pattern(local, bytes, (unsigned)(rank + count));
        MPI_Win_fence(0, win);
        MPI_Put(local, count, MPI_INT, next, cell(next, CELLS - count), count, MPI_INT, win);
        MPI_Put(local, count, MPI_INT, MPI_PROC_NULL, 0, count, MPI_INT, win);
        MPI_Win_fence(0, win);
        CHECK_PATTERN(cells + CELLS - count, bytes, (unsigned)(previous + count));
        MPI_Get(fetched, count, MPI_INT, next, cell(next, CELLS - count), count, MPI_INT, win);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
        CHECK_PATTERN(fetched, bytes, (unsigned)(rank + count));
    }
}

static MPI_Datatype every(int stride, int count) {
    MPI_Datatype type;
    MPI_Type_vector(count, 1, stride, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

WINDOW_CASE(strided) {
    enum { COUNT = 5000 };
    MPI_Datatype second = every(2, COUNT), third = every(3, COUNT);
    for (int at = 0; at < COUNT; at++) local[2 * at] = rank + at, fetched[2 * at + 1] = -1;
    MPI_Win_fence(0, win);
    MPI_Put(local, 1, second, next, cell(next, 1), 1, third, win);
    MPI_Win_fence(0, win);
    MPI_Get_accumulate(local, 1, second, fetched, 1, second, next, cell(next, 1), 1, third, MPI_SUM, win);
    MPI_Type_free(&second);
    MPI_Type_free(&third);
    MPI_Win_fence(0, win);
    for (int at = 0; at < COUNT; at++) {
        CHECK(cells[3 * at] == 0 && cells[3 * at + 1] == 2 * (previous + at) && cells[3 * at + 2] == 0);
        CHECK(fetched[2 * at] == rank + at && fetched[2 * at + 1] == -1);
    }
}

WINDOW_CASE(everyone_accumulates) {
    for (int at = 0; at < CELLS; at++) local[at] = at + rank;
    MPI_Win_fence(0, win);
    for (int round = 0; round < 2; round++) MPI_Accumulate(local, CELLS, MPI_INT, 0, cell(0, 0), CELLS, MPI_INT, MPI_SUM, win);
    MPI_Win_fence(0, win);
    for (int at = 0; at < CELLS && rank == 0; at++) CHECK_EQ(cells[at], 2 * at * size + size * (size - 1));
}

/* The two fields of each pair lie apart, yet the operator sees them together. */
WINDOW_CASE(padded_pairs) {
    enum { COUNT = 3001 };
    static struct pair { short value; int index; } pairs[COUNT];
    for (int at = 0; at < COUNT; at++) pairs[at] = (struct pair){at % size == rank ? 9 : 1, rank};
    MPI_Win_fence(0, win);
    MPI_Accumulate(pairs, COUNT, MPI_SHORT_INT, 0, cell(0, 0), COUNT, MPI_SHORT_INT, MPI_MAXLOC, win);
    MPI_Win_fence(0, win);
    memcpy(pairs, cells, sizeof pairs);
    for (int at = 0; at < COUNT && rank == 0; at++) CHECK(pairs[at].value == 9 && pairs[at].index == at % size);
}

WINDOW_CASE(accumulations_keep_their_order) {
    int values[] = {5, 3, 4}, seen;
    MPI_Win_lock(MPI_LOCK_SHARED, next, 0, win);
    MPI_Accumulate(&values[0], 1, MPI_INT, next, cell(next, 7), 1, MPI_INT, MPI_REPLACE, win);
    MPI_Accumulate(&values[1], 1, MPI_INT, next, cell(next, 7), 1, MPI_INT, MPI_PROD, win);
    MPI_Accumulate(&values[2], 1, MPI_INT, next, cell(next, 7), 1, MPI_INT, MPI_SUM, win);
    MPI_Fetch_and_op(NULL, &seen, MPI_INT, next, cell(next, 7), MPI_NO_OP, win);
    MPI_Win_unlock(next, win);
    CHECK_EQ(seen, 19);
}

WINDOW_CASE(every_ticket_is_drawn_once) {
    enum { DRAWS = 200 };
    int one = 1, ticket, drawn[DRAWS * size];
    memset(drawn, 0, sizeof drawn);
    MPI_Win_lock_all(0, win);
    for (int draw = 0; draw < DRAWS; draw++) {
        MPI_Fetch_and_op(&one, &ticket, MPI_INT, 0, cell(0, 0), MPI_SUM, win);
        MPI_Win_flush_local(0, win);
        CHECK(ticket >= 0 && ticket < DRAWS * size);
        drawn[ticket]++;
    }
    MPI_Win_unlock_all(win);
    MPI_Allreduce(MPI_IN_PLACE, drawn, DRAWS * size, MPI_INT, MPI_SUM, WORLD);
    for (int at = 0; at < DRAWS * size; at++) CHECK_EQ(drawn[at], 1);
}

WINDOW_CASE(compare_and_swap_has_one_winner) {
    int mark = rank + 1, unclaimed = 0, found, winners;
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
    MPI_Compare_and_swap(&mark, &unclaimed, &found, MPI_INT, 0, cell(0, 3), win);
    MPI_Win_unlock(0, win);
    int verdict[2] = {found == 0, found ? found : mark}, sums[2];
    MPI_Allreduce(verdict, sums, 2, MPI_INT, MPI_SUM, WORLD);
    winners = sums[0];
    CHECK(winners == 1 && sums[1] == verdict[1] * size);
}

WINDOW_CASE(requests) {
    enum { COUNT = 30000 };
    MPI_Request pending[2];
    MPI_Win_lock_all(0, win);
    for (int at = 0; at < COUNT; at++) local[at] = at;
    MPI_Rput(local, COUNT, MPI_INT, next, cell(next, 0), COUNT, MPI_INT, win, &pending[0]);
    MPI_Rget(fetched, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, win, &pending[1]);
    MPI_Waitall(2, pending, MPI_STATUSES_IGNORE);
    MPI_Win_flush(next, win);
    MPI_Raccumulate(local, COUNT, MPI_INT, next, cell(next, 0), COUNT, MPI_INT, MPI_SUM, win, &pending[0]);
    MPI_Rget_accumulate(local, COUNT, MPI_INT, fetched, COUNT, MPI_INT, next, cell(next, 0), COUNT, MPI_INT, MPI_SUM, win,
                        &pending[1]);
    MPI_Waitall(2, pending, MPI_STATUSES_IGNORE);
    for (int at = 0; at < COUNT; at++) CHECK_EQ(fetched[at], 2 * at);
    MPI_Win_flush_all(win);
    MPI_Rget(fetched, COUNT, MPI_INT, next, cell(next, 0), COUNT, MPI_INT, win, &pending[0]);
    MPI_Wait(&pending[0], MPI_STATUS_IGNORE);
    for (int at = 0; at < COUNT; at++) CHECK_EQ(fetched[at], 3 * at);
    MPI_Win_unlock_all(win);
}

WINDOW_CASE(attributes) {
    int found, *unit, *kind, dynamic = flavour == MPI_WIN_FLAVOR_DYNAMIC;
    MPI_Aint *bytes;
    void *base;
    MPI_Win_get_attr(win, MPI_WIN_BASE, &base, &found);
    CHECK(found && base == (dynamic ? MPI_BOTTOM : cells));
    MPI_Win_get_attr(win, MPI_WIN_SIZE, &bytes, &found);
    CHECK(found && *bytes == (dynamic ? 0 : CELLS * (MPI_Aint)sizeof(int)));
    MPI_Win_get_attr(win, MPI_WIN_DISP_UNIT, &unit, &found);
    CHECK(found && *unit == (dynamic ? 1 : (int)sizeof(int)));
    MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, &kind, &found);
    CHECK(found && *kind == flavour);
    MPI_Win_get_attr(win, MPI_WIN_MODEL, &kind, &found);
    CHECK(found && *kind == MPI_WIN_UNIFIED);
}

/* Rank r asks for r integers, which follow each other in memory. */
static void shared_memory_is_contiguous(void) {
    int *mine, *first, *theirs, unit;
    MPI_Aint bytes;
    if (!all_are_near()) return;
    MPI_Win_allocate_shared(rank * (MPI_Aint)sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &mine, &win);
    MPI_Win_fence(0, win);
    for (int at = 0; at < rank; at++) mine[at] = rank;
    MPI_Win_fence(0, win);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &first);
    CHECK_EQ(bytes, size > 1 ? sizeof(int) : 0);
    for (int peer = 1; peer < size; peer++) {
        MPI_Win_shared_query(win, peer, &bytes, &unit, &theirs);
        CHECK(bytes == peer * (MPI_Aint)sizeof(int) && unit == sizeof(int) && theirs == first + peer * (peer - 1) / 2);
        CHECK_EQ(theirs[peer - 1], peer);
    }
    MPI_Win_free(&win);
}

TEST_MAIN(CASE(put_and_get), CASE(strided), CASE(everyone_accumulates), CASE(padded_pairs),
          CASE(accumulations_keep_their_order), CASE(every_ticket_is_drawn_once),
          CASE(compare_and_swap_has_one_winner), CASE(requests), CASE(attributes), CASE(shared_memory_is_contiguous))
