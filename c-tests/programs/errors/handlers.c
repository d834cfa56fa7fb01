/* Which handler an error reaches, and what it is told. */
#include "p2p/ring.h"

static int calls, last_class;
static MPI_Comm last_comm;

static void record(MPI_Comm *comm, int *code, ...) {
    calls++;
    last_comm = *comm;
    last_class = class_of(*code);
    CHECK_EQ(size_of(*comm), size);
}

static MPI_Comm recording_communicator(void) {
    MPI_Comm comm;
    MPI_Errhandler handler;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_create_errhandler(record, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    CHECK(handler == MPI_ERRHANDLER_NULL);
    calls = 0;
    return comm;
}

static void fatal_is_the_default(void) {
    MPI_Errhandler handler;
    MPI_Comm_get_errhandler(WORLD, &handler);
    CHECK(handler == MPI_ERRORS_ARE_FATAL);
    MPI_Errhandler_free(&handler);
}

static void new_communicators_inherit(void) {
    MPI_Comm parent = recording_communicator(), child;
    MPI_Comm_split(parent, 0, 0, &child);
    MPI_Comm_free(&parent);
    CHECK_CLASS(MPI_Send(NULL, 0, MPI_INT, size, 0, child), MPI_ERR_RANK);
    CHECK(calls == 1 && last_comm == child && last_class == MPI_ERR_RANK);
    CHECK_EQ(MPI_Comm_call_errhandler(child, MPI_ERR_OTHER), MPI_SUCCESS);
    CHECK(calls == 2 && last_class == MPI_ERR_OTHER);
    MPI_Comm_free(&child);
}

static void a_handler_can_be_saved_and_restored(void) {
    MPI_Comm comm = recording_communicator();
    MPI_Errhandler saved;
    MPI_Comm_get_errhandler(comm, &saved);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Send(NULL, 0, MPI_INT, 0, -5, comm), MPI_ERR_TAG);
    CHECK_EQ(calls, 0);
    MPI_Comm_set_errhandler(comm, saved);
    MPI_Errhandler_free(&saved);
    CHECK_CLASS(MPI_Send(NULL, 0, MPI_INT, 0, -5, comm), MPI_ERR_TAG);
    CHECK_EQ(calls, 1);
    MPI_Comm_free(&comm);
}

static void a_failed_request_finds_its_communicator(void) {
    MPI_Comm comm = recording_communicator();
    MPI_Request requests[2];
    MPI_Status statuses[2];
    int two[] = {1, 2}, in[2];
    MPI_Irecv(in, 1, MPI_INT, PREVIOUS, 0, comm, requests);
    MPI_Send(two, 2, MPI_INT, NEXT, 0, comm);
    CHECK_CLASS(MPI_Wait(requests, statuses), MPI_ERR_TRUNCATE);
    CHECK(calls == 1 && last_comm == comm);

    for (int at = 0; at < 2; at++) MPI_Irecv(in + at, 1, MPI_INT, PREVIOUS, 0, comm, requests + at);
    MPI_Send(two, 1, MPI_INT, NEXT, 0, comm);
    MPI_Send(two, 2, MPI_INT, NEXT, 0, comm);
    CHECK_CLASS(MPI_Waitall(2, requests, statuses), MPI_ERR_IN_STATUS);
    CHECK(calls == 2 && last_comm == comm);
    CHECK_EQ(statuses[0].MPI_ERROR, MPI_SUCCESS);
    CHECK_CLASS(statuses[1].MPI_ERROR, MPI_ERR_TRUNCATE);
    MPI_Comm_free(&comm);
}

static const char *text_of(int code) {
    static char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length);
    CHECK_EQ(length, strlen(text));
    return text;
}

static void classes_and_codes_of_the_user(void) {
    int class, code, *last, found;
    CHECK(text_of(MPI_SUCCESS)[0] && text_of(MPI_ERR_TRUNCATE)[0]);
    CHECK_CLASS(MPI_ERR_KEYVAL, MPI_ERR_KEYVAL);
    MPI_Add_error_class(&class);
    MPI_Add_error_code(class, &code);
    CHECK(class > MPI_ERR_LASTCODE && code != class);
    CHECK_CLASS(code, class);
    CHECK_TEXT(text_of(code), "");
    MPI_Add_error_string(code, "first");
    MPI_Add_error_string(code, "100% of the mesh is tangled");
    CHECK_TEXT(text_of(code), "100% of the mesh is tangled");
    MPI_Comm_get_attr(WORLD, MPI_LASTUSEDCODE, &last, &found);
    CHECK(found && *last >= class);
    MPI_Remove_error_string(code);
    MPI_Remove_error_code(code);
    MPI_Remove_error_class(class);
}

TEST_MAIN(CASE(fatal_is_the_default), CASE(new_communicators_inherit), CASE(a_handler_can_be_saved_and_restored),
          CASE(a_failed_request_finds_its_communicator), CASE(classes_and_codes_of_the_user))
