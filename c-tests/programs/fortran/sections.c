/* C's part of sections.F90. */
#include <mpi.h>

void start_and_wait_in_c(MPI_Fint *in_fortran, int persistent)
{
    MPI_Request request = MPI_Request_f2c(*in_fortran);
    if (persistent)
        MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    *in_fortran = MPI_Request_c2f(request);
}
