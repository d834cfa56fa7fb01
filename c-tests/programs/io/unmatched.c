/* Only the first rank calls a collective write. */
#include "files.h"

static void unmatched(void) {
    open_new();
    if (rank == 0) MPI_File_write_all(file, &rank, 1, MPI_INT, &status);
}

TEST_MAIN(CASE(unmatched))
