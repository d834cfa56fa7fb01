/* The C half of mixed.F90. */
#include <assert.h>
#include <mpi.h>
#include <stddef.h>

static int check_value(MPI_Comm comm, int keyval, void *value, void *state) {
    assert(comm != MPI_COMM_NULL && keyval != MPI_KEYVAL_INVALID && !state);
    assert(value == (void *)77 || *(MPI_Aint *)value == 78);
    return MPI_SUCCESS;
}

void in_c(MPI_Fint *f_comm, MPI_Fint *f_file, MPI_Fint *f_request, MPI_Fint *f_status, MPI_Fint *ignore,
          MPI_Fint *fortran_key, MPI_Fint *c_key, MPI_Fint *f_datatype) {
    MPI_Comm comm = MPI_Comm_f2c(*f_comm);
    MPI_File file = MPI_File_f2c(*f_file);
    MPI_Request request = MPI_Request_f2c(*f_request);
    MPI_Datatype datatype;
    MPI_Status status;
    MPI_Aint *value;
    int rank, size, found;

    assert(ignore == MPI_F_STATUS_IGNORE);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    MPI_Send(&rank, 1, MPI_INTEGER, (rank + 1) % size, 3, comm);
    MPI_Wait(&request, &status);
    MPI_Status_c2f(&status, f_status);
    *f_request = MPI_Request_c2f(request);
    assert(MPI_File_close(&file) == MPI_SUCCESS);
    *f_file = MPI_File_c2f(file);
    MPI_Type_contiguous(3, MPI_DOUBLE_PRECISION, &datatype);
    *f_datatype = MPI_Type_c2f(datatype);

    MPI_Comm_get_attr(comm, *fortran_key, &value, &found);
    assert(found && *value == 1L << 33);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, check_value, c_key, NULL);
    MPI_Comm_set_attr(comm, *c_key, (void *)77);
}
