/* Failures of the file system and of limits. Each case is run by itself, in the setting that it needs. */
#include <sys/resource.h>

#include "files.h"

static void check_error(int code, int error_class, const char *words) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length);
    if (class_of(code) != error_class || !strstr(text, words)) FAIL("got \"%s\", want \"%s\"", text, words);
}

static void lower(int resource, rlim_t most) {
    struct rlimit limit;
    getrlimit(resource, &limit);
    limit.rlim_cur = most;
    CHECK_EQ(setrlimit(resource, &limit), 0);
}

static void use_up_descriptors(void) {
    lower(RLIMIT_NOFILE, 100);
    while (dup(0) >= 0) continue;
}

static void quota(void) {
    open_new();
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    if (rank == 1) {
        CHECK_CLASS(MPI_File_write(file, "a", 1, MPI_CHAR, &status), MPI_SUCCESS);
        use_up_descriptors();
    }
    check_error(MPI_File_close(&file), MPI_ERR_QUOTA, NAME);
    CHECK(access(NAME, F_OK) != 0);
}

static void lockd(void) {
    char byte;
    open_new();
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    check_error(MPI_File_write(file, "a", 1, MPI_CHAR, &status), MPI_ERR_IO, "nolock");
    MPI_File reader;
    MPI_File_open(WORLD, NAME, MPI_MODE_RDONLY, MPI_INFO_NULL, &reader);
    CHECK_CLASS(MPI_File_read(reader, &byte, 1, MPI_CHAR, &status), MPI_SUCCESS);
    MPI_File_close(&reader);
    close_file();
}

static void descriptors(void) {
    MPI_Barrier(WORLD); /* Over TCP, the first message takes a descriptor too. */
    use_up_descriptors();
    int code = MPI_File_open(WORLD, NAME, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    check_error(code, MPI_ERR_NO_MEM, "100 open files (ulimit -n)");
}

static void memory(void) {
    enum { BYTES = 512 << 20 };
    char *untouched = allocate(BYTES);
    long pages;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_buffer_size", "1073741824");
    open_with(MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, info);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    CHECK_EQ(fscanf(fopen("/proc/self/statm", "r"), "%ld", &pages), 1);
    lower(RLIMIT_AS, pages * getpagesize() + BYTES / 2);

    view_in_turn(MPI_INT, 0, "native");
    check_error(MPI_File_write_all(file, untouched, BYTES / 4, MPI_INT, &status), MPI_ERR_NO_MEM, "ulimit -v");

    view_in_turn(MPI_INT, 0, "external32");
    int code = MPI_File_write_all(file, untouched, rank ? 1 : BYTES / 4, MPI_INT, &status);
    if (rank) CHECK_CLASS(code, MPI_SUCCESS);
    else check_error(code, MPI_ERR_NO_MEM, "ulimit -v");
    close_file();
}

/* Short runs go through a mapping, where a full disk would be a SIGBUS. */
static void full_disk(void) {
    static int data[1 << 18];
    MPI_Datatype even;
    open_new();
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &even);
    view(0, MPI_INT, even, "native");
    check_error(MPI_File_write(file, data, LENGTH(data), MPI_INT, &status), MPI_ERR_NO_SPACE, NAME);
    close_file();
}

TEST_MAIN(CASE(quota), CASE(lockd), CASE(descriptors), CASE(memory), CASE(full_disk))
