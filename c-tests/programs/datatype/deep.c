/* A datatype at the greatest depth works everywhere, and one more level is refused. */
#include <pthread.h>

#include "mpi_check.h"

enum { DEPTH = 2048, LEVEL = 8, BYTES = (DEPTH + 1) * LEVEL };
static MPI_Datatype deepest;
static char from[BYTES], to[BYTES], packed[BYTES];

/* A short or an int, a gap, and then `inner`, which is freed. */
static int wrap(MPI_Datatype *inner, int level) {
    MPI_Datatype outer, types[] = {level % 2 ? MPI_INT : MPI_SHORT, *inner};
    int code = MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, LEVEL}, types, &outer);
    if (code != MPI_SUCCESS) return code;
    if (level > 0) MPI_Type_free(inner);
    *inner = outer;
    return code;
}

static void check_arrived(void) {
    for (int at = 0; at < BYTES; at += LEVEL) CHECK(!memcmp(to + at, from + at, sizeof(short)) && !to[at + LEVEL - 1]);
    memset(to, 0, BYTES);
}

static void *free_it(void *unused) {
    MPI_Type_free(&deepest);
    return unused;
}

static void nesting(void) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    deepest = MPI_INT;
    for (int level = 0; level < DEPTH; level++) CHECK_CLASS(wrap(&deepest, level), MPI_SUCCESS);
    int code = wrap(&deepest, DEPTH);
    MPI_Error_string(code, text, &length);
    CHECK(class_of(code) == MPI_ERR_TYPE && strstr(text, "2048 deep"));
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    MPI_Type_commit(&deepest);
    fill_pattern(from, BYTES, 1);

    MPI_Status status;
    int other = size - 1 - rank;
    MPI_Sendrecv(from, 1, deepest, other, 0, to, 1, deepest, other, 0, WORLD, &status);
    check_arrived();
    MPI_Status_set_elements(&status, deepest, DEPTH);
    MPI_Get_elements(&status, deepest, &length);
    CHECK_EQ(length, DEPTH);

    MPI_Aint end = 0, position = 0;
    MPI_Pack_external("external32", from, 1, deepest, packed, BYTES, &end);
    MPI_Unpack_external("external32", packed, end, &position, to, 1, deepest);
    check_arrived();

    MPI_Win window;
    MPI_Win_create(to, BYTES, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Put(from, 1, deepest, other, 0, 1, deepest, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    check_arrived();

    MPI_File file;
    MPI_File_open(WORLD, "deep.dat", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    for (int external = 0; external < 2; external++) {
        MPI_File_set_view(file, 4 * rank, MPI_BYTE, deepest, external ? "external32" : "native", MPI_INFO_NULL);
        MPI_File_write_at_all(file, 0, from, 1, deepest, &status);
        MPI_File_sync(file);
        MPI_File_read_at_all(file, 0, to, 1, deepest, &status);
        check_arrived();
    }
    MPI_File_close(&file);

    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    CHECK(!pthread_create(&thread, &small, free_it, NULL) && !pthread_join(thread, NULL));
}

TEST_MAIN_AT(MPI_THREAD_SERIALIZED, CASE(nesting))
