"""solves.py SIDE: 20 time steps of the heat equation with FEniCS, each one solve."""

import sys

import ufl  # type: ignore[import-not-found]
from dolfinx import fem, mesh  # type: ignore[import-not-found]
from dolfinx.fem.petsc import LinearProblem  # type: ignore[import-not-found]
from mpi4py import MPI  # type: ignore[import-not-found]

side = int(sys.argv[1])
square = mesh.create_unit_square(MPI.COMM_WORLD, side, side)
space = fem.functionspace(square, ("Lagrange", 1))
before = fem.Function(space)
before.interpolate(lambda x: x[0] * x[1] ** 2)
u, v = ufl.TrialFunction(space), ufl.TestFunction(space)
problem = LinearProblem(
    (u * v + 0.001 * ufl.dot(ufl.grad(u), ufl.grad(v))) * ufl.dx,
    before * v * ufl.dx,
    petsc_options_prefix="heat_",
    petsc_options={"ksp_type": "cg", "pc_type": "bjacobi", "ksp_rtol": 1e-8},
)
for _ in range(20):
    before.x.array[:] = problem.solve().x.array
