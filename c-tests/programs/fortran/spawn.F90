! Spawns itself: one program with arguments, one without, and two at once.
#include "dialect.h"

program spawn
  use checking
  implicit none
  HANDLE(MPI_Comm) :: parent, children
  HANDLE(MPI_Info) :: infos(2)
  character(1000) :: self, commands(2)
  character(12) :: argv(3), argvs(2, 3)
  character(MPI_MAX_PORT_NAME) :: port, found
  integer :: codes(3)

  call MPI_Init(e)
  call MPI_Comm_rank(WORLD, rank, e)
  call MPI_Comm_get_parent(parent, e)
  if (parent /= MPI_COMM_NULL) then
    call report()
  else
    call get_command_argument(0, self)
    argv = [character(12) :: '  two words', ':', ' ']
    if (rank /= 1) argv = 'unread'
    codes = -1
    call MPI_Comm_spawn(self, argv, 2, MPI_INFO_NULL, 1, WORLD, children, codes, e)
    CHECK(all(codes == [MPI_SUCCESS, MPI_SUCCESS, -1]))
    call expect([character(40) :: '[two words][:]', '[two words][:]'])
    call MPI_Comm_spawn(self, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, WORLD, children, MPI_ERRCODES_IGNORE, e)
    call expect([character(40) :: ''])

    commands = self
    infos = MPI_INFO_NULL
    argvs(1, :) = [character(12) :: 'a', 'b', ' ']
    argvs(2, :) = [character(12) :: 'c', ' ', ' ']
    call MPI_Comm_spawn_multiple(2, commands, argvs, [1, 2], infos, 0, WORLD, children, codes, e)
    CHECK(all(codes == MPI_SUCCESS))
    call expect([character(40) :: '[a][b]', '[c]', '[c]'])
    call MPI_Comm_spawn_multiple(2, commands, MPI_ARGVS_NULL, [1, 1], infos, 0, WORLD, children, &
                                 MPI_ERRCODES_IGNORE, e)
    call expect([character(40) :: '', ''])

    if (rank == 0) then
      call MPI_Open_port(MPI_INFO_NULL, port, e)
      call MPI_Publish_name(' ocean ', MPI_INFO_NULL, port, e)
      call MPI_Lookup_name('ocean', MPI_INFO_NULL, found, e)
      CHECK(found == port)
      call MPI_Unpublish_name('ocean', MPI_INFO_NULL, port, e)
      call MPI_Close_port(port, e)
    end if
    call passed('spawn')
  end if
  call MPI_Finalize(e)

contains
  subroutine report()
    character(40) :: line, word
    integer :: nth
    line = ''
    do nth = 1, command_argument_count()
      call get_command_argument(nth, word)
      line = trim(line) // '[' // trim(word) // ']'
    end do
    call MPI_Send(line, len(line), MPI_CHARACTER, 0, 0, parent, e)
    call MPI_Comm_disconnect(parent, e)
  end subroutine

  subroutine expect(lines)
    character(40), intent(in) :: lines(:)
    character(40) :: line
    integer :: child, count
    call MPI_Comm_remote_size(children, count, e)
    CHECK(count == size(lines))
    do child = 1, merge(count, 0, rank == 0)
      call MPI_Recv(line, len(line), MPI_CHARACTER, child - 1, 0, children, MPI_STATUS_IGNORE, e)
      CHECK(line == lines(child))
    end do
    call MPI_Comm_disconnect(children, e)
  end subroutine
end program
