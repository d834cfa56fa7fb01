! What MPICH's Fortran libraries lack or do otherwise. -DMPI_4_0 leaves out what Open MPI 5 lacks.
#include "dialect.h"

module representation
  use checking
  use, intrinsic :: iso_c_binding
contains
  subroutine shift(user, datatype, count, file, position, state, ierror)
    HANDLE(MPI_Datatype) :: datatype
    integer :: count, ierror
    integer(MPI_OFFSET_KIND) :: position
    integer(MPI_ADDRESS_KIND) :: state
#ifdef F08
    type(c_ptr), value :: user, file
    integer, pointer :: from(:), to(:)
    call c_f_pointer(user, from, [position + count])
    call c_f_pointer(file, to, [count])
    to = from(position + 1:) + int(state)
#else
    integer :: user(*), file(count)
    file = user(position + 1:position + count) + int(state)
#endif
    ierror = merge(MPI_SUCCESS, MPI_ERR_TYPE, datatype == MPI_INTEGER)
  end subroutine

  subroutine extent_of(datatype, extent, state, ierror)
    HANDLE(MPI_Datatype) :: datatype
    integer(MPI_ADDRESS_KIND) :: extent, state
    integer :: ierror
    extent = 4
    ierror = merge(MPI_SUCCESS, MPI_ERR_TYPE, datatype == MPI_INTEGER .and. state == 100)
  end subroutine
end module

program edges
  use representation
  call start()
  call strings()
  call sessions()
  call memory()
  call converted_files()
  call newer_calls()
  call MPI_Finalize(e)
contains
  subroutine strings()
    HANDLE(MPI_Info) :: info
    character(4) :: short(2)
    character(12) :: value
    integer :: length
    logical :: found
    call MPI_Comm_set_name(WORLD, '  indented ', e)
    call MPI_Comm_get_name(WORLD, value, length, e)
    CHECK(value == '  indented' .and. length == 10)
    short = 'safe'
    call MPI_Comm_get_name(WORLD, short(1), length, e)
    CHECK(short(1) == '  in' .and. short(2) == 'safe')
    call MPI_Comm_set_name(WORLD, '', e)
    call MPI_Comm_get_name(WORLD, value, length, e)
    CHECK(value == '' .and. length == 0)

    call MPI_Info_create_env(info, e)
    call MPI_Info_set(info, 'key', 'abcdef', e)
    call MPI_Info_get(info, 'key', 3, value, found, e)
    CHECK(found .and. value == 'abc')
    length = 0
    call MPI_Info_get_string(info, 'key', length, value, found, e)
    CHECK(found .and. length == 6 .and. value == 'abc')
    call MPI_Info_get_string(info, 'key', length, value, found, e)
    CHECK(found .and. length == 6 .and. value == 'abcdef')
    length = huge(0)
    call MPI_Info_get_string(info, 'other', length, value, found, e)
    CHECK(.not. found .and. length == huge(0) .and. value == 'abcdef')
    call MPI_Info_get_string(info, 'key', length, short(1), found, e)
    CHECK(length == 6 .and. short(1) == 'abcd' .and. short(2) == 'safe')
    call passed('strings')
  end subroutine

  subroutine sessions()
    HANDLE(MPI_Session) :: session
    HANDLE(MPI_Group) :: group
    HANDLE(MPI_Comm) :: comm
    character(MPI_MAX_PSET_NAME_LEN) :: name
    integer :: length, members
    call MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session, e)
    length = len(name)
    call MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, length, name, e)
    CHECK(name == 'mpi://WORLD' .and. length == 11)
    call MPI_Group_from_session_pset(session, name, group, e)
    call MPI_Comm_create_from_group(group, 'edges', MPI_INFO_NULL, MPI_ERRORS_RETURN, comm, e)
    call MPI_Comm_size(comm, members, e)
    CHECK(members == ranks)
    call MPI_Comm_free(comm, e)
    call MPI_Session_finalize(session, e)
    call passed('sessions')
  end subroutine

  subroutine memory()
    type(c_ptr) :: base
    integer, pointer :: cells(:)
    integer :: bytes, got
#ifdef MPI_4_0
    integer :: room(100)
#endif
    call MPI_Alloc_mem(16_MPI_ADDRESS_KIND, MPI_INFO_NULL, base, e)
    call c_f_pointer(base, cells, [4])
    cells = rank
#ifdef MPI_4_0
    call MPI_Buffer_attach(room, 400, e)
#else
    call MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0, e)
#endif
    call MPI_Bsend(cells(2), 1, MPI_INTEGER, right, 0, WORLD, e)
    call MPI_Recv(got, 1, MPI_INTEGER, left, 0, WORLD, MPI_STATUS_IGNORE, e)
    call MPI_F_sync_reg(got)
    call MPI_Buffer_detach(base, bytes, e)
    call MPI_Free_mem(cells, e)
    CHECK(got == left .and. e == MPI_SUCCESS)
    call passed('memory')
  end subroutine

  subroutine converted_files()
    HANDLE(MPI_File) :: file
    integer :: got(2)
    call MPI_Register_datarep('shifted ', MPI_CONVERSION_FN_NULL, shift, extent_of, 100_MPI_ADDRESS_KIND, e)
    call MPI_File_open(MPI_COMM_SELF, achar(48 + rank), MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file, e)
    call MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL, e)
    call MPI_File_set_view(file, 0_8, MPI_INTEGER, MPI_INTEGER, 'shifted', MPI_INFO_NULL, e)
    call MPI_File_write_at(file, 0_8, [1, 2], 2, MPI_INTEGER, MPI_STATUS_IGNORE, e)
    call MPI_File_read_at(file, 0_8, got, 2, MPI_INTEGER, MPI_STATUS_IGNORE, e)
    call MPI_File_close(file, e)
    CHECK(all(got == [101, 102]))
    call passed('data representations')
  end subroutine

  subroutine newer_calls()
    HANDLE(MPI_Comm) :: children
    integer :: class, code
#ifndef HEADER
    type(MPI_Status) :: typed
    integer :: plain(MPI_STATUS_SIZE), members
    integer(MPI_COUNT_KIND) :: count
    plain = 0
    plain(MPI_TAG) = 12
    call MPI_Status_f2f08(plain, typed, e)
    call PMPI_Comm_size(size=members, comm=WORLD, ierror=e)
    CHECK(typed%MPI_TAG == 12 .and. members == ranks)
    call MPI_Type_size_x(MPI_REAL8, count, e)
#if defined(F08) && !defined(MPI_4_0)
    call MPI_Sendrecv_replace(plain, 5_8, MPI_INTEGER, right, 0, left, 0, WORLD, typed)
    call MPI_Get_count(typed, MPI_INTEGER, count)
    count = count + 3
#endif
    CHECK(count == 8)
    call MPI_Sizeof(reshape([(0d0, 1d0)], [1, 1, 1]), members, e)
    CHECK(members == 16)
#endif
    CHECK(MPI_Aint_diff(MPI_Aint_add(2_8**40, 3_8), 1_8) == 2_8**40 + 2)
    call MPI_Pcontrol(1)
    call MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN, e)
    call MPI_Comm_spawn('true', MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, WORLD, children, MPI_ERRCODES_IGNORE, code)
    call MPI_Error_class(code, class, e)
    CHECK(class == MPI_ERR_SPAWN)
    call passed('newer calls')
  end subroutine
end program
