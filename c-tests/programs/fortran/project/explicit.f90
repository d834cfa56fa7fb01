! It is right whatever the default kinds are.
program explicit
  implicit none
  include 'mpif.h'
  integer(MPI_INTEGER_KIND) :: one = 1, length, ierror
  integer(8) :: ranks = 1
  character(MPI_MAX_LIBRARY_VERSION_STRING) :: library
  call MPI_Init(ierror)
  call MPI_Allreduce(MPI_IN_PLACE, ranks, one, MPI_INTEGER8, MPI_SUM, MPI_COMM_WORLD, ierror)
  call MPI_Get_library_version(library, length, ierror)
  print '(i0, a)', ranks, ' on ' // library(1:4)
  call MPI_Finalize(ierror)
end program
