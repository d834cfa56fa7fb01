! Strings, attributes, and every kind of callback that MPICH's Fortran libraries have too.
#include "dialect.h"

module called
  use checking
  integer :: errors = 0, deleted = 0, freed = 0, cancelled = 0
  integer(MPI_ADDRESS_KIND), parameter :: big = 2_8**40
contains
  ! It does not commute, and joins decimal digits.
#ifdef F08
  subroutine append(first, second, count, datatype)
    use, intrinsic :: iso_c_binding
    type(c_ptr), value :: first, second
    integer :: count
    integer, pointer :: in(:), inout(:)
    type(MPI_Datatype) :: datatype
    call c_f_pointer(first, in, [count])
    call c_f_pointer(second, inout, [count])
#else
  subroutine append(in, inout, count, datatype)
    integer :: count, in(count), inout(count), datatype
#endif
    CHECK(datatype == MPI_INTEGER)
    inout = in * 10**(int(log10(inout + 0.5)) + 1) + inout
  end subroutine

  subroutine on_error(comm, code)
    HANDLE(MPI_Comm) :: comm
    integer :: code, class, ierror
    call MPI_Error_class(code, class, ierror)
    if (comm == WORLD .and. class == MPI_ERR_RANK) errors = errors + 1
  end subroutine

  subroutine add_state(comm, keyval, state, value, copy, kept, ierror)
    HANDLE(MPI_Comm) :: comm
    integer :: keyval, ierror
    integer(MPI_ADDRESS_KIND) :: state, value, copy
    logical :: kept
    CHECK(comm == WORLD .and. keyval /= MPI_KEYVAL_INVALID)
    copy = value + state
    kept = .true.
    ierror = MPI_SUCCESS
  end subroutine

  subroutine count_deletion(comm, keyval, value, state, ierror)
    HANDLE(MPI_Comm) :: comm
    integer :: keyval, ierror
    integer(MPI_ADDRESS_KIND) :: value, state
    CHECK(comm /= MPI_COMM_NULL .and. keyval /= MPI_KEYVAL_INVALID .and. state == big)
    deleted = deleted + int(value / big)
    ierror = MPI_SUCCESS
  end subroutine

  subroutine on_query(state, status, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    STATUS_T :: status
    integer :: ierror
    call MPI_Status_set_elements(status, MPI_INTEGER, int(state), ierror)
    call MPI_Status_set_cancelled(status, .false., ierror)
  end subroutine

  subroutine on_free(state, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    integer :: ierror
    freed = int(state)
    ierror = MPI_SUCCESS
  end subroutine

  subroutine on_cancel(state, complete, ierror)
    integer(MPI_ADDRESS_KIND) :: state
    logical :: complete
    integer :: ierror
    if (.not. complete) cancelled = int(state)
    ierror = MPI_SUCCESS
  end subroutine
end module

program callbacks
  use called
  call start()
  call strings()
  call operators()
  call handlers()
  call attributes()
  call generalized()
  call MPI_Finalize(e)
contains
  subroutine strings()
    HANDLE(MPI_Info) :: info
    character(MPI_MAX_OBJECT_NAME) :: name
    character(MPI_MAX_PROCESSOR_NAME) :: host
    character(MPI_MAX_ERROR_STRING) :: text
    character(20) :: value
    integer :: length, class
    logical :: found
    name = repeat('?', len(name))
    call MPI_Comm_get_name(WORLD, name, length, e)
    CHECK(name == 'MPI_COMM_WORLD' .and. length == 14)
    call MPI_Comm_set_name(WORLD, 'all of us    ', e)
    call MPI_Comm_get_name(WORLD, name, length, e)
    CHECK(name == 'all of us' .and. length == 9)
    call MPI_Get_processor_name(host, length, e)
    CHECK(length > 0 .and. length == len_trim(host))

    call MPI_Info_create(info, e)
    call MPI_Info_set(info, '  colour ', '  deep blue  ', e)
    call MPI_Info_get_nthkey(info, 0, value, e)
    CHECK(value == 'colour')
    call MPI_Info_get_valuelen(info, 'colour', length, found, e)
    CHECK(found .and. length == 9)
    call MPI_Info_get(info, 'colour', 20, value, found, e)
    CHECK(found .and. value == 'deep blue')
    call MPI_Info_get(info, 'shape', 20, value, found, e)
    CHECK(.not. found)
    call MPI_Info_free(info, e)

    call MPI_Add_error_class(class, e)
    call MPI_Add_error_string(class, 'out of tea   ', e)
    call MPI_Error_string(class, text, length, e)
    CHECK(text == 'out of tea' .and. length == 10)
    call passed('strings')
  end subroutine

  subroutine operators()
    HANDLE(MPI_Op) :: op
    integer :: digits(2), at
    logical :: commutes
    call MPI_Op_create(append, .false., op, e)
    call MPI_Op_commutative(op, commutes, e)
    digits = rank + 1
    call MPI_Allreduce(MPI_IN_PLACE, digits, 2, MPI_INTEGER, op, WORLD, e)
    call MPI_Op_free(op, e)
    CHECK(.not. commutes .and. all(digits == sum([(at * 10**(ranks - at), at = 1, ranks)])))
    call passed('operators')
  end subroutine

  subroutine handlers()
    HANDLE(MPI_Errhandler) :: handler
    integer :: code, class
    call MPI_Comm_create_errhandler(on_error, handler, e)
    call MPI_Comm_set_errhandler(WORLD, handler, e)
    call MPI_Errhandler_free(handler, e)
    call MPI_Send(rank, 1, MPI_INTEGER, ranks, 0, WORLD, code)
    call MPI_Comm_call_errhandler(WORLD, MPI_ERR_RANK, e)
    CHECK(errors == 2)
    call MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN, e)
    call MPI_Send(rank, 1, MPI_INTEGER, 0, -5, WORLD, code)
    call MPI_Error_class(code, class, e)
    CHECK(class == MPI_ERR_TAG)
    call MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL, e)
    call passed('handlers')
  end subroutine

  subroutine attributes()
    HANDLE(MPI_Comm) :: copy
    HANDLE(MPI_Datatype) :: first, second
    integer :: own, kept, dropped
    integer(MPI_ADDRESS_KIND) :: value
    logical :: found
    call MPI_Comm_get_attr(WORLD, MPI_TAG_UB, value, found, e)
    CHECK(found .and. value >= 32767 .and. value <= huge(0))
    call MPI_Comm_create_keyval(add_state, count_deletion, own, big, e)
    call MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, dropped, big, e)
    call MPI_Comm_set_attr(WORLD, own, 2 * big, e)
    call MPI_Comm_set_attr(WORLD, dropped, big, e)
    call MPI_Comm_dup(WORLD, copy, e)
    call MPI_Comm_get_attr(copy, own, value, found, e)
    CHECK(found .and. value == 3 * big)
    call MPI_Comm_get_attr(copy, dropped, value, found, e)
    CHECK(.not. found)
    call MPI_Comm_free(copy, e)
    call MPI_Comm_delete_attr(WORLD, own, e)
    call MPI_Comm_free_keyval(own, e)
    CHECK(deleted == 5 .and. own == MPI_KEYVAL_INVALID)

    call MPI_Type_create_keyval(MPI_TYPE_DUP_FN, MPI_TYPE_NULL_DELETE_FN, kept, big, e)
    call MPI_Type_contiguous(2, MPI_REAL, first, e)
    call MPI_Type_set_attr(first, kept, -big, e)
    call MPI_Type_dup(first, second, e)
    call MPI_Type_get_attr(second, kept, value, found, e)
    CHECK(found .and. value == -big)
    call passed('attributes')
  end subroutine

  subroutine generalized()
    HANDLE(MPI_Request) :: request
    STATUS_T :: status
    integer(MPI_ADDRESS_KIND), save :: state = 6
    integer :: count
    call MPI_Grequest_start(on_query, on_free, on_cancel, state, request, e)
    call MPI_Cancel(request, e)
    call MPI_Grequest_complete(request, e)
    call MPI_Wait(request, status, e)
    call MPI_Get_count(status, MPI_INTEGER, count, e)
    CHECK(count == 6 .and. freed == 6 .and. cancelled == 6)
    call passed('generalized requests')
  end subroutine
end program
