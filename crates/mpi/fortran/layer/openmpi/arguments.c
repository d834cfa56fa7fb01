/* Special addresses and arrays of handles in Open MPI's ABI. */
#include "procedures.h"

/* The common blocks of its mpif.h. A program has its own, and libmpi.so.40 has them for one that does not. */
extern int mpi_fortran_bottom_, mpi_fortran_in_place_, mpi_fortran_unweighted_, mpi_fortran_weights_empty_,
    mpi_fortran_status_ignore_, mpi_fortran_statuses_ignore_, mpi_fortran_errcodes_ignore_;
extern char mpi_fortran_argv_null_, mpi_fortran_argvs_null_;

void *buffer_in_c(void *buffer)
{
    if (buffer == &mpi_fortran_in_place_)
        return MPI_IN_PLACE;
    return buffer == &mpi_fortran_bottom_ ? MPI_BOTTOM : buffer;
}

MPI_Status *status_in_c(void *status)
{
    return status == &mpi_fortran_status_ignore_ || status == &mpi_fortran_statuses_ignore_ ? MPI_STATUS_IGNORE : status;
}

int *weights_in_c(int *weights)
{
    if (weights == &mpi_fortran_unweighted_)
        return MPI_UNWEIGHTED;
    return weights == &mpi_fortran_weights_empty_ ? MPI_WEIGHTS_EMPTY : weights;
}

int *errcodes_in_c(int *errcodes)
{
    return errcodes == &mpi_fortran_errcodes_ignore_ ? MPI_ERRCODES_IGNORE : errcodes;
}

bool is_argv_null(const char *argv)
{
    return argv == &mpi_fortran_argv_null_ || argv == &mpi_fortran_argvs_null_;
}

static void **make_room(struct handles *handles, int count)
{
    bool few = count <= (int)(sizeof handles->few / sizeof *handles->few);
    handles->all = few ? handles->few : malloc((size_t)count * sizeof(void *));
    handles->count = handles->all ? count : 0;
    return handles->all;
}

#define DEFINE_CONVERSIONS(object)                                           \
    void object##_array_in_c(struct handles *to, const int *from, int count) \
    {                                                                        \
        void **all = make_room(to, count);                                   \
        for (int at = 0; at < to->count; at++)                               \
            all[at] = from ? PMPI_##object##_f2c(from[at]) : NULL;           \
    }                                                                        \
    void object##_array_in_fortran(int *to, const struct handles *from)      \
    {                                                                        \
        void **all = from->all;                                              \
        for (int at = 0; at < from->count; at++)                             \
            if (all[at])                                                     \
                to[at] = PMPI_##object##_c2f(all[at]);                       \
    }

DEFINE_CONVERSIONS(Request)
DEFINE_CONVERSIONS(Type)
DEFINE_CONVERSIONS(Info)

int peers_of(int handle)
{
    MPI_Comm comm = PMPI_Comm_f2c(handle);
    int inter = false, size = 0;
    if (comm != MPI_COMM_NULL && !PMPI_Comm_test_inter(comm, &inter))
        (inter ? PMPI_Comm_remote_size : PMPI_Comm_size)(comm, &size);
    return size;
}

static int neighbours_of(int handle, bool incoming)
{
    MPI_Comm comm = PMPI_Comm_f2c(handle);
    int topology = MPI_UNDEFINED, in = 0, out = 0, number;
    if (comm != MPI_COMM_NULL)
        PMPI_Topo_test(comm, &topology);
    if (topology == MPI_CART && !PMPI_Cartdim_get(comm, &number))
        return 2 * number;
    if (topology == MPI_GRAPH && !PMPI_Comm_rank(comm, &number) && !PMPI_Graph_neighbors_count(comm, number, &in))
        return in;
    if (topology == MPI_DIST_GRAPH)
        PMPI_Dist_graph_neighbors_count(comm, &in, &out, &number);
    return incoming ? in : out;
}

int sources_of(int comm) { return neighbours_of(comm, true); }
int destinations_of(int comm) { return neighbours_of(comm, false); }
