/* What the standard does not promise, but MPICH gives and programs have come to rely on. */
#include "mpi_check.h"

static int free_own_keyval(MPI_Comm comm, int keyval, void *value, void *extra) {
    (void)comm, (void)value, (void)extra;
    return MPI_Comm_free_keyval(&keyval);
}

static void each_deletion_frees_the_keyval(void) {
    MPI_Comm comms[2];
    int keyval;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_own_keyval, &keyval, NULL);
    for (int at = 0; at < 2; at++) {
        MPI_Comm_dup(WORLD, &comms[at]);
        MPI_Comm_set_attr(comms[at], keyval, NULL);
    }
    for (int at = 0; at < 2; at++) CHECK_EQ(MPI_Comm_free(&comms[at]), MPI_SUCCESS);
}

static void waitall_sets_the_error_fields(void) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    int echo;
    statuses[0].MPI_ERROR = statuses[1].MPI_ERROR = -1;
    MPI_Irecv(&echo, 1, MPI_INT, rank, 0, WORLD, &requests[0]);
    MPI_Isend(&size, 1, MPI_INT, rank, 0, WORLD, &requests[1]);
    MPI_Waitall(2, requests, statuses);
    CHECK(statuses[0].MPI_ERROR == MPI_SUCCESS && statuses[1].MPI_ERROR == MPI_SUCCESS);
}

static void no_items_need_no_datatype(void) {
    MPI_Status status;
    MPI_Sendrecv(NULL, 0, MPI_DATATYPE_NULL, rank, 5, NULL, 0, MPI_DATATYPE_NULL, rank, MPI_ANY_TAG, WORLD, &status);
    CHECK_EQ(status.MPI_TAG, 5);
    CHECK_EQ(MPI_Bcast(NULL, 0, MPI_DATATYPE_NULL, 0, WORLD), MPI_SUCCESS);
}

static void synonyms_have_the_first_name(void) {
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Type_get_name(MPI_LONG_LONG, name, &length);
    CHECK(!strcmp(name, "MPI_LONG_LONG_INT"));
    MPI_Type_get_name(MPI_C_FLOAT_COMPLEX, name, &length);
    CHECK(!strcmp(name, "MPI_C_COMPLEX"));
}

static void forgive(MPI_File *file, int *code, ...) {
    (void)file;
    *code = MPI_SUCCESS;
}

static void a_handler_can_clear_the_error(void) {
    MPI_Errhandler handler;
    MPI_File_create_errhandler(forgive, &handler);
    MPI_File_set_errhandler(MPI_FILE_NULL, handler);
    CHECK_EQ(MPI_File_delete("absent", MPI_INFO_NULL), MPI_SUCCESS);
    MPI_Errhandler_free(&handler);
}

TEST_MAIN(CASE(each_deletion_frees_the_keyval), CASE(waitall_sets_the_error_fields),
          CASE(no_items_need_no_datatype), CASE(synonyms_have_the_first_name), CASE(a_handler_can_clear_the_error))
