/* Rank 1 makes the mistake that the argument names, under the default handler; rank 0 waits. */
#include "mpi_check.h"

static const char *mistake;
static int is(const char *name) { return !strcmp(mistake, name); }

static void make_mistake(void) {
    int data[4] = {0};
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm comm, stale;
    if (is("rank")) MPI_Send(data, 1, MPI_INT, 4711, 0, WORLD);
    if (is("count")) MPI_Recv(data, -38, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    if (is("tag")) MPI_Ssend(data, 1, MPI_INT, 0, -93, WORLD);
    if (is("datatype")) MPI_Bcast(data, 1, MPI_DATATYPE_NULL, 0, WORLD);
    if (is("root")) MPI_Bcast(data, 1, MPI_INT, 815, WORLD);
    if (is("operation")) MPI_Allreduce(data, data + 2, 1, MPI_DOUBLE, MPI_BXOR, WORLD);
    if (is("pointer")) MPI_Comm_size(WORLD, NULL);
    if (is("name")) MPI_Lookup_name("nobody", MPI_INFO_NULL, port);
    if (is("truncation"))
        MPI_Sendrecv(data, 3, MPI_INT, 1, 0, data + 3, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    if (is("freed")) {
        MPI_Comm_dup(MPI_COMM_SELF, &comm);
        stale = comm;
        MPI_Comm_free(&comm);
        MPI_Barrier(stale);
    }
}

int main(int argc, char **argv) {
    CHECK_EQ(argc, 2);
    mistake = argv[1];
    if (is("early")) MPI_Barrier(WORLD);
    MPI_Init(&argc, &argv);
    rank = rank_in(WORLD);
    size = size_of(WORLD);
    if (rank == 1) {
        printf("not flushed");
        make_mistake();
    }
    MPI_Barrier(WORLD);
    MPI_Finalize();
    if (is("late")) MPI_Barrier(WORLD);
    puts("survived");
    return 0;
}
