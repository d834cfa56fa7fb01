! Lets one source serve mpif.h (-DHEADER), use mpi (the default) and use mpi_f08 (-DF08).
#if defined(F08)
#define WITH_MPI use mpi_f08
#define HANDLE(name) type(name)
#define STATUS_T type(MPI_Status)
#define STATUSES_T(n) type(MPI_Status), dimension(n)
#define NTH(statuses, n) statuses(n)
#define FIELD(status, name) status%name
#define NUMBER(handle) handle%MPI_VAL
#else
#if defined(HEADER)
#define WITH_MPI use mpi_from_header
module mpi_from_header
  include 'mpif.h'
end module
#else
#define WITH_MPI use mpi
#endif
#define HANDLE(name) integer
#define STATUS_T integer, dimension(MPI_STATUS_SIZE)
#define STATUSES_T(n) integer, dimension(MPI_STATUS_SIZE, n)
#define NTH(statuses, n) statuses(:, n)
#define FIELD(status, name) status(name)
#define NUMBER(handle) handle
#endif
#define CHECK(condition) call check_at(__LINE__, condition)
#define WORLD MPI_COMM_WORLD

module checking
  WITH_MPI
  integer :: rank, ranks, left, right, e
contains
  subroutine start()
    integer :: provided, length
    logical :: ready
    character(MPI_MAX_LIBRARY_VERSION_STRING) :: library
    call MPI_Initialized(ready, e)
    CHECK(.not. ready)
    call MPI_Init_thread(MPI_THREAD_FUNNELED, provided, e)
    CHECK(e == MPI_SUCCESS .and. provided >= MPI_THREAD_FUNNELED)
    call MPI_Comm_rank(WORLD, rank, e)
    call MPI_Comm_size(WORLD, ranks, e)
    left = modulo(rank - 1, ranks)
    right = modulo(rank + 1, ranks)
    call MPI_Get_library_version(library, length, e)
    if (rank == 0) print '(a)', 'on ' // library(1:4)
  end subroutine

  subroutine check_at(line, holds)
    integer, intent(in) :: line
    logical, intent(in) :: holds
    if (holds) return
    write (0, '(a, i0, a, i0)') 'rank ', rank, ': failed at line ', line
    error stop 1
  end subroutine

  subroutine passed(name)
    character(*), intent(in) :: name
    call MPI_Barrier(WORLD, e)
    if (rank == 0) print '(a)', 'ok ' // name
  end subroutine
end module
