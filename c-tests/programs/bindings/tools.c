/* The tool interface shows pmrt's settings, and sets them before MPI_Init. */
#include <mpi.h>

#include "check.h"

static MPI_T_cvar_handle open_variable(const char *name, MPI_Datatype expected) {
    int index, count, bind, name_len = 0;
    char found[64];
    MPI_Datatype datatype;
    MPI_T_cvar_handle handle;
    CHECK_EQ(MPI_T_cvar_get_index(name, &index), MPI_SUCCESS);
    MPI_T_cvar_get_info(index, NULL, &name_len, NULL, &datatype, NULL, NULL, NULL, &bind, NULL);
    CHECK_EQ(name_len, strlen(name) + 1);
    CHECK(datatype == expected && bind == MPI_T_BIND_NO_OBJECT);
    name_len = 5;
    MPI_T_cvar_get_info(index, found, &name_len, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
    CHECK_TEXT(found, "PMRT");
    CHECK_EQ(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count), MPI_SUCCESS);
    return handle;
}

int main(void) {
    int provided, count, in_category, index, on = 0;
    unsigned long limit = 4096;
    CHECK_EQ(MPI_T_cvar_get_num(&count), MPI_T_ERR_NOT_INITIALIZED);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_T_cvar_get_num(&count);
    MPI_T_category_get_info(0, NULL, NULL, NULL, NULL, &in_category, NULL, NULL);
    CHECK_EQ(in_category, count);
    CHECK_EQ(MPI_T_cvar_get_index("PMRT_NONE", &index), MPI_T_ERR_INVALID_NAME);
    CHECK_EQ(MPI_T_cvar_get_num(NULL), MPI_T_ERR_INVALID);
    CHECK_EQ(MPI_T_cvar_get_info(count, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
             MPI_T_ERR_INVALID_INDEX);

    MPI_T_cvar_handle eager = open_variable("PMRT_EAGER_LIMIT", MPI_UNSIGNED_LONG);
    MPI_T_cvar_handle single_copy = open_variable("PMRT_SINGLE_COPY", MPI_INT);
    CHECK_EQ(MPI_T_cvar_write(eager, &limit), MPI_SUCCESS);
    CHECK_EQ(MPI_T_cvar_write(single_copy, &on), MPI_SUCCESS);
    MPI_Init(NULL, NULL);
    limit = on = 1;
    CHECK_EQ(MPI_T_cvar_write(eager, &limit), MPI_T_ERR_CVAR_SET_NOT_NOW);
    MPI_T_cvar_read(eager, &limit);
    MPI_T_cvar_read(single_copy, &on);
    CHECK(limit == 4096 && !on);
    MPI_T_cvar_handle_free(&eager);
    CHECK_EQ(MPI_T_cvar_read(eager, &limit), MPI_T_ERR_INVALID_HANDLE);

    MPI_T_pvar_session session;
    MPI_T_pvar_session_create(&session);
    CHECK_EQ(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES), MPI_SUCCESS);
    MPI_T_pvar_session_free(&session);
    CHECK_EQ(MPI_T_pvar_stop(session, MPI_T_PVAR_ALL_HANDLES), MPI_T_ERR_INVALID_SESSION);
    MPI_Finalize();
    CHECK_EQ(MPI_T_finalize(), MPI_SUCCESS);
    CHECK_EQ(MPI_T_finalize(), MPI_T_ERR_NOT_INITIALIZED);
    return 0;
}
