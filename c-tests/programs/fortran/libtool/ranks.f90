integer function count_ranks() bind(C)
  use mpi_f08
  count_ranks = 1
  call MPI_Allreduce(MPI_IN_PLACE, count_ranks, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
end function
