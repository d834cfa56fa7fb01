"""corpus.py CASE right|wrong, on three ranks: as corpus.c, in Python."""

import sys
from array import array

from mpi4py import MPI  # type: ignore[import-not-found]

world = MPI.COMM_WORLD
name, wrong, rank = sys.argv[1], sys.argv[2] == "wrong", world.rank
errs = wrong and rank == 1
a, b = array("i", [1] * 8), array("i", [0] * 64)

if name == "kind":
    (world.Scan if errs else world.Allreduce)([a, 1], [b, 1])  # kind
elif name == "root":
    world.Reduce([a, 8], [b, 8], root=int(errs))  # root
elif name == "operator":
    world.Allreduce([a, 1], [b, 1], MPI.MAX if errs else MPI.SUM)  # operator
elif name == "count":
    world.Allreduce([a, 1 + errs], [b, 1 + errs])  # count
elif name == "element":
    element = MPI.FLOAT if errs else MPI.INT
    world.Allreduce([a, 1, element], [b, 1, element])  # element
elif name == "short_bcast":
    world.Bcast([a, 2 if wrong and rank > 0 else 1])  # short_bcast
elif name == "type":
    sent = [a, 1, MPI.FLOAT if errs else MPI.INT]
    world.Sendrecv(sent, (rank + 1) % 3, recvbuf=b, source=(rank + 2) % 3)  # type
elif name == "lost":
    if rank == 1:
        world.send("text", 0)  # lost
    if rank == 0 and not wrong:
        world.recv(source=1)
elif name == "unwaited":
    request = world.Ibarrier()  # unwaited
    if not wrong:
        request.Wait()
elif name == "leak":
    copy = world.Dup()  # leak
    copy.allreduce(1)
    if not wrong:
        copy.Free()
elif name == "overlap":
    request = world.Irecv([b, 2], rank)  # overlap
    world.Send([b, (2, 1 if errs else 2)], rank)  # overlap
    request.Wait()
elif name == "send_changed":
    request = world.Isend([a, 2], rank)  # send_changed
    a[1 if errs else 2] = 9
    world.Recv(b, rank)
    request.Wait()  # send_changed
elif name == "race":
    if rank > 0:
        world.send(rank, 0, tag=1 if wrong else rank)  # race
    for tag in (1, 2) if rank == 0 else ():
        world.Recv(bytearray(99), tag=1 if wrong else tag)  # race
elif name == "rma_fence":
    window = MPI.Win.Create(b, 4, comm=world)
    window.Fence()
    window.Put([a, 1], 0, 0 if errs else rank)  # rma_fence
    window.Fence()
    window.Free()
else:
    sys.exit(2)
