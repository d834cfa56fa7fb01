/* Freed and wild handles are caught, and an error's string names the call, argument and value. */
#include "mpi_check.h"

static void check_string(int code, const char *part) {
    char text[MPI_MAX_ERROR_STRING];
    int len;
    MPI_Error_string(code, text, &len);
    if (!strstr(text, part)) FAIL("\"%s\" lacks \"%s\"", text, part);
}

static void strings_name_the_cause(void) {
    MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_Request_fromint(12345)};
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    check_string(MPI_Send(&rank, 1, MPI_INT, 77, 0, WORLD), "MPI_Send: dest = 77");
    check_string(MPI_Send_c(&rank, -5, MPI_INT, 0, 0, WORLD), "MPI_Send_c: count = -5");
    check_string(MPI_Comm_size(MPI_COMM_NULL, &size), "comm = MPI_COMM_NULL");
    check_string(MPI_Comm_size(WORLD, NULL), "size is a null pointer");
    check_string(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE), "array_of_requests[1] = 0x3039");
#ifndef MPI_ABI_VERSION
    extern int MPIX_Threadcomm_start(MPI_Comm);
    check_string(MPIX_Threadcomm_start(WORLD), "MPI_ERR_UNSUPPORTED_OPERATION: MPIX_Threadcomm_start");
#endif
}

static void a_stale_handle_outlives_its_slot(void) {
    MPI_Info info;
    int keys;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Info_create(&info);
    MPI_Info stale = info;
    MPI_Info_free(&info);
    for (int round = 0; round < 20000; round++) {
        MPI_Info_create(&info);
        CHECK_CLASS(MPI_Info_get_nkeys(stale, &keys), MPI_ERR_INFO);
        MPI_Info_free(&info);
    }
}

static void wild_handles(void) {
    uint64_t seed = 7;
    int answer;
    MPI_Info info;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Info_create(&info);
    CHECK_CLASS(MPI_Comm_rank(MPI_Comm_fromint(MPI_Info_toint(info)), &answer), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Comm_rank(MPI_Comm_fromint(MPI_Type_toint(MPI_INT)), &answer), MPI_ERR_COMM);
    MPI_Info_free(&info);
    for (int round = 0; round < 5000; round++) {
        int wild = (int)(random_below(&seed, 1 << 16) << 16 | random_below(&seed, 1 << 16));
        MPI_Request request = MPI_Request_fromint(wild);
        CHECK_CLASS(MPI_Comm_rank(MPI_Comm_fromint(wild), &answer), MPI_ERR_COMM);
        CHECK_CLASS(MPI_Type_size(MPI_Type_fromint(wild), &answer), MPI_ERR_TYPE);
        CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
    }
}

static void handles_pass_through_integers(void) {
    MPI_Request request;
    MPI_Irecv(NULL, 0, MPI_INT, rank, 0, WORLD, &request);
    CHECK(MPI_Request_fromint(MPI_Request_toint(request)) == request);
    CHECK(MPI_Type_fromint(MPI_Type_toint(MPI_DOUBLE_INT)) == MPI_DOUBLE_INT);
    CHECK(MPI_File_fromint(MPI_File_toint(MPI_FILE_NULL)) == MPI_FILE_NULL);
    MPI_Send(NULL, 0, MPI_INT, rank, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

TEST_MAIN(CASE(strings_name_the_cause), CASE(a_stale_handle_outlives_its_slot), CASE(wild_handles),
          CASE(handles_pass_through_integers))
