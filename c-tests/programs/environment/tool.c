/* The tool interface, before MPI_Init and after it. Prints each control variable as NAME=VALUE. */
#include "mpi_check.h"

/* Its functions call no error handler. */
#define TOOL(call) CHECK_EQ(call, MPI_SUCCESS)

static void print_variable(int index) {
    char name[256], about[4096];
    int name_room = sizeof name, about_room = sizeof about, verbosity, binding, scope, found, count;
    MPI_Datatype datatype;
    MPI_T_enum choices;
    MPI_T_cvar_handle handle;
    TOOL(MPI_T_cvar_get_info(index, name, &name_room, &verbosity, &datatype, &choices, about, &about_room, &binding,
                             &scope));
    CHECK(name_room == (int)strlen(name) + 1 && about[0] && binding == MPI_T_BIND_NO_OBJECT);
    TOOL(MPI_T_cvar_get_index(name, &found));
    CHECK_EQ(found, index);
    TOOL(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count));
    void *value = allocate(count * sizeof(long long));
    TOOL(MPI_T_cvar_read(handle, value));
    if (datatype == MPI_CHAR) printf("%s=%s\n", name, (char *)value);
    else printf("%s=%d\n", name, *(int *)value);
    TOOL(MPI_T_cvar_handle_free(&handle));
    CHECK(handle == MPI_T_CVAR_HANDLE_NULL);
    free(value);
}

static void check_categories(int variables) {
    int categories, *members = allocate(variables * sizeof *members);
    TOOL(MPI_T_category_get_num(&categories));
    for (int index = 0; index < categories; index++) {
        char name[256];
        int room = sizeof name, controls, counters, children, found;
        TOOL(MPI_T_category_get_info(index, name, &room, NULL, NULL, &controls, &counters, &children));
        TOOL(MPI_T_category_get_index(name, &found));
        CHECK(found == index && controls <= variables);
        TOOL(MPI_T_category_get_cvars(index, controls, members));
        for (int at = 0; at < controls; at++) CHECK(members[at] >= 0 && members[at] < variables);
    }
    free(members);
}

int main(void) {
    MPI_T_cvar_handle handle;
    MPI_T_pvar_session session;
    int provided, variables, other;
    CHECK_EQ(MPI_T_cvar_get_num(&variables), MPI_T_ERR_NOT_INITIALIZED);
    TOOL(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));
    TOOL(MPI_T_cvar_get_num(&variables));
    MPI_Init(NULL, NULL);
    rank = rank_in(WORLD);
    size = size_of(WORLD);
    TOOL(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));
    TOOL(MPI_T_finalize());
    for (int index = 0; index < variables; index++) print_variable(index);
    check_categories(variables);
    CHECK_EQ(MPI_T_cvar_get_index("no such variable", &other), MPI_T_ERR_INVALID_NAME);
    CHECK_EQ(MPI_T_cvar_handle_alloc(variables, NULL, &handle, &other), MPI_T_ERR_INVALID_INDEX);
    TOOL(MPI_T_pvar_get_num(&other));
    TOOL(MPI_T_pvar_session_create(&session));
    TOOL(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
    TOOL(MPI_T_pvar_session_free(&session));
    MPI_Finalize();
    TOOL(MPI_T_finalize());
    CHECK_EQ(MPI_T_finalize(), MPI_T_ERR_NOT_INITIALIZED);
    return 0;
}
