"""poisson.py write|compare FILE: solves -div grad u = f on the unit square with several solvers.

Each solution must be near the exact one. `compare` also requires the iteration counts and the
solutions that `write` put in the file.
"""

import json
import math
import sys
from pathlib import Path

from petsc4py import PETSc  # type: ignore[import-not-found]

SIDE = 32
STEP = 1 / (SIDE + 1)
SOLVERS = [("cg", "jacobi"), ("gmres", "bjacobi"), ("cg", "hypre"), ("preonly", "lu")]


def exact(point: int) -> float:
    x, y = ((coordinate + 1) * STEP for coordinate in divmod(point, SIDE))
    return x * (1 - x) * math.sin(math.pi * y)


def source(point: int) -> float:
    return 2 * math.sin(math.pi * (point % SIDE + 1) * STEP) + math.pi**2 * exact(point)


def solve(method: str, preconditioner: str) -> tuple[int, list[float]]:
    """The number of iterations, and the whole solution."""
    matrix = PETSc.Mat().createAIJ(SIDE * SIDE, nnz=5)
    for point in range(*matrix.getOwnershipRange()):
        row, column = divmod(point, SIDE)
        matrix[point, point] = 4
        for i, j in (row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1):
            if 0 <= i < SIDE and 0 <= j < SIDE:
                matrix[point, i * SIDE + j] = -1
    matrix.assemble()
    solution, right = matrix.createVecs()
    right.setArray([STEP**2 * source(point) for point in range(*right.getOwnershipRange())])

    solver = PETSc.KSP().create()
    solver.setOperators(matrix)
    solver.setType(method)
    solver.setTolerances(rtol=1e-10)
    solver.getPC().setType(preconditioner)
    if preconditioner == "lu":
        solver.getPC().setFactorSolverType("mumps")
    solver.solve(right, solution)
    gather, whole = PETSc.Scatter.toAll(solution)
    gather.scatter(solution, whole)
    return solver.getIterationNumber(), whole.getArray().tolist()


def distance(first: list[float], second: list[float]) -> float:
    return math.dist(first, second) * STEP


def main(action: str, file: Path) -> None:
    answers = {"+".join(solver): solve(*solver) for solver in SOLVERS}
    if PETSc.COMM_WORLD.getRank() > 0:
        return
    if action == "write":
        file.write_text(json.dumps(answers))
    for name, (their_iterations, theirs) in json.loads(file.read_text()).items():
        iterations, ours = answers[name]
        error = distance(ours, [exact(point) for point in range(SIDE * SIDE)])
        apart = distance(ours, theirs)
        print(f"{action} {name}: {iterations} iterations, error {error:.6e}, {apart:.0e} from file")
        if not (error < STEP**2 and apart < 1e-12 and iterations == their_iterations):
            sys.exit(f"{name} gave another answer")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
