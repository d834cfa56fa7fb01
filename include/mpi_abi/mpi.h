/* With this directory first on the include path, <mpi.h> declares the standard ABI. */

#ifndef MPI_ABI
#define MPI_ABI 1
#endif
#include "../mpi.h"
