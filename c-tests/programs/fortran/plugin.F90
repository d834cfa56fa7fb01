! A library that is opened at run time, as an extension of Python is.
subroutine count_ranks(total) bind(C)
  use mpi
  integer :: total, ierror
  total = NUMBER
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
end subroutine
