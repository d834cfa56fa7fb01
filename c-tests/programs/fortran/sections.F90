! Array sections with gaps as buffers. Each case compares whole arrays, so it also sees a write into a gap.
#include "dialect.h"

program sections
  use checking
  use, intrinsic :: iso_c_binding
  interface
    subroutine start_and_wait_in_c(request, persistent) bind(C)
      integer(4) :: request
      integer(4), value :: persistent
    end subroutine
  end interface
  integer, parameter :: SIDE = 6, ADDRESS = MPI_ADDRESS_KIND
  integer :: i
  call start()
  CHECK(MPI_SUBARRAYS_SUPPORTED .and. MPI_ASYNC_PROTECTS_NONBLOCKING)
  call blocking()
  call random_sections()
  call components()
  call persistent()
  call partitioned()
  call collectives()
  call windows()
  call files()
  call optimized()
  call refusals()
  call MPI_Finalize(e)
contains
  subroutine blocking()
    integer :: grid(3, 4), sums(8), position
    integer(ADDRESS) :: place, first
    integer, allocatable :: absent(:, :)
    character :: packed(32)
    grid = rank
    call MPI_Sendrecv(grid(1, :), 4, MPI_INTEGER, right, 0, grid(3, :), 4, MPI_INTEGER, left, 0, WORLD, &
                      MPI_STATUS_IGNORE, e)
    CHECK(all(grid(:2, :) == rank) .and. all(grid(3, :) == left))
    sums = 1
    call MPI_Allreduce(MPI_IN_PLACE, sums(::2), 3, MPI_INTEGER, MPI_SUM, WORLD, e)
    CHECK(all(sums == [ranks, 1, ranks, 1, ranks, 1, 1, 1]))
    if (rank == 0) allocate (absent(2, ranks))
    call MPI_Gather(sums(1:3:2), 2, MPI_INTEGER, absent, 2, MPI_INTEGER, 0, WORLD, e)
    if (rank == 0) CHECK(all(absent == ranks))
    place = 0
    call MPI_Pack_external('external32', sums(8:1:-7), 2, MPI_INTEGER, packed(::2), 16_ADDRESS, place, e)
    CHECK(place == 8 .and. packed(7) == achar(1) .and. packed(15) == achar(ranks))
    position = 0
    call MPI_Pack(grid(2:, 1), 2, MPI_INTEGER, packed, 32, position, WORLD, e)
    position = 0
    call MPI_Unpack(packed, 32, position, sums(2:4:2), 2, MPI_INTEGER, WORLD, e)
    CHECK(all(sums(:4) == [ranks, rank, ranks, left]))
#ifdef F08
    call MPI_Get_address(grid(2, 1), first)
    call MPI_Get_address(grid(2, :), place)
    CHECK(place == first)
#endif
    call passed('blocking')
  end subroutine

  integer function below(limit)
    integer, intent(in) :: limit
    integer(8), save :: state = 20240229
    state = modulo(state * 48271, 2147483647_8)
    below = int(modulo(state, int(limit, 8)))
  end function

  function random_datatype() result(made)
    HANDLE(MPI_Datatype) :: made, inner
    select case (below(6))
    case (0)
      call MPI_Type_dup(MPI_INTEGER, made, e)
    case (1)
      call MPI_Type_contiguous(1 + below(3), MPI_2INTEGER, made, e)
    case (2)
      call MPI_Type_vector(1 + below(3), 1 + below(2), 2 + below(3), MPI_INTEGER, made, e)
    case (3)
      call MPI_Type_indexed(2, [1, 2], [3 + below(2), 0], MPI_INTEGER, made, e)
    case (4)
      call MPI_Type_create_resized(MPI_INTEGER, 0_ADDRESS, 4_ADDRESS * (1 + below(3)), made, e)
    case default
      call MPI_Type_vector(2, 1, 2, MPI_REAL, inner, e)
      call MPI_Type_create_struct(2, [2, 1], [0_ADDRESS, 12_ADDRESS], [MPI_INTEGER, inner], made, e)
      call MPI_Type_free(inner, e)
    end select
    call MPI_Type_commit(made, e)
  end function

  ! Whatever the section and the datatype, the result is that of a contiguous copy.
  subroutine random_sections()
#define CUT a(1):b(1):s(1), a(2):b(2):s(2), a(3):b(3):s(3)
    integer, asynchronous :: cube(SIDE, SIDE, SIDE), got(SIDE**3)
    integer :: expected(SIDE, SIDE, SIDE), message(SIDE**3), wanted(SIDE**3)
    integer :: a(3), b(3), s(3), trial, count, bytes
    integer, allocatable :: copy(:, :, :)
    integer(ADDRESS) :: lb, extent
    HANDLE(MPI_Datatype) :: datatype
    HANDLE(MPI_Request) :: requests(2)
    STATUSES_T(2) :: statuses
    message = [(-i, i=1, SIDE**3)]
    do trial = 1, 600
      do i = 1, 3
        a(i) = 1 + below(2)
        b(i) = SIDE - below(2)
        s(i) = max(1, below(4))
        if (below(5) > 0) cycle
        a(i) = b(i)
        b(i) = 1
        s(i) = -s(i)
      end do
      cube = reshape([(i, i=1, SIDE**3)], shape(cube))
      copy = cube(CUT)
      datatype = random_datatype()
      call MPI_Type_get_extent(datatype, lb, extent, e)
      call MPI_Type_size(datatype, bytes, e)
      count = int(4 * size(copy) / extent)
      if (below(2) == 0) count = below(count + 1)
      bytes = bytes * count

      got = 0
      wanted = 0
      call MPI_Sendrecv(copy, count, datatype, 0, 0, wanted, bytes, MPI_PACKED, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE, e)
      call MPI_Issend(cube(CUT), count, datatype, 0, 0, MPI_COMM_SELF, requests(1), e)
      call MPI_Irecv(got, bytes, MPI_PACKED, 0, 0, MPI_COMM_SELF, requests(2), e)
      call MPI_Waitall(2, requests, statuses, e)
      CHECK(all(got == wanted))

      expected = cube
      call MPI_Sendrecv(message, bytes, MPI_PACKED, 0, 0, copy, count, datatype, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE, e)
      expected(CUT) = copy
      call MPI_Irecv(cube(CUT), count, datatype, 0, 0, MPI_COMM_SELF, requests(1), e)
      call MPI_Isend(message, bytes, MPI_PACKED, 0, 0, MPI_COMM_SELF, requests(2), e)
      call MPI_Waitall(2, requests, statuses, e)
      call MPI_Get_count(NTH(statuses, 1), datatype, bytes, e)
      CHECK(all(cube == expected) .and. bytes == count)
      call MPI_Type_free(datatype, e)
    end do
    call passed('random sections')
  end subroutine

  subroutine components()
    type particle
      real(8) :: mass
      integer :: id
    end type
    type(particle), asynchronous :: particles(4)
    character(4), asynchronous :: words(3)
    HANDLE(MPI_Request) :: requests(2)
    particles = particle(0.5d0, rank)
    words = '....'
    call MPI_Irecv(particles(3:)%id, 2, MPI_INTEGER, left, 0, WORLD, requests(1), e)
    call MPI_Irecv(words(::2), 6, MPI_CHARACTER, left, 0, WORLD, requests(2), e)
    call MPI_Send(particles(:2)%id, 2, MPI_INTEGER, right, 0, WORLD, e)
    call MPI_Send('abcdef', 6, MPI_CHARACTER, right, 0, WORLD, e)
    call MPI_F_sync_reg(words(::2))
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, e)
    CHECK(all(particles%id == [rank, rank, left, left]) .and. all(particles%mass == 0.5d0))
    CHECK(all(words == ['abcd', '....', 'ef..']))
    call passed('components')
  end subroutine

  subroutine persistent()
    integer, asynchronous :: grid(3, 2)
    integer :: round
    HANDLE(MPI_Request) :: requests(2), total
    grid = 0
    call MPI_Recv_init(grid(2, :), 2, MPI_INTEGER, left, 0, WORLD, requests(1), e)
    call MPI_Send_init(grid(1, :), 2, MPI_INTEGER, right, 0, WORLD, requests(2), e)
    call MPI_Allreduce_init(grid(1, :), grid(3, :), 2, MPI_INTEGER, MPI_MAX, WORLD, MPI_INFO_NULL, total, e)
    do round = 1, 3
      grid(1, :) = [round, rank + round]
      call MPI_Startall(2, requests, e)
      call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, e)
      if (round == 2) then
        call start_and_wait_in_c(NUMBER(total), 1)
      else
        call MPI_Start(total, e)
        call MPI_Wait(total, MPI_STATUS_IGNORE, e)
      end if
      CHECK(all(grid(2, :) == [round, left + round]) .and. all(grid(3, :) == [round, ranks - 1 + round]))
    end do
    call MPI_Request_free(total, e)
    call MPI_Request_free(requests(1), e)
    call MPI_Request_free(requests(2), e)
    call passed('persistent')
  end subroutine

  subroutine partitioned()
    integer, asynchronous :: from(4, 3), to(12)
    HANDLE(MPI_Request) :: requests(2)
    from = reshape([(i, i=1, 12)], shape(from))
    to = 0
    call MPI_Psend_init(from(::3, :), 3, 2_MPI_COUNT_KIND, MPI_INTEGER, right, 0, WORLD, MPI_INFO_NULL, requests(1), e)
    call MPI_Precv_init(to(12:1:-2), 2, 3_MPI_COUNT_KIND, MPI_INTEGER, left, 0, WORLD, MPI_INFO_NULL, requests(2), e)
    call MPI_Startall(2, requests, e)
    call MPI_Pready_range(0, 2, requests(1), e)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, e)
    CHECK(all(to == [0, 12, 0, 9, 0, 8, 0, 5, 0, 4, 0, 1]))
    call MPI_Request_free(requests(1), e)
    call MPI_Request_free(requests(2), e)
    call passed('partitioned')
  end subroutine

  subroutine collectives()
    integer, asynchronous :: a(2, 2 * ranks), b(3, 2 * ranks), counts(ranks), places(ranks)
    HANDLE(MPI_Request) :: request
    logical :: done
    a = rank
    b = -1
    counts = 1
    places = [(2 * i, i=0, ranks - 1)]
    call MPI_Iallgatherv(a(1, :), 1, MPI_INTEGER, b(2, :), counts, places, MPI_INTEGER, WORLD, request, e)
    ! These are in the section, but nothing is received there.
    b(2, 2::2) = 77
    done = .false.
    do while (.not. done)
      call MPI_Test(request, done, MPI_STATUS_IGNORE, e)
    end do
    CHECK(all(b(2, ::2) == places / 2) .and. all(b(2, 2::2) == 77) .and. all(b(::2, :) == -1))
    call MPI_Ialltoall(a(1, :), 2, MPI_INTEGER, b(3, :), 2, MPI_INTEGER, WORLD, request, e)
    call start_and_wait_in_c(NUMBER(request), 0)
    CHECK(all(b(3, ::2) == places / 2) .and. all(b(3, 2::2) == places / 2) .and. all(b(1, :) == -1))
    call MPI_Iallreduce(MPI_IN_PLACE, a(2, :), ranks, MPI_2INTEGER, MPI_MAXLOC, WORLD, request, e)
    call MPI_Wait(request, MPI_STATUS_IGNORE, e)
    CHECK(all(a(2, :) == ranks - 1) .and. all(a(1, :) == rank))
    call MPI_Ibcast(a(1, :), 2 * ranks, MPI_INTEGER, 0, WORLD, request, e)
    call MPI_Wait(request, MPI_STATUS_IGNORE, e)
    CHECK(all(a(2, :) == ranks - 1) .and. all(a(1, :) == 0))
    call passed('collectives')
  end subroutine

  subroutine windows()
    integer, asynchronous :: cells(5), grid(3, 3)
    HANDLE(MPI_Win) :: win
    cells = 100
    grid = reshape([(i, i=1, 9)], shape(grid))
    call MPI_Win_create(cells, 20_ADDRESS, 4, MPI_INFO_NULL, WORLD, win, e)
    call MPI_Win_fence(0, win, e)
    call MPI_Put(grid(1, :), 2, MPI_INTEGER, right, 0_ADDRESS, 2, MPI_INTEGER, win, e)
    call MPI_Accumulate(grid(2:, :), 3, MPI_INTEGER, right, 2_ADDRESS, 3, MPI_INTEGER, MPI_SUM, win, e)
    call MPI_Win_fence(0, win, e)
    CHECK(all(cells == [1, 4, 102, 103, 105]))
    call MPI_Win_fence(0, win, e)
    call MPI_Get(grid(1, :), 3, MPI_INTEGER, left, 2_ADDRESS, 3, MPI_INTEGER, win, e)
    call MPI_Get_accumulate(grid(2, :), 2, MPI_INTEGER, grid(3, :), 2, MPI_INTEGER, right, 0_ADDRESS, 2, MPI_INTEGER, &
                            MPI_PROD, win, e)
    call MPI_Win_fence(0, win, e)
    CHECK(all(grid == reshape([102, 2, 1, 103, 5, 4, 105, 8, 9], shape(grid))) .and. all(cells(:2) == [2, 20]))
    call MPI_Win_free(win, e)
    call passed('windows')
  end subroutine

  subroutine files()
    integer, asynchronous :: grid(2, 4)
    HANDLE(MPI_File) :: file
    HANDLE(MPI_Request) :: request
    grid = reshape([(i, i=1, 8)], shape(grid))
    call MPI_File_open(MPI_COMM_SELF, achar(48 + rank), MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file, e)
    call MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL, e)
    call MPI_File_set_view(file, 0_8, MPI_INTEGER, MPI_INTEGER, 'external32', MPI_INFO_NULL, e)
    call MPI_File_iwrite_at(file, 0_8, grid(1, :), 2, MPI_2INTEGER, request, e)
    call MPI_Wait(request, MPI_STATUS_IGNORE, e)
    call MPI_File_read_all_begin(file, grid(2, :), 3, MPI_INTEGER, e)
    call MPI_File_read_all_end(file, grid(2, :), MPI_STATUS_IGNORE, e)
    CHECK(all(grid(2, :) == [1, 3, 5, 8]))
    call MPI_File_close(file, e)
    call passed('files')
  end subroutine

  ! Built with -O2, a compiler that thinks the wait cannot touch the variable gives the old value.
  subroutine optimized()
    integer, asynchronous :: value
    HANDLE(MPI_Request) :: request
    value = 0
    call MPI_Irecv(value, 1, MPI_INTEGER, left, 1, WORLD, request, e)
    call MPI_Barrier(WORLD, e)
    call MPI_Send(7, 1, MPI_INTEGER, right, 1, WORLD, e)
    call MPI_Wait(request, MPI_STATUS_IGNORE, e)
    CHECK(value == 7)
    call passed('asynchronous')
  end subroutine

  subroutine is_refused(code, words)
    integer, intent(in) :: code
    character(*), intent(in) :: words
    character(MPI_MAX_ERROR_STRING) :: text
    integer :: class, length
    call MPI_Error_class(code, class, e)
    call MPI_Error_string(code, text, length, e)
    CHECK(class == MPI_ERR_BUFFER .and. index(text, words) > 0)
  end subroutine

  subroutine refusals()
    integer, asynchronous :: grid(4, 4)
    integer :: code
    HANDLE(MPI_Request) :: request
    HANDLE(MPI_Win) :: win
    call MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN, e)
    call MPI_Irecv(grid(1, :), 5, MPI_INTEGER, left, 0, WORLD, request, code)
    call is_refused(code, 'MPI_Irecv: the count and the datatype reach beyond')
    call MPI_Win_create(grid(1, :), 16_ADDRESS, 4, MPI_INFO_NULL, WORLD, win, code)
    call is_refused(code, 'must be contiguous')
    call MPI_Psend_init(grid(:3, :), 6, 2_MPI_COUNT_KIND, MPI_INTEGER, right, 0, WORLD, MPI_INFO_NULL, request, code)
    call is_refused(code, 'one shape')
    call passed('refusals')
  end subroutine
end program
