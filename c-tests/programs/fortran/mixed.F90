! Handles, statuses and attributes pass between Fortran and the C of mixed.c.
#include "dialect.h"

program mixed
  use checking
  use, intrinsic :: iso_c_binding
  interface
    subroutine in_c(comm, file, request, status, ignore, own_key, c_key, datatype) bind(C)
      integer :: comm, file, request, status(*), ignore(*), own_key, c_key, datatype
    end subroutine
  end interface
  integer :: comm, copy, file, request, status(MPI_STATUS_SIZE), own_key, c_key, datatype, bytes
  integer, volatile :: got
  integer(MPI_ADDRESS_KIND) :: value
  logical :: found
  call start()
  call MPI_Comm_dup(WORLD, comm, e)
  call MPI_File_open(comm, 'mixed', MPI_MODE_CREATE + MPI_MODE_WRONLY, MPI_INFO_NULL, file, e)
  call MPI_Irecv(got, 1, MPI_INTEGER, left, 3, comm, request, e)
  call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, own_key, 0_8, e)
  call MPI_Comm_set_attr(comm, own_key, 2_8**33, e)

  call in_c(comm, file, request, status, MPI_STATUS_IGNORE, own_key, c_key, datatype)
  CHECK(got == left .and. request == MPI_REQUEST_NULL .and. file == MPI_FILE_NULL)
  CHECK(status(MPI_SOURCE) == left .and. status(MPI_TAG) == 3)
  call MPI_Type_size(datatype, bytes, e)
  call MPI_Comm_get_attr(comm, c_key, value, found, e)
  CHECK(bytes == 24 .and. found .and. value == 77)

  ! C's callbacks get a value of Fortran's by its address.
  call MPI_Comm_set_attr(comm, c_key, 78_8, e)
  call MPI_Comm_dup(comm, copy, e)
  call MPI_Comm_free(comm, e)
  call MPI_Comm_get_attr(copy, c_key, value, found, e)
  CHECK(found .and. value == 78)
  call passed('mixed')
  call MPI_Finalize(e)
end program
