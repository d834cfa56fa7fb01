/* The special addresses of our mpif.h and modules. The common blocks are MPICH's. */
#include "layer.h"

/* The linker prefers initialized data of a library to a common block of the same name. So libraries that are
 * opened apart from each other, as Python's extensions are, all get these and no copy of their own. */
#define COMMON __attribute__((section(".data"), aligned(64)))

/* Each block also has the name that -fno-underscoring gives it. */
COMMON struct { int bottom, in_place, status_ignore[MPI_F_STATUS_SIZE]; } mpipriv1_, mpipriv1;
COMMON struct { int statuses_ignore[MPI_F_STATUS_SIZE], errcodes_ignore; } mpipriv2_, mpipriv2;
COMMON struct { char argvs_null, argv_null; } mpiprivc_, mpiprivc;
COMMON int mpifcmb5_, mpifcmb5; /* MPI_UNWEIGHTED */
COMMON int mpifcmb9_, mpifcmb9; /* MPI_WEIGHTS_EMPTY */
COMMON int mpifcmba_, mpifcmba; /* MPI_BUFFER_AUTOMATIC */

#define IS(address, block, member) ((address) == &block##_ member || (address) == &block member)

__attribute__((constructor)) static void tell_c(void)
{
    MPI_F_STATUS_IGNORE = mpipriv1_.status_ignore;
    MPI_F_STATUSES_IGNORE = mpipriv2_.statuses_ignore;
}

void *buffer_in_c(void *buffer)
{
    if (IS(buffer, mpipriv1, .in_place))
        return MPI_IN_PLACE;
    if (IS(buffer, mpipriv1, .bottom))
        return MPI_BOTTOM;
    return IS(buffer, mpifcmba, ) ? MPI_BUFFER_AUTOMATIC : buffer;
}

/* Programs mix up the two constants, and C does not tell them apart either. */
MPI_Status *status_in_c(void *status)
{
    bool ignored = IS(status, mpipriv1, .status_ignore) || IS(status, mpipriv2, .statuses_ignore) ||
                   status == MPI_F08_STATUS_IGNORE || status == MPI_F08_STATUSES_IGNORE;
    return ignored ? MPI_STATUS_IGNORE : status;
}

int *weights_in_c(int *weights)
{
    if (IS(weights, mpifcmb5, ))
        return MPI_UNWEIGHTED;
    return IS(weights, mpifcmb9, ) ? MPI_WEIGHTS_EMPTY : weights;
}

int *errcodes_in_c(int *errcodes)
{
    return IS(errcodes, mpipriv2, .errcodes_ignore) ? MPI_ERRCODES_IGNORE : errcodes;
}

bool is_argv_null(const char *argv)
{
    return IS(argv, mpiprivc, .argv_null) || IS(argv, mpiprivc, .argvs_null);
}
