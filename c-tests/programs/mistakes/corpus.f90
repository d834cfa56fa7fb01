! corpus CASE right|wrong, on three ranks: as corpus.c, in Fortran.
program corpus
  use mpi
  implicit none
  character(32) :: name, twin
  integer :: rank, e, r(2), win, row, w
  integer, asynchronous :: a(8) = 1, b(64) = 0
  integer(MPI_ADDRESS_KIND), parameter :: start = 0, bytes = 256
  logical :: wrong, errs
  call get_command_argument(1, name)
  call get_command_argument(2, twin)
  call MPI_Init(e)
  w = MPI_COMM_WORLD
  call MPI_Comm_rank(w, rank, e)
  wrong = twin == 'wrong'
  errs = wrong .and. rank == 1
  select case (name)
  case ('kind')
    if (errs) call MPI_Gather(a, 1, MPI_INTEGER, b, 1, MPI_INTEGER, 0, w, e) ! kind
    if (.not. errs) call MPI_Reduce(a, b, 1, MPI_INTEGER, MPI_SUM, 0, w, e) ! kind
  case ('root')
    call MPI_Bcast(a, 1, MPI_INTEGER, merge(1, 0, errs), w, e) ! root
  case ('operator')
    call MPI_Allreduce(a, b, 1, MPI_INTEGER, merge(MPI_MAX, MPI_SUM, errs), w, e) ! operator
  case ('count')
    call MPI_Reduce(a, b, merge(2, 1, errs), MPI_INTEGER, MPI_SUM, 0, w, e) ! count
  case ('element')
    call MPI_Allreduce(a, b, 1, merge(MPI_REAL, MPI_INTEGER, errs), MPI_SUM, w, e) ! element
  case ('short_bcast')
    call MPI_Bcast(a, merge(2, 1, wrong .and. rank > 0), MPI_INTEGER, 0, w, e) ! short_bcast
  case ('unjoined')
    if (errs .or. .not. wrong) call MPI_Bcast(a, 1, MPI_INTEGER, 1, w, e) ! unjoined
  case ('type')
    if (rank == 1) call MPI_Send(a, 1, merge(MPI_REAL, MPI_INTEGER, wrong), 0, 1, w, e) ! type
    if (rank == 0) call MPI_Recv(b, 1, MPI_INTEGER, 1, 1, w, MPI_STATUS_IGNORE, e) ! type
  case ('lost')
    if (rank == 1) call MPI_Send(a, 1, MPI_INTEGER, 0, 1, w, e) ! lost
    if (rank == 0 .and. .not. wrong) call MPI_Recv(b, 1, MPI_INTEGER, 1, 1, w, MPI_STATUS_IGNORE, e)
  case ('unwaited')
    call MPI_Ibcast(a, min(rank + 1, 1), MPI_INTEGER, 0, w, r(1), e) ! unwaited
    if (.not. wrong) call MPI_Wait(r(1), MPI_STATUS_IGNORE, e)
  case ('leak')
    call MPI_Type_contiguous(2, MPI_INTEGER, row, e) ! leak
    if (.not. errs) call MPI_Type_free(row, e)
  case ('overlap')
    call MPI_Irecv(b(1), 2, MPI_INTEGER, rank, 1, w, r(1), e) ! overlap
    call MPI_Isend(b(merge(2, 3, errs)), 2, MPI_INTEGER, rank, 1, w, r(2), e) ! overlap
    call MPI_Waitall(2, r, MPI_STATUSES_IGNORE, e)
  case ('send_changed')
    call MPI_Isend(a, 2, MPI_INTEGER, rank, 1, w, r(1), e) ! send_changed
    a(merge(2, 3, errs)) = 9
    call MPI_Recv(b, 2, MPI_INTEGER, rank, 1, w, MPI_STATUS_IGNORE, e)
    call MPI_Waitall(min(rank + 1, 1), r, MPI_STATUSES_IGNORE, e) ! send_changed
  case ('race')
    if (rank > 0) call MPI_Send(a, 1, MPI_INTEGER, 0, merge(1, rank, wrong), w, e) ! race
    do row = 1, merge(2, 0, rank == 0)
      call MPI_Recv(b, 1, MPI_INTEGER, MPI_ANY_SOURCE, merge(1, row, wrong), w, MPI_STATUS_IGNORE, e) ! race
    end do
  case ('rma_fence')
    call MPI_Win_create(b, bytes, 4, MPI_INFO_NULL, w, win, e)
    call MPI_Win_fence(0, win, e)
    call MPI_Put(a, 1, MPI_INTEGER, 0, start + merge(0, rank, errs), 1, MPI_INTEGER, win, e) ! rma_fence
    call MPI_Win_fence(0, win, e)
    call MPI_Win_free(win, e)
  case default
    stop 2
  end select
  call MPI_Finalize(e)
end program
