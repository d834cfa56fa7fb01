/* Counts beyond 2^31, between two ranks. */
#include "mpi_check.h"

static const MPI_Count BYTES = ((MPI_Count)1 << 31) + 4099, STEP = 1048573;

/* Sparse marks, so that most of the sender's pages are never touched. */
static void mark(char *data, int seed) {
    for (MPI_Count at = BYTES - 1; at >= 0; at -= STEP) data[at] = (char)pattern_byte(at, seed);
}

static void check_marks(const char *data, int seed) {
    for (MPI_Count at = BYTES - 1; at >= 0; at -= STEP) CHECK(data[at] == (char)pattern_byte(at, seed));
}

static void over_two_gibibytes(void) {
    char *data = allocate(BYTES);
    if (rank == 0) {
        mark(data, 1);
        MPI_Send_c(data, BYTES, MPI_BYTE, 1, 0, WORLD);
        mark(data, 2);
    } else {
        MPI_Status status;
        MPI_Count count;
        MPI_Recv_c(data, BYTES, MPI_BYTE, 0, 0, WORLD, &status);
        MPI_Get_count_c(&status, MPI_BYTE, &count);
        CHECK_EQ(count, BYTES);
        CHECK_EQ(count_of(&status, MPI_BYTE), MPI_UNDEFINED);
        check_marks(data, 1);
    }
    MPI_Bcast_c(data, BYTES, MPI_BYTE, 0, WORLD);
    check_marks(data, 2);
    free(data);
}

TEST_MAIN(CASE(over_two_gibibytes))
