/* The procedures of Open MPI's Fortran libraries that no row of the binding table describes. */
#include "procedures.h"

/* For compilers that cannot ignore a buffer's type, `use mpi` calls these subroutines in place of functions. */
void mpi_wtime_f90_(double *seconds) { *seconds = PMPI_Wtime(); }
void mpi_wtick_f90_(double *seconds) { *seconds = PMPI_Wtick(); }
void mpi_aint_add_f90_(MPI_Aint *base, MPI_Aint *disp, MPI_Aint *sum) { *sum = PMPI_Aint_add(*base, *disp); }
void mpi_aint_diff_f90_(MPI_Aint *a, MPI_Aint *b, MPI_Aint *difference) { *difference = PMPI_Aint_diff(*a, *b); }
SPELLINGS(mpi_wtime_f90)
SPELLINGS(mpi_wtick_f90)
SPELLINGS(mpi_aint_add_f90)
SPELLINGS(mpi_aint_diff_f90)
