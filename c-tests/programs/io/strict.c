/* What the standard asks of files and MPICH does otherwise, and the classes of errors. */
#include "files.h"

static void a_read_through_a_view_stops_at_the_end(void) {
    const char *ways[] = {"enable", "disable"};
    for (int way = 0; way < 4; way++) {
        int data[50];
        MPI_Info info;
        MPI_Info_create(&info);
        MPI_Info_set(info, "romio_cb_read", ways[way / 2]);
        MPI_Info_set(info, "romio_ds_read", ways[way % 2]);
        open_with(MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, info);
        MPI_Info_free(&info);
        MPI_File_set_size(file, (20 * size + 1) * sizeof(int));
        view_in_turn(MPI_INT, 0, "native");
        memset(data, -1, sizeof data);
        MPI_File_read_all(file, data, LENGTH(data), MPI_INT, &status);
        int count = count_of(&status, MPI_INT);
        CHECK_EQ(count, 20 + (rank == 0));
        CHECK(data[count - 1] == 0 && data[count] == -1);
        close_file();
    }
}

/* One rank's writes of many runs span the bytes that the others write one at a time. */
static void short_runs_undo_no_write_of_a_neighbour(void) {
    enum { COUNT = 2000 };
    static int data[COUNT];
    open_new();
    view_in_turn(MPI_INT, 0, "native");
    for (int at = 0; at < COUNT; at++) data[at] = at + 1;
    for (int at = 0; at < COUNT; at++) {
        if (rank == 0) MPI_File_write_at(file, 0, data, COUNT, MPI_INT, &status);
        else MPI_File_write_at(file, at, data + at, 1, MPI_INT, &status);
    }
    MPI_Barrier(WORLD);
    MPI_File_read_at(file, 0, data, COUNT, MPI_INT, &status);
    for (int at = 0; at < COUNT; at++) CHECK_EQ(data[at], at + 1);
    close_file();
}

static void a_filetype_may_go_backwards(void) {
    char text[8] = "";
    MPI_Datatype backwards;
    open_new();
    MPI_Type_create_indexed_block(3, 1, (int[]){2, 0, 1}, MPI_CHAR, &backwards);
    view(3 * rank, MPI_CHAR, backwards, "native");
    MPI_File_write_all(file, "abc", 3, MPI_CHAR, &status);
    MPI_Barrier(WORLD);
    peek(text, 3);
    CHECK_TEXT(text, "bca");
    close_file();
}

static void external32_scales_the_view(void) {
    long values[] = {-1 - rank, 258}, back[3] = {0};
    unsigned char stored[1024];
    MPI_Aint extent;
    open_new();
    view_in_turn(MPI_LONG, 0, "external32");
    MPI_File_get_type_extent(file, MPI_LONG, &extent);
    CHECK_EQ(extent, 4);
    MPI_File_write_all(file, values, 2, MPI_LONG, &status);
    CHECK_EQ(count_of(&status, MPI_LONG), 2);
    MPI_Barrier(WORLD);
    CHECK_EQ(peek(stored, sizeof stored), 8 * size);
    CHECK(!memcmp(stored + 4 * (size + rank), "\0\0\1\2", 4));
    MPI_File_read_at(file, 0, back, 3, MPI_LONG, &status);
    CHECK(count_of(&status, MPI_LONG) == 2 && back[0] == values[0] && back[1] == 258);
    close_file();
}

/* A representation that keeps an int in one byte, and refuses any that does not fit. */
static int one_byte(MPI_Datatype datatype, MPI_Aint *extent, void *state) {
    CHECK(state == &file);
    *extent = 1;
    return datatype == MPI_INT ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static int narrow(void *user, MPI_Datatype datatype, int count, void *stored, MPI_Offset position, void *state) {
    CHECK(datatype == MPI_INT && state == &file);
    for (int at = 0; at < count; at++) {
        if (((int *)user)[position + at] > 127) return MPI_ERR_OTHER;
        ((signed char *)stored)[at] = (signed char)((int *)user)[position + at];
    }
    return MPI_SUCCESS;
}

static int widen(void *user, MPI_Datatype datatype, int count, void *stored, MPI_Offset position, void *state) {
    CHECK(datatype == MPI_INT && state == &file);
    for (int at = 0; at < count; at++) ((int *)user)[position + at] = ((signed char *)stored)[at];
    return MPI_SUCCESS;
}

static void a_registered_representation_converts(void) {
    enum { COUNT = 1500000 };
    static int data[COUNT];
    CHECK_CLASS(MPI_Register_datarep("tiny", widen, narrow, one_byte, &file), MPI_SUCCESS);
    CHECK_CLASS(MPI_Register_datarep("tiny", widen, narrow, one_byte, &file), MPI_ERR_DUP_DATAREP);
    open_new();
    view_in_turn(MPI_INT, 0, "tiny");
    for (int at = 0; at < COUNT; at++) data[at] = at % 101 - rank;
    MPI_File_write_all(file, data, COUNT, MPI_INT, &status);
    MPI_Barrier(WORLD);
    CHECK_EQ(query(MPI_File_get_size), COUNT * size);
    memset(data, 0, sizeof data);
    MPI_File_read_at_all(file, 0, data, COUNT, MPI_INT, &status);
    CHECK_EQ(count_of(&status, MPI_INT), COUNT);
    for (int at = 0; at < COUNT; at++) CHECK_EQ(data[at], at % 101 - rank);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_File_write(file, &(int){128}, 1, MPI_INT, &status), MPI_ERR_CONVERSION);
    close_file();
}

static void a_sequential_file_has_only_the_shared_pointer(void) {
    char text[64] = "";
    open_with(MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL);
    MPI_File_write_shared(file, "a", 1, MPI_CHAR, &status);
    MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_CHAR, MPI_CHAR, "internal", MPI_INFO_NULL);
    MPI_File_write_shared(file, "b", 1, MPI_CHAR, &status);
    MPI_Barrier(WORLD);
    CHECK_EQ(peek(text, sizeof text), 2 * size);
    CHECK(text[size - 1] == 'a' && text[size] == 'b');
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_File_write(file, "c", 1, MPI_CHAR, &status), MPI_ERR_UNSUPPORTED_OPERATION);
    CHECK_CLASS(MPI_File_read_shared(file, text, 1, MPI_CHAR, &status), MPI_ERR_ACCESS);
    close_file();
}

static void opening_fails_on_all_ranks(void) {
    MPI_File other;
    CHECK_CLASS(MPI_File_open(WORLD, rank == size - 1 ? "absent" : "/dev/null", MPI_MODE_RDONLY, MPI_INFO_NULL, &other),
                MPI_ERR_NO_SUCH_FILE);
    CHECK(other == MPI_FILE_NULL);
    CHECK_CLASS(MPI_File_open(WORLD, ".", MPI_MODE_RDONLY, MPI_INFO_NULL, &other), MPI_ERR_BAD_FILE);
    CHECK_CLASS(MPI_File_open(WORLD, NAME, MPI_MODE_RDONLY | MPI_MODE_CREATE, MPI_INFO_NULL, &other), MPI_ERR_AMODE);
    CHECK_CLASS(MPI_File_delete("absent", MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE);
    open_new();
    CHECK_CLASS(MPI_File_open(WORLD, "ufs:" NAME, MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR, MPI_INFO_NULL, &other),
                MPI_ERR_FILE_EXISTS);
    if (size > 1)
        CHECK_CLASS(MPI_File_open(WORLD, NAME, rank ? MPI_MODE_RDONLY : MPI_MODE_RDWR, MPI_INFO_NULL, &other), MPI_ERR_NOT_SAME);
    close_file();
}

static int raised;

static void remember(MPI_File *which, int *code, ...) {
    CHECK(*which == file);
    raised = class_of(*code);
}

static void misuse_reaches_the_handler_of_the_file(void) {
    MPI_Errhandler handler;
    open_new();
    MPI_File_create_errhandler(remember, &handler);
    MPI_File_set_errhandler(file, handler);
    MPI_Errhandler_free(&handler);
    CHECK_CLASS(MPI_File_seek(file, -1, MPI_SEEK_SET), MPI_ERR_ARG);
    CHECK_EQ(raised, MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_write_at(file, INT64_MAX, "ab", 2, MPI_CHAR, &status), MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "unknown", MPI_INFO_NULL), MPI_ERR_UNSUPPORTED_DATAREP);
    CHECK_CLASS(MPI_File_set_view(file, 0, MPI_INT, MPI_SHORT, "native", MPI_INFO_NULL), MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_read_all_end(file, NULL, &status), MPI_ERR_IO);
    if (size > 1) CHECK_CLASS(MPI_File_set_size(file, rank), MPI_ERR_NOT_SAME);
    close_file();
    CHECK_CLASS(MPI_File_sync(file), MPI_ERR_FILE);
}

static void a_full_device_fails_a_collective_write_on_all_ranks(void) {
    int data[100] = {0};
    CHECK_CLASS(MPI_File_open(WORLD, "/dev/full", MPI_MODE_WRONLY, MPI_INFO_NULL, &file), MPI_SUCCESS);
    view_in_turn(MPI_INT, 0, "native");
    CHECK_CLASS(MPI_File_write_all(file, data, LENGTH(data), MPI_INT, &status), MPI_ERR_NO_SPACE);
    close_file();
}

static void a_failed_close_still_frees_the_handle(void) {
    open_new();
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    if (rank == 0) unlink(NAME);
    CHECK_CLASS(MPI_File_close(&file), MPI_ERR_NO_SUCH_FILE);
    CHECK(file == MPI_FILE_NULL);
}

static void a_write_may_exceed_two_gibibytes(void) {
    MPI_Count bytes = ((MPI_Count)1 << 31) + 5, written;
    char *untouched = allocate(bytes);
    CHECK_CLASS(MPI_File_open(WORLD, "/dev/null", MPI_MODE_WRONLY, MPI_INFO_NULL, &file), MPI_SUCCESS);
    CHECK_CLASS(MPI_File_write_c(file, untouched, bytes, MPI_BYTE, &status), MPI_SUCCESS);
    MPI_Get_count_c(&status, MPI_BYTE, &written);
    CHECK(written == bytes && query(MPI_File_get_position) == bytes);
    close_file();
    free(untouched);
}

TEST_MAIN(CASE(a_read_through_a_view_stops_at_the_end), CASE(short_runs_undo_no_write_of_a_neighbour),
          CASE(a_filetype_may_go_backwards), CASE(external32_scales_the_view),
          CASE(a_registered_representation_converts), CASE(a_sequential_file_has_only_the_shared_pointer),
          CASE(opening_fails_on_all_ranks), CASE(misuse_reaches_the_handler_of_the_file),
          CASE(a_full_device_fails_a_collective_write_on_all_ranks), CASE(a_failed_close_still_frees_the_handle),
          CASE(a_write_may_exceed_two_gibibytes))
