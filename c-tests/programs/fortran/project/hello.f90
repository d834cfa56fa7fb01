program hello
  use mpi
  implicit none
  integer :: ranks, length, ierror
  character(MPI_MAX_LIBRARY_VERSION_STRING) :: library
  call MPI_Init(ierror)
  ranks = 1
  call MPI_Allreduce(MPI_IN_PLACE, ranks, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
  call MPI_Get_library_version(library, length, ierror)
  print '(i0, a)', ranks, ' on ' // library(1:4)
  call MPI_Finalize(ierror)
end program
