/* A handle is an address in this ABI, and a wrong one is an error all the same. */
#include "mpi_check.h"

static void wild_handles(void) {
    MPI_Comm copy, stale;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_dup(WORLD, &copy);
    stale = copy;
    MPI_Comm_free(&copy);
    CHECK_EQ(MPI_Barrier(stale), MPI_ERR_COMM);
    CHECK_EQ(MPI_Barrier((MPI_Comm)MPI_INT), MPI_ERR_COMM);
    CHECK_EQ(MPI_Barrier((MPI_Comm)((char *)WORLD + 8)), MPI_ERR_COMM);
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        random_below(&seed, 2);
        void *wild = (void *)((seed | 1ull << 63) >> (round % 28));
        CHECK_EQ(MPI_Barrier(wild), MPI_ERR_COMM);
        CHECK_EQ(MPI_Send(&rank, 1, wild, 0, 0, WORLD), MPI_ERR_TYPE);
        CHECK_EQ(MPI_Wait(&(MPI_Request){wild}, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
    }
}

static void the_message_comes_with_the_class(void) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(MPI_Send(&rank, 1, MPI_INT, 7, 0, WORLD), text, &length);
    CHECK_TEXT(text, "MPI_ERR_RANK: MPI_Send: dest = 7 is not one of the ranks 0 to 0");
}

TEST_MAIN(CASE(wild_handles), CASE(the_message_comes_with_the_class))
