"""stencil.py SIDE: 500 Jacobi sweeps with numpy, with a residual after every 50."""

import sys

import numpy as np  # type: ignore[import-not-found]
from mpi4py import MPI  # type: ignore[import-not-found]

world = MPI.COMM_WORLD
side = int(sys.argv[1])
above = world.rank - 1 if world.rank > 0 else MPI.PROC_NULL
below = world.rank + 1 if world.rank + 1 < world.size else MPI.PROC_NULL
grid = np.zeros((side // world.size + 2, side))
grid[:, 0] = 1


def exchange() -> None:
    world.Sendrecv(grid[1], above, recvbuf=grid[-1], source=below)
    world.Sendrecv(grid[-2], below, recvbuf=grid[0], source=above)


for sweep in range(500):
    exchange()
    new = (grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:]) / 4
    if sweep % 50 == 0:
        residual = world.allreduce(np.abs(new - grid[1:-1, 1:-1]).sum())
    grid[1:-1, 1:-1] = new
