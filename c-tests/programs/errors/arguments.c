/* Each bad argument gives its error class, and leaves the library usable. */
#include <limits.h>

#include "mpi_check.h"

/* Unlike CHECK_CLASS this goes on, so that one run lists every wrong answer. */
#define REJECTS(call, class) rejects(__LINE__, #call, call, class, #class)

static int data[8], other[8], flag, wrong;
static MPI_Request request;
static MPI_Comm comm;
static MPI_Status status;

static void rejects(int line, const char *call, int code, int class, const char *class_name) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    if (class_of(code) == class) return;
    MPI_Error_string(code, text, &length);
    fprintf(stderr, "line %d: %s should give %s, not: %s\n", line, call, class_name, text);
    wrong++;
}

static void errors_return(void) {
    CHECK_EQ(MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN), MPI_SUCCESS);
    CHECK_EQ(MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN), MPI_SUCCESS);
}

static void point_to_point(void) {
    REJECTS(MPI_Send(data, 1, MPI_INT, size, 0, WORLD), MPI_ERR_RANK);
    REJECTS(MPI_Send(data, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD), MPI_ERR_RANK);
    REJECTS(MPI_Send(data, 1, MPI_INT, INT_MIN, 0, WORLD), MPI_ERR_RANK);
    REJECTS(MPI_Send(data, -1, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT);
    REJECTS(MPI_Send_c(data, LLONG_MAX, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT);
    REJECTS(MPI_Send(data, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD), MPI_ERR_TAG);
    REJECTS(MPI_Send(NULL, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER);
    REJECTS(MPI_Send(MPI_IN_PLACE, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER);
    REJECTS(MPI_Send(data, 1, MPI_DATATYPE_NULL, 0, 0, WORLD), MPI_ERR_TYPE);
    REJECTS(MPI_Send(data, 1, MPI_INT, 0, 0, MPI_COMM_NULL), MPI_ERR_COMM);
    REJECTS(MPI_Bsend(data, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER);
    REJECTS(MPI_Recv(data, 1, MPI_INT, size, 0, WORLD, &status), MPI_ERR_RANK);
    REJECTS(MPI_Recv(data, 1, MPI_INT, 0, -77, WORLD, &status), MPI_ERR_TAG);
    REJECTS(MPI_Recv(NULL, 1, MPI_INT, 0, 0, WORLD, &status), MPI_ERR_BUFFER);
    REJECTS(MPI_Irecv(data, -2, MPI_INT, 0, 0, WORLD, &request), MPI_ERR_COUNT);
    REJECTS(MPI_Isend(data, 1, MPI_INT, 0, 0, WORLD, NULL), MPI_ERR_ARG);
    REJECTS(MPI_Irecv(data, 1, MPI_INT, 0, 0, WORLD, NULL), MPI_ERR_ARG);
    REJECTS(MPI_Sendrecv(data, 1, MPI_INT, 0, 0, other, 1, MPI_INT, size, 0, WORLD, &status), MPI_ERR_RANK);
    REJECTS(MPI_Send_init(data, 1, MPI_INT, size, 0, WORLD, &request), MPI_ERR_RANK);
    REJECTS(MPI_Probe(size, 0, WORLD, &status), MPI_ERR_RANK);
    REJECTS(MPI_Iprobe(0, 0, WORLD, NULL, &status), MPI_ERR_ARG);
}

static void requests(void) {
    MPI_Request null = MPI_REQUEST_NULL;
    REJECTS(MPI_Wait(NULL, &status), MPI_ERR_ARG);
    REJECTS(MPI_Waitall(-1, &null, &status), MPI_ERR_COUNT);
    REJECTS(MPI_Waitall(1, NULL, &status), MPI_ERR_ARG);
    REJECTS(MPI_Test(&null, NULL, &status), MPI_ERR_ARG);
    REJECTS(MPI_Start(&null), MPI_ERR_REQUEST);
    REJECTS(MPI_Cancel(&null), MPI_ERR_REQUEST);
    REJECTS(MPI_Request_free(&null), MPI_ERR_REQUEST);
    MPI_Irecv(data, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
    REJECTS(MPI_Start(&request), MPI_ERR_REQUEST);
    REJECTS(MPI_Pready(0, request), MPI_ERR_REQUEST);
    REJECTS(MPI_Grequest_complete(request), MPI_ERR_REQUEST);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Recv_init(data, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
    MPI_Start(&request);
    REJECTS(MPI_Start(&request), MPI_ERR_REQUEST);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Request_free(&request);
}

static void collectives(void) {
    int *counts = allocate(size * sizeof *counts), *places = allocate(size * sizeof *places);
    counts[size - 1] = -1;
    REJECTS(MPI_Barrier(MPI_COMM_NULL), MPI_ERR_COMM);
    REJECTS(MPI_Bcast(data, 1, MPI_INT, size, WORLD), MPI_ERR_ROOT);
    REJECTS(MPI_Bcast(data, 1, MPI_INT, MPI_ROOT, WORLD), MPI_ERR_ROOT);
    REJECTS(MPI_Bcast(NULL, 1, MPI_INT, 0, WORLD), MPI_ERR_BUFFER);
    REJECTS(MPI_Ibcast(data, -1, MPI_INT, 0, WORLD, &request), MPI_ERR_COUNT);
    REJECTS(MPI_Ibarrier(WORLD, NULL), MPI_ERR_ARG);
    REJECTS(MPI_Allreduce(data, other, 1, MPI_INT, MPI_OP_NULL, WORLD), MPI_ERR_OP);
    REJECTS(MPI_Allreduce(data, other, 1, MPI_FLOAT, MPI_BAND, WORLD), MPI_ERR_OP);
    REJECTS(MPI_Allreduce(data, other, 1, MPI_INT, MPI_MAXLOC, WORLD), MPI_ERR_OP);
    REJECTS(MPI_Allreduce(data, other, 1, MPI_INT, MPI_REPLACE, WORLD), MPI_ERR_OP);
    REJECTS(MPI_Allreduce(data, data, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    REJECTS(MPI_Allreduce(data, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    REJECTS(MPI_Allreduce(data, NULL, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    REJECTS(MPI_Allgatherv(data, 0, MPI_INT, other, counts, places, MPI_INT, WORLD), MPI_ERR_COUNT);
    REJECTS(MPI_Allgatherv(data, 0, MPI_INT, other, NULL, places, MPI_INT, WORLD), MPI_ERR_ARG);
    REJECTS(MPI_Gather(data, 2, MPI_INT, other, 1, MPI_INT, 0, MPI_COMM_SELF), MPI_ERR_TRUNCATE);
    REJECTS(MPI_Neighbor_allgather(data, 1, MPI_INT, other, 1, MPI_INT, WORLD), MPI_ERR_TOPOLOGY);
    free(counts);
    free(places);
}

static void communicators_and_groups(void) {
    MPI_Comm world = WORLD;
    MPI_Group all, made;
    MPI_Comm_group(WORLD, &all);
    REJECTS(MPI_Comm_rank(WORLD, NULL), MPI_ERR_ARG);
    REJECTS(MPI_Comm_size(MPI_COMM_NULL, &flag), MPI_ERR_COMM);
    REJECTS(MPI_Comm_dup(WORLD, NULL), MPI_ERR_ARG);
    REJECTS(MPI_Comm_free(&world), MPI_ERR_COMM);
    REJECTS(MPI_Comm_split(WORLD, -5, 0, &comm), MPI_ERR_ARG);
    REJECTS(MPI_Comm_create(WORLD, MPI_GROUP_NULL, &comm), MPI_ERR_GROUP);
    REJECTS(MPI_Comm_remote_size(WORLD, &flag), MPI_ERR_COMM);
    REJECTS(MPI_Intercomm_merge(WORLD, 0, &comm), MPI_ERR_COMM);
    REJECTS(MPI_Comm_set_name(WORLD, NULL), MPI_ERR_ARG);
    REJECTS(MPI_Comm_set_attr(WORLD, MPI_TAG_UB, data), MPI_ERR_KEYVAL);
    REJECTS(MPI_Comm_get_attr(WORLD, MPI_KEYVAL_INVALID, other, &flag), MPI_ERR_KEYVAL);
    REJECTS(MPI_Group_incl(all, 1, &size, &made), MPI_ERR_RANK);
    REJECTS(MPI_Group_incl(all, 2, (int[]){0, 0}, &made), MPI_ERR_RANK);
    REJECTS(MPI_Group_range_incl(all, 1, (int[][3]){{0, 0, 0}}, &made), MPI_ERR_ARG);
    REJECTS(MPI_Group_translate_ranks(all, 1, &size, all, other), MPI_ERR_RANK);
    REJECTS(MPI_Cart_coords(WORLD, 0, 1, other), MPI_ERR_TOPOLOGY);
    REJECTS(MPI_Dims_create(7, 2, (int[]){2, 0}), MPI_ERR_DIMS);
    MPI_Group_free(&all);
}

/* Each stale handle is tried after a new object could have taken its place. */
static void freed_handles(void) {
    MPI_Comm stale_comm;
    MPI_Datatype type, stale_type;
    MPI_Group group, stale_group;
    MPI_Info info, stale_info;
    MPI_Request stale_request;
    MPI_Comm_dup(WORLD, &comm), stale_comm = comm, MPI_Comm_free(&comm), MPI_Comm_dup(WORLD, &comm);
    REJECTS(MPI_Barrier(stale_comm), MPI_ERR_COMM);
    REJECTS(MPI_Comm_free(&stale_comm), MPI_ERR_COMM);
    MPI_Type_dup(MPI_INT, &type), stale_type = type, MPI_Type_free(&type), MPI_Type_contiguous(2, MPI_INT, &type);
    REJECTS(MPI_Type_size(stale_type, &flag), MPI_ERR_TYPE);
    REJECTS(MPI_Send(data, 1, type, MPI_PROC_NULL, 0, WORLD), MPI_ERR_TYPE); /* not committed */
    MPI_Comm_group(comm, &group), stale_group = group, MPI_Group_free(&group);
    REJECTS(MPI_Group_size(stale_group, &flag), MPI_ERR_GROUP);
    MPI_Info_create(&info), stale_info = info, MPI_Info_free(&info);
    REJECTS(MPI_Info_get_nkeys(stale_info, &flag), MPI_ERR_INFO);
    MPI_Recv_init(data, 1, MPI_INT, 0, 0, WORLD, &request), stale_request = request, MPI_Request_free(&request);
    MPI_Recv_init(data, 1, MPI_INT, 0, 0, WORLD, &request);
    REJECTS(MPI_Wait(&stale_request, &status), MPI_ERR_REQUEST);
    MPI_Request_free(&request);
    MPI_Type_free(&type);
    MPI_Comm_free(&comm);
}

/* As from an uninitialized variable, or from arguments in the wrong order. */
static void handles_that_never_were(void) {
    uint64_t random = 1;
    for (int round = 0; round < 1000; round++) {
        uintptr_t bits = (uintptr_t)random_below(&random, UINT_MAX) << 32 | random_below(&random, UINT_MAX);
        MPI_Request made_up = (MPI_Request)bits;
        REJECTS(MPI_Comm_size((MPI_Comm)bits, &flag), MPI_ERR_COMM);
        REJECTS(MPI_Type_size((MPI_Datatype)bits, &flag), MPI_ERR_TYPE);
        REJECTS(MPI_Op_commutative((MPI_Op)bits, &flag), MPI_ERR_OP);
        REJECTS(MPI_Test(&made_up, &flag, &status), MPI_ERR_REQUEST);
    }
    REJECTS(MPI_Comm_size((MPI_Comm)0, &flag), MPI_ERR_COMM);
    REJECTS(MPI_Comm_size((MPI_Comm)MPI_INT, &flag), MPI_ERR_COMM);
    REJECTS(MPI_Type_size((MPI_Datatype)MPI_SUM, &flag), MPI_ERR_TYPE);
}

static void the_rest(void) {
    char port[MPI_MAX_PORT_NAME];
    void *memory;
    REJECTS(MPI_Init(NULL, NULL), MPI_ERR_OTHER);
    REJECTS(MPI_Error_class(-12345, &flag), MPI_ERR_ARG);
    REJECTS(MPI_Alloc_mem((MPI_Aint)1 << 62, MPI_INFO_NULL, &memory), MPI_ERR_NO_MEM);
    REJECTS(MPI_Lookup_name("nobody", MPI_INFO_NULL, port), MPI_ERR_NAME);
}

static void nothing_was_sent_or_broken(void) {
    CHECK_EQ(MPI_Allreduce(&(int){1}, data, 1, MPI_INT, MPI_SUM, WORLD), MPI_SUCCESS);
    CHECK_EQ(data[0], size);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &flag, &status);
    CHECK(!flag);
    CHECK_EQ(wrong, 0);
}

TEST_MAIN(CASE(errors_return), CASE(point_to_point), CASE(requests), CASE(collectives),
          CASE(communicators_and_groups), CASE(freed_handles), CASE(handles_that_never_were), CASE(the_rest),
          CASE(nothing_was_sent_or_broken))
