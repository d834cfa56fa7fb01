! Every rank waits for a message that nobody sends.
program stuck
  use mpi
  integer :: got, ierror
  call MPI_Init(ierror)
  call MPI_Recv(got, 1, MPI_INTEGER, 0, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierror)
  call MPI_Finalize(ierror)
end program
