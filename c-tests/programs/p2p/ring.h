/* Neighbours on the ring of all ranks, and lengths that reach each transfer protocol. */
#ifndef RING_H
#define RING_H

#include "mpi_check.h"

#define NEXT ((rank + 1) % size)
#define PREVIOUS ((rank + size - 1) % size)

enum { LONGEST = (1 << 20) + 3 };
#define FOR_EACH_LENGTH(bytes)                                                                  \
    for (int index_ = 0, bytes; index_ < 6 && (bytes = sample_length(index_), 1); index_++)

static inline int sample_length(int index) {
    static const int lengths[] = {0, 1, 40, 3000, 70000, LONGEST};
    return lengths[index];
}

static inline void check_envelope(const MPI_Status *status, int source, int tag, int bytes) {
    CHECK_EQ(status->MPI_SOURCE, source);
    CHECK_EQ(status->MPI_TAG, tag);
    CHECK_EQ(count_of(status, MPI_BYTE), bytes);
}

static inline void check_empty(const MPI_Status *status) {
    check_envelope(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
}

#endif
