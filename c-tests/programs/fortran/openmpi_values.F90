! Open MPI's Fortran values and layouts, held against its C header. The test writes handles.inc and handles.h.
#define F08
#include "dialect.h"

program values
  use checking
  class(*), allocatable :: anything
  type(MPI_Status) :: statuses(2)
  type(MPI_Request) :: requests(2)
  integer :: got(3), bytes
  call start()
  include 'handles.inc'

  call MPI_Isend([1, 2, 3], 3, MPI_INTEGER, right, 12, WORLD, requests(1))
  call MPI_Irecv(got, 3, MPI_INTEGER, left, MPI_ANY_TAG, WORLD, requests(2))
  call MPI_Waitall(2, requests, statuses)
  CHECK(statuses(2)%MPI_SOURCE == left .and. statuses(2)%MPI_TAG == 12)
  call check_status(statuses(2), storage_size(statuses) / 8, MPI_STATUS_IGNORE, MPI_STATUSES_IGNORE)

#ifdef PARTITIONED
  ! Unlike the standard's, these take no info.
  call MPI_Psend_init(got(1), 1, 1_MPI_COUNT_KIND, MPI_INTEGER, right, 0, WORLD, requests(1))
  call MPI_Precv_init(got(3), 1, 1_MPI_COUNT_KIND, MPI_INTEGER, left, 0, WORLD, requests(2))
  call MPI_Startall(2, requests)
  call MPI_Pready(0, requests(1))
  call MPI_Waitall(2, requests, statuses)
  call MPI_F_sync_reg(got)
  CHECK(all(got == [1, 2, 1]))
#endif

  allocate (anything, source=MPI_COMM_SELF)
  CHECK(storage_size(anything) == 32 .and. transfer(anything, 0) == MPI_COMM_SELF%MPI_VAL)
  call MPI_Sizeof(reshape([(0d0, 1d0)], [1, 1, 1]), bytes)
  CHECK(bytes == 16)
  call passed('values')
  call MPI_Finalize()
end program
