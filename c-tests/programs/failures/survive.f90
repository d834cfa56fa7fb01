! Rank 1 dies, and the others go on.
program survive
  use mpi_f08
  implicit none
  type(MPI_Comm) :: survivors
  integer :: rank, members, code, class, flag
  logical :: is_revoked
  call MPI_Init()
  call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  if (rank == 1) stop 3
  call MPI_Barrier(MPI_COMM_WORLD, code)
  call MPI_Error_class(code, class)
  if (class /= MPIX_ERR_PROC_FAILED .and. class /= MPIX_ERR_REVOKED) call MPI_Abort(MPI_COMM_WORLD, 9)
  call MPIX_Comm_revoke(MPI_COMM_WORLD)
  call MPIX_Comm_is_revoked(MPI_COMM_WORLD, is_revoked)
  call MPIX_Comm_shrink(MPI_COMM_WORLD, survivors)
  call MPI_Comm_size(survivors, members)
  flag = 4 + rank
  call MPIX_Comm_agree(survivors, flag)
  print '(L1, 2I2)', is_revoked, members, flag
  call MPI_Finalize()
end program
