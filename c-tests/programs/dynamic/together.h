/* Puts an intercommunicator between two jobs through messages, collectives, a window and a file. */
#include <mpi.h>
#include <unistd.h>

#include "../check.h"

static inline int rank_in(MPI_Comm comm) {
    int rank;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

static inline int size_of(MPI_Comm comm) {
    int size;
    MPI_Comm_size(comm, &size);
    return size;
}

static inline int remote_size_of(MPI_Comm comm) {
    int size;
    MPI_Comm_remote_size(comm, &size);
    return size;
}

static inline int class_of(int code) {
    int class;
    MPI_Error_class(code, &class);
    return class;
}

static inline void every_pair_exchanges(MPI_Comm inter, int bytes) {
    int rank = rank_in(inter), others = remote_size_of(inter);
    char *out = allocate(bytes), *in = allocate((size_t)bytes * others);
    MPI_Request *requests = allocate(2 * others * sizeof *requests);
    fill_pattern(out, bytes, rank);
    for (int other = 0; other < others; other++) {
        MPI_Isend(out, bytes, MPI_BYTE, other, 1, inter, &requests[2 * other]);
        MPI_Irecv(in + (size_t)bytes * other, bytes, MPI_BYTE, other, 1, inter, &requests[2 * other + 1]);
    }
    for (int nth = 0; nth < 2 * others; nth++) MPI_Wait(&requests[nth], MPI_STATUS_IGNORE);
    for (int other = 0; other < others; other++) CHECK_PATTERN(in + (size_t)bytes * other, bytes, other);
    free(out), free(in), free(requests);
}

static inline void collectives(MPI_Comm all) {
    enum { COUNT = 20000 };
    int rank = rank_in(all), size = size_of(all), *numbers = allocate(COUNT * sizeof(int));
    for (int count = 1; count <= COUNT; count *= COUNT) {
        for (int at = 0; at < count; at++) numbers[at] = rank + at;
        MPI_Allreduce(MPI_IN_PLACE, numbers, count, MPI_INT, MPI_SUM, all);
        for (int at = 0; at < count; at++) CHECK_EQ(numbers[at], size * at + size * (size - 1) / 2);
    }
    for (int at = 0; at < size; at++) numbers[at] = 100 * rank + at;
    MPI_Alltoall(numbers, 1, MPI_INT, numbers + size, 1, MPI_INT, all);
    for (int at = 0; at < size; at++) CHECK_EQ(numbers[size + at], 100 * at + rank);
    free(numbers);
}

static inline void window_and_file(MPI_Comm all) {
    int rank = rank_in(all), size = size_of(all), next = (rank + 1) % size, own = 0, *allocated, found;
    MPI_Win windows[2];
    MPI_Win_create(&own, sizeof own, sizeof own, MPI_INFO_NULL, all, &windows[0]);
    MPI_Win_allocate(sizeof own, sizeof own, MPI_INFO_NULL, all, &allocated, &windows[1]);
    for (int nth = 0; nth < 2; nth++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, windows[nth]);
        MPI_Put(&next, 1, MPI_INT, next, 0, 1, MPI_INT, windows[nth]);
        MPI_Win_unlock(next, windows[nth]);
        MPI_Win_fence(0, windows[nth]);
        CHECK_EQ(nth ? *allocated : own, rank);
        MPI_Win_free(&windows[nth]);
    }
    char name[32];
    snprintf(name, sizeof name, "together-%d", getpid());
    MPI_Bcast(name, sizeof name, MPI_CHAR, 0, all);
    MPI_File file;
    CHECK_EQ(MPI_File_open(all, name, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file), 0);
    MPI_File_write_ordered(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_Barrier(all);
    MPI_File_read_at_all(file, next * sizeof next, &found, 1, MPI_INT, MPI_STATUS_IGNORE);
    CHECK_EQ(found, next);
    MPI_File_close(&file);
}

/* Returns how many of both groups share memory with this process. */
static inline int work_together(MPI_Comm inter, int is_high) {
    every_pair_exchanges(inter, 8);
    every_pair_exchanges(inter, 700000);
    int one = 1, others;
    MPI_Allreduce(&one, &others, 1, MPI_INT, MPI_SUM, inter);
    CHECK_EQ(others, remote_size_of(inter));

    MPI_Comm all, host;
    MPI_Intercomm_merge(inter, is_high, &all);
    CHECK_EQ(rank_in(all), rank_in(inter) + (is_high ? others : 0));
    collectives(all);
    window_and_file(all);

    MPI_Comm_split_type(all, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    int neighbours = size_of(host), *mine;
    MPI_Win shared;
    MPI_Win_allocate_shared(sizeof(int), sizeof(int), MPI_INFO_NULL, host, &mine, &shared);
    *mine = rank_in(host);
    MPI_Win_fence(0, shared);
    for (int at = 0; at < neighbours; at++) CHECK_EQ(mine[at - *mine], at);
    MPI_Win_free(&shared);
    MPI_Comm_free(&host);
    MPI_Comm_free(&all);
    return neighbours;
}
