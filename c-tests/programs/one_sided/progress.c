/* Access that needs nothing of its target, and access from several threads. */
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "windows.h"

/* Rank 0 makes no MPI call until every other rank has finished a whole epoch on it. */
WINDOW_CASE(target_only_computes) {
    int one = 1;
    if (rank == 0) {
        while (__atomic_load_n(&cells[0], __ATOMIC_ACQUIRE) < size - 1) sleep_ms(1);
        CHECK_EQ(cells[1], size - 1);
        return;
    }
    for (int index = 1; index >= 0; index--) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Accumulate(&one, 1, MPI_INT, 0, cell(0, index), 1, MPI_INT, MPI_SUM, win);
        MPI_Win_unlock(0, win);
    }
}

/* A rank that only polls its window still moves the message that its peer waits for. */
WINDOW_CASE(polling_makes_progress) {
    static char message[1 << 20];
    MPI_Request request;
    int one = 1;
    MPI_Win_lock_all(0, win);
    MPI_Irecv(message, sizeof message, MPI_BYTE, previous, 0, WORLD, &request);
    if (rank == 0) MPI_Ssend(cells + 1, sizeof message, MPI_BYTE, next, 0, WORLD);
    if (rank == 0) MPI_Accumulate(&one, 1, MPI_INT, next, cell(next, 0), 1, MPI_INT, MPI_SUM, win);
    MPI_Win_flush_all(win);
    while (rank == 1 && !cells[0]) MPI_Win_sync(win);
    if (rank != 0) MPI_Send(NULL, 0, MPI_BYTE, next, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_unlock_all(win);
}

/* Secret memory, where the kernel has it, is like a device's: no other process can copy it. */
static void memory_that_the_kernel_cannot_copy(void) {
    int fd = -1, *page = MAP_FAILED, plain = 0;
#ifdef SYS_memfd_secret
    fd = (int)syscall(SYS_memfd_secret, 0);
#endif
    if (fd >= 0 && !ftruncate(fd, sizeof(int))) page = mmap(NULL, sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    int *mine = page == MAP_FAILED ? &plain : page;
    MPI_Win_create(mine, sizeof(int), 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_fence(0, win);
    MPI_Put(&size, 1, MPI_INT, (rank + 1) % size, 0, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    CHECK_EQ(*mine, size);
    MPI_Win_free(&win);
}

enum { THREADS = 3, ADDITIONS = 200 };

static void *add(void *unused) {
    int one = 1, before, last = -1;
    for (int round = 0; round < ADDITIONS; round++, last = before) {
        before = -1;
        MPI_Fetch_and_op(&one, &before, MPI_INT, 0, cell(0, 0), MPI_SUM, win);
        MPI_Win_flush(0, win);
        CHECK(before > last);
    }
    return unused;
}

WINDOW_CASE(threads_share_an_epoch) {
    pthread_t threads[THREADS];
    MPI_Win_lock_all(0, win);
    for (int at = 0; at < THREADS; at++) CHECK_EQ(pthread_create(&threads[at], NULL, add, NULL), 0);
    for (int at = 0; at < THREADS; at++) pthread_join(threads[at], NULL);
    MPI_Win_unlock_all(win);
    MPI_Barrier(WORLD);
    CHECK_EQ(cells[0], rank == 0 ? THREADS * ADDITIONS * size : 0);
}

TEST_MAIN_AT(MPI_THREAD_MULTIPLE, CASE(target_only_computes), CASE(polling_makes_progress),
             CASE(memory_that_the_kernel_cannot_copy), CASE(threads_share_an_epoch))
