/* A library that does a little MPI, and prints the job's size and whose MPI did it. */
#include "mpi_check.h"

int identify(void) {
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int length, members;
    MPI_Init(NULL, NULL);
    rank = rank_in(WORLD);
    size = size_of(WORLD);
    MPI_Allreduce(&(int){1}, &members, 1, MPI_INT, MPI_SUM, WORLD);
    MPI_Get_library_version(library, &length);
    if (rank == 0) printf("%d ranks on %s\n", members, library);
    return MPI_Finalize();
}
