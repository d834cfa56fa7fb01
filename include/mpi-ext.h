/* Programs that use fault tolerance include this file, after Open MPI. mpi.h declares those calls. */
#include "mpi.h"
