/* What Open MPI declares in mpi-ext.h, as far as this version has it. */
#include "mpi_check.h"

#include <mpi-ext.h>

static void no_device_memory(void) {
    CHECK_EQ(MPIX_Query_cuda_support(), 0);
#ifdef OMPI_HAVE_MPI_EXT_ROCM
    CHECK_EQ(MPIX_Query_rocm_support(), 0);
#endif
}

static void by_version(void) {
    MPI_Request request;
    int value = rank + 2;
#if OMPI_MAJOR_VERSION == 4
    MPIX_Allreduce_init(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_BAND, WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
#else
    int revoked = 1, acknowledged = 1;
    MPIX_Comm_is_revoked(WORLD, &revoked);
    MPIX_Comm_ack_failed(WORLD, size, &acknowledged);
    CHECK(!revoked && !acknowledged);
    MPIX_Comm_iagree(WORLD, &value, &request);
#endif
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(value, 2 & 3);
}

static void affinity(void) {
    static char at_start[OMPI_AFFINITY_STRING_MAX], now[OMPI_AFFINITY_STRING_MAX], all[OMPI_AFFINITY_STRING_MAX];
    CHECK_EQ(OMPI_Affinity_str(OMPI_AFFINITY_RSRC_STRING_FMT, at_start, now, all), MPI_SUCCESS);
    CHECK(!strncmp(now, "CPUs ", 5));
}

TEST_MAIN(CASE(no_device_memory), CASE(by_version), CASE(affinity))
