/* Under a limit on its address space, a call that the user has sized fails, names the limit, and leaves MPI usable. */
#include <sys/resource.h>
#include <unistd.h>

#include "mpi_check.h"

enum { MANY = 32 << 20 };

static int *zeros;

static void check_refusal(int code) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    CHECK_CLASS(code, MPI_ERR_NO_MEM);
    MPI_Error_string(code, text, &length);
    if (!strstr(text, "(ulimit -v)")) FAIL("the limit is not named in: %s", text);
}

static void limit_memory(void) {
    unsigned long pages;
    zeros = allocate(MANY * sizeof *zeros);
    FILE *figures = fopen("/proc/self/statm", "r");
    CHECK(figures && fscanf(figures, "%lu", &pages) == 1);
    fclose(figures);
    rlim_t limit = pages * (rlim_t)sysconf(_SC_PAGESIZE) + (24 << 20);
    CHECK_EQ(setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit}), 0);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
}

static void memory_and_arrays(void) {
    void *memory;
    MPI_Group world, part;
    MPI_Datatype datatype;
    MPI_Comm comm;
    MPI_Comm_group(WORLD, &world);
    check_refusal(MPI_Alloc_mem(1L << 32, MPI_INFO_NULL, &memory));
    check_refusal(MPI_Type_indexed(MANY, zeros, zeros, MPI_INT, &datatype));
    check_refusal(MPI_Group_incl(world, MANY, zeros, &part));
    check_refusal(MPI_Dist_graph_create_adjacent(WORLD, MANY, zeros, zeros, 0, zeros, zeros, MPI_INFO_NULL, 0, &comm));
}

static void objects(void) {
    MPI_Info newest = MPI_INFO_NULL, info;
    int code;
    while ((code = MPI_Info_create(&info)) == MPI_SUCCESS) newest = info;
    check_refusal(code);
    CHECK_EQ(MPI_Info_free(&newest), MPI_SUCCESS);
}

TEST_MAIN(CASE(limit_memory), CASE(memory_and_arrays), CASE(objects))
