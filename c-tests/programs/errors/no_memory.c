/* Calls that need a copy of the user's data, when the address space has no room for one. */
#include <sys/resource.h>

#include "mpi_check.h"

static void a_refused_copy_is_an_error(void) {
    enum { COUNT = 100 << 20 };
    double *vector = allocate(COUNT * sizeof *vector);
    struct rlimit limit = {3ul * COUNT * sizeof *vector / 2, RLIM_INFINITY};
    char text[MPI_MAX_ERROR_STRING];
    int len;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK_EQ(setrlimit(RLIMIT_AS, &limit), 0);
    int code = MPI_Sendrecv_replace(vector, COUNT, MPI_DOUBLE, rank, 0, rank, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK_CLASS(code, MPI_ERR_NO_MEM);
    MPI_Error_string(code, text, &len);
    CHECK(strstr(text, "ulimit -v"));
    CHECK_CLASS(MPI_Exscan(MPI_IN_PLACE, vector, COUNT, MPI_DOUBLE, MPI_SUM, WORLD), MPI_ERR_NO_MEM);
    CHECK_CLASS(MPI_Exscan(MPI_IN_PLACE, vector, 100, MPI_DOUBLE, MPI_SUM, WORLD), MPI_SUCCESS);
    free(vector);
}

TEST_MAIN(CASE(a_refused_copy_is_an_error))
