/* Prints what the standard leaves to the implementation. Open MPI and pmrt must print the same. For 2 ranks. */
#include "mpi_check.h"

#define SHOW(...) (rank == 0 ? (void)printf(__VA_ARGS__) : (void)0)

static void the_clock_starts_at_zero(void) {
    int *global, found;
    SHOW("%d\n", MPI_Wtime() < 600);
    MPI_Comm_get_attr(WORLD, MPI_WTIME_IS_GLOBAL, &global, &found);
    SHOW("%d %d\n", found, *global);
}

static void the_version_is_the_headers(void) {
    int major, minor;
    MPI_Get_version(&major, &minor);
    SHOW("%d\n", major == MPI_VERSION && minor == MPI_SUBVERSION);
}

static void grids(void) {
    for (int nodes = 1; nodes <= 400; nodes++) {
        int two[2] = {0}, three[3] = {0}, fixed[4] = {0, nodes % 2 ? 1 : 2, 0, 0};
        MPI_Dims_create(nodes, 2, two);
        MPI_Dims_create(nodes, 3, three);
        MPI_Dims_create(nodes, 4, fixed);
        SHOW("%d %d, %d %d %d, %d %d %d %d\n", two[0], two[1], three[0], three[1], three[2], fixed[0], fixed[1],
             fixed[2], fixed[3]);
    }
}

static void codes_are_classes(void) {
    int data[2] = {0}, added_class, added_code, *last, found;
    char text[MPI_MAX_ERROR_STRING];
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    SHOW("%d ", MPI_Send(data, 1, MPI_INT, 7, 0, WORLD));
    SHOW("%d ", MPI_Send(data, -1, MPI_INT, 0, 0, WORLD));
    SHOW("%d ", MPI_Send(data, 1, MPI_DATATYPE_NULL, 0, 0, WORLD));
    SHOW("%d ", MPI_Send(data, 1, MPI_INT, 0, -5, WORLD));
    SHOW("%d ", MPI_Send(data, 1, MPI_INT, 0, 0, MPI_COMM_NULL));
    SHOW("%d ", MPI_Send(data, 1, MPI_INT, 0, 0, NULL));
    SHOW("%d\n", MPI_Comm_set_errhandler(WORLD, MPI_ERRHANDLER_NULL));
    if (rank == 1) MPI_Send(data, 2, MPI_INT, 0, 0, WORLD);
    SHOW("%d\n", MPI_Recv(data, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE));
    MPI_Error_string(MPI_ERR_TRUNCATE, text, &found);
    SHOW("%.17s\n", text);
    MPI_Add_error_class(&added_class);
    MPI_Comm_get_attr(WORLD, MPI_LASTUSEDCODE, &last, &found);
    SHOW("%d %d\n", added_class, *last);
    MPI_Add_error_code(added_class, &added_code);
    SHOW("%d %d\n", added_code, class_of(added_code));
}

static void handler(MPI_Comm *comm, int *code, ...) {
    va_list more;
    va_start(more, code);
    SHOW("%d %d %s\n", *comm == WORLD, *code, va_arg(more, const char *));
    va_end(more);
}

static void a_handler_hears_which_function_failed(void) {
    MPI_Errhandler errhandler;
    MPI_Comm_create_errhandler(handler, &errhandler);
    MPI_Comm_set_errhandler(WORLD, errhandler);
    SHOW("%d\n", MPI_Send(&size, 1, MPI_INT, 7, 0, WORLD));
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Errhandler_free(&errhandler);
}

static void buffers_may_be_aliased(void) {
    int value = rank + 1, all[2] = {0};
    CHECK_EQ(MPI_Allreduce(&value, &value, 1, MPI_INT, MPI_SUM, WORLD), MPI_SUCCESS);
    all[rank] = value + rank;
    CHECK_EQ(MPI_Allgather(&all[rank], 1, MPI_INT, all, 1, MPI_INT, WORLD), MPI_SUCCESS);
    CHECK_EQ(MPI_Gather(&all[rank], 1, MPI_INT, all, 1, MPI_INT, 0, WORLD), MPI_SUCCESS);
    CHECK_EQ(MPI_Scatter(all, 1, MPI_INT, &all[rank], 1, MPI_INT, 0, WORLD), MPI_SUCCESS);
    SHOW("%d %d %d\n", value, all[0], all[1]);
}

static void statuses(void) {
    MPI_Status status;
    MPI_Fint in_fortran[6];
    MPI_Recv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD, &status);
    SHOW("%d %d %d\n", status.MPI_SOURCE, status.MPI_TAG, count_of(&status, MPI_INT));
    MPI_Wait(&(MPI_Request){MPI_REQUEST_NULL}, &status);
    SHOW("%d %d %d\n", status.MPI_SOURCE, status.MPI_TAG, count_of(&status, MPI_INT));
    MPI_Status_set_elements_x(&status, MPI_INT, 3LL << 30);
    MPI_Status_set_cancelled(&status, 1);
    MPI_Status_c2f(&status, in_fortran);
    SHOW("%d %zu %d %d %d\n", status._cancelled, status._ucount, in_fortran[3], in_fortran[4], in_fortran[5]);
}

static void a_test_of_many_sets_the_error_fields(void) {
    MPI_Request requests[2];
    MPI_Status status[2] = {{.MPI_ERROR = 77}, {.MPI_ERROR = 77}};
    int got, done = 0;
    MPI_Irecv(&got, 1, MPI_INT, 1 - rank, 0, WORLD, &requests[0]);
    MPI_Isend(&rank, 1, MPI_INT, 1 - rank, 0, WORLD, &requests[1]);
    while (!done) MPI_Testall(2, requests, &done, status);
    SHOW("%d %d\n", status[0].MPI_ERROR, status[1].MPI_ERROR);
    status[0].MPI_ERROR = 77;
    MPI_Irecv(&got, 1, MPI_INT, 1 - rank, 0, WORLD, &requests[0]);
    MPI_Send(&rank, 1, MPI_INT, 1 - rank, 0, WORLD);
    MPI_Waitsome(1, requests, &done, &got, status);
    SHOW("%d\n", status[0].MPI_ERROR);
}

static void handles_pass_through_fortran(void) {
    MPI_Comm copy;
    MPI_Request request;
    MPI_Comm_dup(WORLD, &copy);
    MPI_Recv_init(NULL, 0, MPI_INT, 0, 0, copy, &request);
    SHOW("%d %d\n", MPI_Comm_f2c(MPI_Comm_c2f(copy)) == copy, MPI_Request_f2c(MPI_Request_c2f(request)) == request);
    SHOW("%d %d %d\n", MPI_Comm_c2f(copy) > 2, MPI_Request_c2f(request) > 0, MPI_Comm_f2c(-1) == NULL);
    MPI_Request_free(&request);
    MPI_Comm_free(&copy);
}

static void info_keys_fit_the_headers_room(void) {
    char key[MPI_MAX_INFO_KEY + 1] = {0};
    MPI_Info info;
    int keys, found, length;
    MPI_Info_create(&info);
    SHOW("%d ", MPI_Info_set(info, memset(key, 'k', MPI_MAX_INFO_KEY - 1), "v"));
    SHOW("%d\n", MPI_Info_set(info, memset(key, 'k', MPI_MAX_INFO_KEY), "v"));
    MPI_Info_free(&info);
    MPI_Comm_get_info(WORLD, &info);
    MPI_Info_get_nkeys(info, &keys);
    while (keys--) {
        MPI_Info_get_nthkey(info, keys, key);
        MPI_Info_get_valuelen(info, key, &length, &found);
        CHECK(found && strlen(key) < MPI_MAX_INFO_KEY);
    }
    MPI_Info_free(&info);
}

static void splits_by_hardware(void) {
    int types[] = {OMPI_COMM_TYPE_NODE, OMPI_COMM_TYPE_HOST, OMPI_COMM_TYPE_CLUSTER};
    for (int at = 0; at < LENGTH(types); at++) {
        MPI_Comm part;
        CHECK_EQ(MPI_Comm_split_type(WORLD, types[at], 0, MPI_INFO_NULL, &part), MPI_SUCCESS);
        SHOW("%d\n", size_of(part));
        MPI_Comm_free(&part);
    }
}

static void a_short_read_moves_the_pointer_by_all_it_asked_for(void) {
    char data[100] = {0};
    MPI_File file;
    MPI_Offset position;
    if (rank != 0) return;
    MPI_File_open(MPI_COMM_SELF, "short", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_File_write_at(file, 0, data, 10, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_File_read(file, data, 100, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_File_get_position(file, &position);
    SHOW("%lld\n", position);
    MPI_File_close(&file);
}

TEST_MAIN(CASE(the_clock_starts_at_zero), CASE(the_version_is_the_headers), CASE(grids), CASE(codes_are_classes),
          CASE(a_handler_hears_which_function_failed), CASE(buffers_may_be_aliased), CASE(statuses),
          CASE(a_test_of_many_sets_the_error_fields), CASE(handles_pass_through_fortran),
          CASE(info_keys_fit_the_headers_room), CASE(splits_by_hardware),
          CASE(a_short_read_moves_the_pointer_by_all_it_asked_for))
