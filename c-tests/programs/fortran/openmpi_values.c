/* The C half of openmpi_values.F90. */
#define OMPI_OMIT_MPI1_COMPAT_DECLS 0
#include <assert.h>
#include <mpi.h>

#define BY_TYPE(handle, direction)                                                                   \
    _Generic(handle, MPI_Comm: MPI_Comm_##direction, MPI_Datatype: MPI_Type_##direction,             \
             MPI_Errhandler: MPI_Errhandler_##direction, MPI_File: MPI_File_##direction,             \
             MPI_Group: MPI_Group_##direction, MPI_Info: MPI_Info_##direction,                       \
             MPI_Message: MPI_Message_##direction, MPI_Op: MPI_Op_##direction,                       \
             MPI_Request: MPI_Request_##direction, MPI_Win: MPI_Win_##direction SESSIONS(direction))
#ifdef MPI_SESSION_NULL
#define SESSIONS(direction) , MPI_Session: MPI_Session_##direction
#else
#define SESSIONS(direction)
#endif
#define CHECK_HANDLE(handle, number) assert(BY_TYPE(handle, c2f)(handle) == number && BY_TYPE(handle, f2c)(number) == handle)

#include "handles.h"

void check_status_(MPI_Fint *in_fortran, int *bytes, MPI_Fint *ignored, MPI_Fint *all_ignored) {
    MPI_Status status;
    int count;
    MPI_Status_f2c(in_fortran, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    assert(*bytes == sizeof status && status.MPI_TAG == 12 && status._ucount == 12 && count == 3);
    assert(ignored == MPI_F_STATUS_IGNORE && all_ignored == MPI_F_STATUSES_IGNORE);
}
