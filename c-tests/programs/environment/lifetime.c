/* From before MPI_Init to after MPI_Finalize. Prints the job's size and the library's version. */
#include "mpi_check.h"

static int finalize_calls;

static void check_state(int initialized, int finalized) {
    int flag;
    MPI_Initialized(&flag);
    CHECK_EQ(flag, initialized);
    MPI_Finalized(&flag);
    CHECK_EQ(flag, finalized);
}

/* Attributes of MPI_COMM_SELF go first, newest first, while all of MPI still works. */
static int at_finalize(MPI_Comm comm, int keyval, void *order, void *extra) {
    (void)keyval, (void)extra;
    CHECK(comm == MPI_COMM_SELF);
    CHECK_EQ((intptr_t)order, finalize_calls++);
    check_state(1, 0);
    return MPI_Barrier(WORLD);
}

static int world_attribute(int keyval) {
    int *value, found;
    MPI_Comm_get_attr(WORLD, keyval, &value, &found);
    CHECK(found);
    return *value;
}

static void check_environment(void) {
    char host[MPI_MAX_PROCESSOR_NAME];
    int length, level, is_main;
    void *memory;
    MPI_Query_thread(&level);
    CHECK(level >= MPI_THREAD_FUNNELED);
    MPI_Is_thread_main(&is_main);
    CHECK(is_main);
    MPI_Get_processor_name(host, &length);
    CHECK(length > 0 && length == (int)strlen(host));
    CHECK_EQ(world_attribute(MPI_IO), MPI_ANY_SOURCE);
    CHECK_EQ(world_attribute(MPI_HOST), MPI_PROC_NULL);
    CHECK(world_attribute(MPI_LASTUSEDCODE) >= MPI_ERR_LASTCODE);
    CHECK(world_attribute(MPI_WTIME_IS_GLOBAL) <= 1);
    double before = MPI_Wtime();
    sleep_ms(20);
    CHECK(MPI_Wtime() - before >= 0.019 && MPI_Wtick() > 0 && MPI_Wtick() < 0.01);
    MPI_Alloc_mem(1 << 20, MPI_INFO_NULL, &memory);
    memset(memory, 1, 1 << 20);
    MPI_Free_mem(memory);
    CHECK(MPI_Comm_fromint(MPI_Comm_toint(WORLD)) == WORLD && MPI_Type_fromint(MPI_Type_toint(MPI_INT)) == MPI_INT);
}

int main(void) {
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int major, minor, length, provided, keyval;
    check_state(0, 0);
    MPI_Get_version(&major, &minor);
    CHECK(major == MPI_VERSION && minor == MPI_SUBVERSION);
    MPI_Get_library_version(library, &length);
    CHECK(library[length] == 0 && length > 0);

    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    check_state(1, 0);
    rank = rank_in(WORLD);
    size = size_of(WORLD);
    check_environment();
    for (intptr_t order = 2; order >= 0; order--) {
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, at_finalize, &keyval, NULL);
        MPI_Comm_set_attr(MPI_COMM_SELF, keyval, (void *)order);
        MPI_Comm_free_keyval(&keyval);
    }

    MPI_Finalize();
    check_state(1, 1);
    CHECK_EQ(finalize_calls, 3);
    if (rank == 0) printf("%d ranks on %s\n", size, library);
    return 0;
}
