! Twenty iterations of two calls, through the module that BINDING names.
program steps
  use BINDING
  implicit none
  integer :: step, error
  double precision :: one, total
  one = 1
  call MPI_Init(error)
  do step = 1, 20
    call MPI_Allreduce(one, total, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
    call MPI_Barrier(MPI_COMM_WORLD, error)
    if (total /= 2) error stop
  end do
  call MPI_Finalize(error)
end program
