! Calls that take arrays of handles or give handles to a callback, where an ABI may have to convert each.
#include "dialect.h"

module reporting
  use checking
  integer :: reported = 0
  HANDLE(MPI_Win) :: failed_window
  HANDLE(MPI_File) :: failed_file
contains
  subroutine on_window(win, code)
    HANDLE(MPI_Win) :: win
    integer :: code
    failed_window = win
    reported = code
  end subroutine

  subroutine on_file(file, code)
    HANDLE(MPI_File) :: file
    integer :: code
    failed_file = file
    reported = code
  end subroutine
end module

program handles
  use reporting
  integer :: i
  call start()
  call many_requests()
  call datatype_lists()
  call neighbours()
  call handlers()
  call MPI_Finalize(e)
contains
  subroutine many_requests()
    integer, parameter :: N = 50
    integer, asynchronous :: sent(N), got(N)
    HANDLE(MPI_Request) :: requests(2 * N + 1)
    HANDLE(MPI_Message) :: message
    STATUSES_T(2 * N + 1) :: statuses
    STATUS_T :: status
    sent = [(rank + i, i=1, N)]
    do i = 1, N
      call MPI_Recv_init(got(i), 1, MPI_INTEGER, left, i, WORLD, requests(i), e)
      call MPI_Isend(sent(i), 1, MPI_INTEGER, right, i, WORLD, requests(N + i), e)
    end do
    requests(2 * N + 1) = MPI_REQUEST_NULL
    call MPI_Startall(N, requests, e)
    call MPI_Waitall(2 * N + 1, requests, statuses, e)
    status = NTH(statuses, N)
    CHECK(FIELD(status, MPI_TAG) == N .and. FIELD(status, MPI_SOURCE) == left)
    do i = 1, N
      CHECK(got(i) == left + i .and. requests(i) /= MPI_REQUEST_NULL)
      call MPI_Request_free(requests(i), e)
      CHECK(requests(i) == MPI_REQUEST_NULL .and. requests(N + i) == MPI_REQUEST_NULL)
    end do
    call MPI_Mprobe(MPI_PROC_NULL, 0, WORLD, message, status, e)
    CHECK(message == MPI_MESSAGE_NO_PROC)
    call MPI_Mrecv(got(1), 1, MPI_INTEGER, message, status, e)
    CHECK(message == MPI_MESSAGE_NULL .and. FIELD(status, MPI_SOURCE) == MPI_PROC_NULL)
    call passed('requests')
  end subroutine

  subroutine datatype_lists()
    HANDLE(MPI_Datatype) :: types(ranks), pair, parts(3)
    integer :: counts(ranks), places(ranks), values(ranks), integers(3)
    integer(MPI_ADDRESS_KIND) :: addresses(2)
    types = MPI_INTEGER
    counts = 1
    places = [(4 * i, i=0, ranks - 1)]
    values = rank
    call MPI_Alltoallw(MPI_IN_PLACE, counts, places, types, values, counts, places, types, WORLD, e)
    CHECK(all(values == places / 4))
    addresses = [0, 8]
    call MPI_Type_create_struct(2, [1, 2], addresses, [MPI_REAL8, MPI_CHARACTER], pair, e)
    parts = MPI_BYTE
    call MPI_Type_get_contents(pair, 3, 2, 2, integers, addresses, parts, e)
    CHECK(parts(1) == MPI_REAL8 .and. parts(2) == MPI_CHARACTER .and. parts(3) == MPI_BYTE)
    call MPI_Type_free(pair, e)
    CHECK(pair == MPI_DATATYPE_NULL)
    call passed('datatypes')
  end subroutine

  ! Rank 0 sends to all the others, so the numbers of sources and destinations differ.
  subroutine neighbours()
    HANDLE(MPI_Comm) :: star
    HANDLE(MPI_Datatype) :: types(ranks)
    integer :: others(ranks), ones(ranks), got(1), in, out
    integer(MPI_ADDRESS_KIND) :: places(ranks)
    others = [(i, i=1, ranks)]
    places = 4 * (others - 1)
    types = MPI_INTEGER
    ones = 1
    got = 0
    in = min(rank, 1)
    out = merge(ranks - 1, 0, rank == 0)
    call MPI_Dist_graph_create_adjacent(WORLD, in, [0], ones, out, others, ones, MPI_INFO_NULL, .false., star, e)
    call MPI_Neighbor_alltoallw(others, ones, places, types, got, ones, places, types, star, e)
    CHECK(got(1) == rank)
    call MPI_Comm_free(star, e)
    CHECK(star == MPI_COMM_NULL)
    call passed('neighbours')
  end subroutine

  subroutine handlers()
    HANDLE(MPI_Errhandler) :: handler
    HANDLE(MPI_Win) :: win
    HANDLE(MPI_File) :: file
    integer :: cells(1)
    call MPI_Win_create(cells, 4_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, WORLD, win, e)
    call MPI_Win_create_errhandler(on_window, handler, e)
    call MPI_Win_set_errhandler(win, handler, e)
    call MPI_Win_call_errhandler(win, MPI_ERR_RANK, e)
    CHECK(failed_window == win .and. reported == MPI_ERR_RANK)
    call MPI_Win_free(win, e)
    call MPI_File_open(WORLD, 'handled', MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file, e)
    call MPI_File_create_errhandler(on_file, handler, e)
    call MPI_File_set_errhandler(file, handler, e)
    call MPI_File_call_errhandler(file, MPI_ERR_IO, e)
    CHECK(failed_file == file .and. reported == MPI_ERR_IO)
    call MPI_File_close(file, e)
    CHECK(win == MPI_WIN_NULL .and. file == MPI_FILE_NULL)
    call passed('handlers')
  end subroutine
end program
