# Outside software, installed on first use: see docs/testing.md.
.PHONY: test-mpi4py test-scalapack test-hdf5 test-petsc test-rust test-intel test-installing
RANKS ?= 1 2 3 5
test-mpi4py: all
	set -e; for ranks in $(RANKS); do suites/mpi4py $$ranks $(ARGS); done
	suites/futures

test-scalapack test-hdf5 test-petsc test-rust test-intel: test-%: all
	suites/$* $(ARGS)

.PHONY: test-mpich
test-mpich: all
	suites/mpich $(ARGS)

test-installing:
	suites/installing

# Programs that others have built for Open MPI.
.PHONY: test-open-mpi
test-open-mpi: all
	suites/lammps debian
	suites/gromacs
	suites/espresso
	suites/scalapack --open-mpi
	suites/hpcc
	suites/openfoam
	suites/lammps conda
	suites/hdf5 --open-mpi
	suites/mpi4py --open-mpi 3
