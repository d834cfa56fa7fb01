! Buffers, statuses, indices, logicals and datatypes.
#include "dialect.h"

program messages
  use checking
  call start()
  call statuses()
#ifndef WITHOUT_INDICES
  call indices()
#endif
  call in_place()
  call bottom()
  call datatypes()
  call buffered()
  call topologies()
  call windows()
  call files()
  call MPI_Finalize(e)
contains
  subroutine statuses()
    STATUS_T :: status
    STATUSES_T(2) :: both
    HANDLE(MPI_Request) :: requests(2)
    integer :: count
    integer, volatile :: got
    character(5) :: word
    logical :: cancelled
    call MPI_Sendrecv('hello', 5, MPI_CHARACTER, right, 7, word, 5, MPI_CHARACTER, &
                      MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, status, e)
    call MPI_Get_count(status, MPI_CHARACTER, count, e)
    CHECK(word == 'hello' .and. count == 5)
    CHECK(FIELD(status, MPI_SOURCE) == left .and. FIELD(status, MPI_TAG) == 7)
    call MPI_Barrier(WORLD, e)

    call MPI_Isend(rank, 1, MPI_INTEGER, right, 8, WORLD, requests(1), e)
    call MPI_Irecv(got, 1, MPI_INTEGER, left, 8, WORLD, requests(2), e)
    call MPI_Waitall(2, requests, both, e)
    status = NTH(both, 2)
    CHECK(got == left .and. FIELD(status, MPI_TAG) == 8 .and. all(requests == MPI_REQUEST_NULL))

    call MPI_Isend(rank, 1, MPI_INTEGER, right, 9, WORLD, requests(1), e)
    call MPI_Irecv(got, 1, MPI_INTEGER, left, 9, WORLD, requests(2), e)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, e)
    call MPI_Sendrecv_replace(got, 1, MPI_INTEGER, left, 9, right, 9, WORLD, MPI_STATUS_IGNORE, e)
    CHECK(got == rank .and. FIELD(MPI_STATUS_IGNORE, MPI_TAG) /= 9)
    CHECK(all(transfer(MPI_STATUSES_IGNORE, [0]) /= 9))

    call MPI_Irecv(got, 1, MPI_INTEGER, left, 10, WORLD, requests(1), e)
    call MPI_Cancel(requests(1), e)
    call MPI_Wait(requests(1), status, e)
    call MPI_Test_cancelled(status, cancelled, e)
    CHECK(cancelled .eqv. .true.)
    call passed('statuses')
  end subroutine

  subroutine indices()
    HANDLE(MPI_Request) :: requests(3)
    integer :: at, count, done(3)
    integer, volatile :: got(3)
    logical :: flag
    requests = MPI_REQUEST_NULL
    call MPI_Waitany(3, requests, at, MPI_STATUS_IGNORE, e)
    call MPI_Waitsome(3, requests, count, done, MPI_STATUSES_IGNORE, e)
    CHECK(at == MPI_UNDEFINED .and. count == MPI_UNDEFINED)
    do at = 1, 3
      call MPI_Irecv(got(at), 1, MPI_INTEGER, 0, at, MPI_COMM_SELF, requests(at), e)
    end do
    call MPI_Testany(3, requests, at, flag, MPI_STATUS_IGNORE, e)
    CHECK(.not. flag .and. at == MPI_UNDEFINED)
    call MPI_Send(rank, 1, MPI_INTEGER, 0, 3, MPI_COMM_SELF, e)
    call MPI_Waitany(3, requests, at, MPI_STATUS_IGNORE, e)
    CHECK(at == 3)
    call MPI_Send(rank, 1, MPI_INTEGER, 0, 1, MPI_COMM_SELF, e)
    call MPI_Waitsome(3, requests, count, done, MPI_STATUSES_IGNORE, e)
    CHECK(count == 1 .and. done(1) == 1)
    call MPI_Send(rank, 1, MPI_INTEGER, 0, 2, MPI_COMM_SELF, e)
    count = 0
    do while (count == 0)
      call MPI_Testsome(3, requests, count, done, MPI_STATUSES_IGNORE, e)
    end do
    CHECK(count == 1 .and. done(1) == 2)
    call passed('indices')
  end subroutine

  subroutine in_place()
    integer :: all_ranks(ranks), at
    double precision :: grid(2, 2)
    grid = rank + 1
    call MPI_Allreduce(MPI_IN_PLACE, grid, 4, MPI_DOUBLE_PRECISION, MPI_SUM, WORLD, e)
    CHECK(all(nint(grid) == ranks * (ranks + 1) / 2))
    all_ranks = -1
    all_ranks(rank + 1) = rank
    call MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, all_ranks, 1, MPI_INTEGER, WORLD, e)
    CHECK(all(all_ranks == [(at, at = 0, ranks - 1)]))
    at = 0
    if (rank == 0) then
      call MPI_Scatter(all_ranks, 1, MPI_INTEGER, MPI_IN_PLACE, 1, MPI_INTEGER, 0, WORLD, e)
    else
      call MPI_Scatter(all_ranks, 1, MPI_INTEGER, at, 1, MPI_INTEGER, 0, WORLD, e)
    end if
    CHECK(at == rank)
    call passed('in place')
  end subroutine

  subroutine bottom()
    integer, volatile :: whole
    real, volatile :: parts(3)
    integer(MPI_ADDRESS_KIND) :: places(2), second, zero
    HANDLE(MPI_Datatype) :: both
    whole = rank + 40
    parts = rank + 2
    call MPI_Get_address(whole, places(1), e)
    call MPI_Get_address(parts, places(2), e)
    call MPI_Get_address(parts(2), second, e)
    call MPI_Get_address(MPI_BOTTOM, zero, e)
#ifndef WITHOUT_ADDRESS_OF_BOTTOM
    CHECK(zero == 0)
#endif
    CHECK(second - places(2) == 4)
    call MPI_Type_create_struct(2, [1, 3], places, [MPI_INTEGER, MPI_REAL], both, e)
    call MPI_Type_commit(both, e)
    call MPI_Bcast(MPI_BOTTOM, 1, both, 0, WORLD, e)
    call MPI_Type_free(both, e)
    CHECK(whole == 40 .and. all(nint(parts) == 2) .and. both == MPI_DATATYPE_NULL)
    call passed('bottom')
  end subroutine

  subroutine datatypes()
    logical :: votes(2)
    complex(8) :: z
    integer(8) :: big
    integer :: pair(2), bytes, matrix(4, 3), corner(4), at
    double precision :: best(2), began
    real(selected_real_kind(12)) :: chosen
    HANDLE(MPI_Datatype) :: made
    began = MPI_Wtime()
    votes = [.true., rank == 0]
    call MPI_Allreduce(MPI_IN_PLACE, votes, 2, MPI_LOGICAL, MPI_LAND, WORLD, e)
    CHECK(all(votes .eqv. [.true., ranks == 1]))
    z = (0, 1)
    call MPI_Allreduce(MPI_IN_PLACE, z, 1, MPI_DOUBLE_COMPLEX, MPI_PROD, WORLD, e)
    CHECK(abs(z - (0, 1)**ranks) < 1e-6)
    big = 2_8**40
    call MPI_Allreduce(MPI_IN_PLACE, big, 1, MPI_INTEGER8, MPI_SUM, WORLD, e)
    CHECK(big == ranks * 2_8**40)
    pair = [-rank, rank]
    best = [rank, rank + 10]
    call MPI_Allreduce(MPI_IN_PLACE, pair, 1, MPI_2INTEGER, MPI_MINLOC, WORLD, e)
    call MPI_Allreduce(MPI_IN_PLACE, best, 1, MPI_2DOUBLE_PRECISION, MPI_MAXLOC, WORLD, e)
    CHECK(pair(2) == ranks - 1 .and. nint(best(2)) == ranks + 9)

    call MPI_Type_create_f90_real(12, MPI_UNDEFINED, made, e)
    chosen = 1
    call MPI_Allreduce(MPI_IN_PLACE, chosen, 1, made, MPI_SUM, WORLD, e)
    CHECK(nint(chosen) == ranks)
#ifndef HEADER
    call MPI_Sizeof(at, bytes, e)
    CHECK(bytes == 4)
    call MPI_Sizeof(best, bytes, e)
    CHECK(bytes == 8)
#endif
    matrix = reshape([(at, at = 1, 12)], [4, 3])
    call MPI_Type_create_subarray(2, [4, 3], [2, 2], [2, 1], MPI_ORDER_FORTRAN, MPI_INTEGER, made, e)
    call MPI_Type_commit(made, e)
    call MPI_Type_size(made, bytes, e)
    call MPI_Sendrecv(matrix, 1, made, right, 0, corner, 4, MPI_INTEGER, left, 0, WORLD, MPI_STATUS_IGNORE, e)
    CHECK(bytes == 16 .and. all(corner == [7, 8, 11, 12]))
    call MPI_Type_free(made, e)
    CHECK(MPI_Wtime() > began .and. MPI_Wtick() < 1)
    call passed('datatypes')
  end subroutine

  subroutine buffered()
    use, intrinsic :: iso_c_binding
    integer, target, save :: room(100)
    integer :: got, bytes
    type(c_ptr) :: place
    call MPI_Buffer_attach(room, 400, e)
    call MPI_Bsend(rank, 1, MPI_INTEGER, right, 0, WORLD, e)
    call MPI_Recv(got, 1, MPI_INTEGER, left, 0, WORLD, MPI_STATUS_IGNORE, e)
#ifdef F08
    call MPI_Buffer_detach(place, bytes, e)
#else
    call MPI_Buffer_detach(room, bytes, e)
    place = c_loc(room)
#endif
    CHECK(got == left .and. bytes == 400 .and. c_associated(place, c_loc(room)))
    call passed('buffered')
  end subroutine

  subroutine topologies()
    HANDLE(MPI_Comm) :: grid, row, ring
    HANDLE(MPI_Group) :: everybody, even
    integer :: dims(2), coords(2), members, ins, outs, from(1), to(1), in_weight(1), out_weight(1)
    logical :: periods(2), weighted
    call MPI_Cart_create(WORLD, 2, [ranks, 1], [.true., .false.], .false., grid, e)
    call MPI_Cart_get(grid, 2, dims, periods, coords, e)
    CHECK(all(periods .eqv. [.true., .false.]) .and. all(coords == [rank, 0]))
    call MPI_Cart_sub(grid, [.false., .true.], row, e)
    call MPI_Comm_size(row, members, e)
    CHECK(members == 1)
    call MPI_Dist_graph_create_adjacent(WORLD, 1, [left], MPI_UNWEIGHTED, 1, [right], MPI_UNWEIGHTED, &
                                        MPI_INFO_NULL, .false., ring, e)
    call MPI_Dist_graph_neighbors_count(ring, ins, outs, weighted, e)
    CHECK(ins == 1 .and. outs == 1 .and. .not. weighted)
    call MPI_Dist_graph_create_adjacent(WORLD, 1, [left], [3], 1, [right], [3], MPI_INFO_NULL, .false., ring, e)
    call MPI_Dist_graph_neighbors(ring, 1, from, in_weight, 1, to, out_weight, e)
    CHECK(from(1) == left .and. to(1) == right .and. in_weight(1) == 3)
    call MPI_Comm_group(WORLD, everybody, e)
    call MPI_Group_range_incl(everybody, 1, reshape([0, ranks - 1, 2], [3, 1]), even, e)
    call MPI_Group_size(even, members, e)
    CHECK(members == (ranks + 1) / 2)
    call passed('topologies')
  end subroutine

  subroutine windows()
    use, intrinsic :: iso_c_binding
    HANDLE(MPI_Win) :: win
    type(c_ptr) :: base
    integer, pointer, volatile :: cells(:)
    integer(MPI_ADDRESS_KIND) :: value
    logical :: found
#ifdef F08
    call MPI_Win_allocate(8_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, WORLD, base, win, e)
#else
    call MPI_Win_allocate(8_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, WORLD, value, win, e)
    base = transfer(value, base)
#endif
    call c_f_pointer(base, cells, [2])
    call MPI_Win_fence(0, win, e)
    call MPI_Put(rank, 1, MPI_INTEGER, right, 1_MPI_ADDRESS_KIND, 1, MPI_INTEGER, win, e)
    call MPI_Win_fence(0, win, e)
    CHECK(cells(2) == left)
    call MPI_Win_get_attr(win, MPI_WIN_SIZE, value, found, e)
    CHECK(found .and. value == 8)
    call MPI_Win_get_attr(win, MPI_WIN_BASE, value, found, e)
    CHECK(found .and. value == transfer(base, value))
    call MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, value, found, e)
    CHECK(found .and. value == MPI_WIN_FLAVOR_ALLOCATE)
    call MPI_Win_free(win, e)
    call passed('windows')
  end subroutine

  subroutine files()
    HANDLE(MPI_File) :: file
    HANDLE(MPI_Datatype) :: etype, filetype
    integer(MPI_OFFSET_KIND) :: offset
    character(MPI_MAX_DATAREP_STRING) :: datarep
    character(40) :: name = 'numbers.bin'
    integer :: got
    logical :: exists
    call MPI_File_open(WORLD, name, MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file, e)
    CHECK(e == MPI_SUCCESS .and. file /= MPI_FILE_NULL)
    call MPI_File_set_view(file, 4_MPI_OFFSET_KIND, MPI_INTEGER, MPI_INTEGER, 'native  ', MPI_INFO_NULL, e)
    call MPI_File_get_view(file, offset, etype, filetype, datarep, e)
    CHECK(offset == 4 .and. datarep == 'native')
    call MPI_File_write_at_all(file, int(rank, MPI_OFFSET_KIND), rank, 1, MPI_INTEGER, MPI_STATUS_IGNORE, e)
    call MPI_File_close(file, e)
    CHECK(file == MPI_FILE_NULL)
    call MPI_Barrier(WORLD, e)
    call MPI_File_open(WORLD, name, MPI_MODE_RDONLY, MPI_INFO_NULL, file, e)
    call MPI_File_read_at(file, 4_MPI_OFFSET_KIND * (left + 1), got, 1, MPI_INTEGER, MPI_STATUS_IGNORE, e)
    call MPI_File_close(file, e)
    inquire (file='numbers.bin', exist=exists)
    CHECK(got == left .and. exists)
    call passed('files')
  end subroutine
end program
