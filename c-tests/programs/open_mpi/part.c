/* A library with the function PART, which uses MPI in the ABI that it was built for, and says which that is. */
#include "mpi_check.h"

static void add(void *left, void *right, int *count, MPI_Datatype *datatype) {
    CHECK(*datatype == MPI_INT && *count == 1);
    *(int *)right += *(int *)left;
}

/* A function's address is bound in another way than a call of it. */
static int (*volatile barrier)(MPI_Comm) = MPI_Barrier;

void PART(int is_last) {
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int started, got, members, length;
    MPI_Status status;
    MPI_Op op;
    MPI_Initialized(&started);
    if (!started) MPI_Init(NULL, NULL);
    rank = rank_in(WORLD);
    size = size_of(WORLD);
    MPI_Sendrecv(&rank, 1, MPI_INT, (rank + 1) % size, 5, &got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
    CHECK(got == status.MPI_SOURCE && status.MPI_TAG == 5 && count_of(&status, MPI_INT) == 1);
    MPI_Op_create(add, 1, &op);
    MPI_Allreduce(&(int){1}, &members, 1, MPI_INT, op, WORLD);
    MPI_Op_free(&op);
    barrier(WORLD);
    MPI_Get_library_version(library, &length);
    CHECK(!strncmp(library, "pmrt", 4));
    if (rank == 0) printf("%d %s\n", members, strstr(library, "Open") ? "open" : strstr(library, "standard") ? "abi" : "mpich");
    if (is_last) MPI_Finalize();
}
