/* Sessions: without MPI_Init, side by side, one after another, and beside the world model. */
#include "mpi_check.h"

static MPI_Session open_session(void) {
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    return session;
}

static MPI_Comm communicator_of(MPI_Session session, const char *process_set) {
    MPI_Group group;
    MPI_Comm comm;
    MPI_Group_from_session_pset(session, process_set, &group);
    MPI_Comm_create_from_group(group, "sessions test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    return comm;
}

static int head_count(MPI_Comm comm) {
    int members;
    MPI_Allreduce(&(int){1}, &members, 1, MPI_INT, MPI_SUM, comm);
    return members;
}

static void check_process_sets(MPI_Session session) {
    MPI_Info info;
    char text[MPI_MAX_PSET_NAME_LEN];
    int sets, standard = 0, room, found;
    MPI_Session_get_num_psets(session, MPI_INFO_NULL, &sets);
    for (int at = 0; at < sets; at++) {
        room = 0;
        MPI_Session_get_nth_pset(session, MPI_INFO_NULL, at, &room, NULL);
        MPI_Session_get_nth_pset(session, MPI_INFO_NULL, at, &room, text);
        standard += !strcmp(text, "mpi://WORLD") || !strcmp(text, "mpi://SELF");
    }
    CHECK_EQ(standard, 2);
    room = sizeof text;
    MPI_Session_get_pset_info(session, "mpi://WORLD", &info);
    MPI_Info_get_string(info, "mpi_size", &room, text, &found);
    CHECK(found && atoi(text) == size);
    MPI_Info_free(&info);
}

static void use_once(void) {
    MPI_Session session = open_session();
    MPI_Comm comm = communicator_of(session, "mpi://WORLD");
    CHECK(head_count(comm) == size && rank_in(comm) == rank);
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
}

int main(void) {
    int initialized;
    MPI_Session first = open_session(), second = open_session();
    MPI_Comm self = communicator_of(first, "mpi://SELF"), world = communicator_of(second, "mpi://WORLD");
    MPI_Initialized(&initialized);
    CHECK(!initialized);
    rank = rank_in(world);
    size = size_of(world);
    check_process_sets(first);
    CHECK_EQ(head_count(self), 1);
    MPI_Comm_free(&self);
    MPI_Session_finalize(&first);
    CHECK(first == MPI_SESSION_NULL);
    CHECK_EQ(head_count(world), size);
    MPI_Comm_free(&world);
    MPI_Session_finalize(&second);

    use_once();
    MPI_Init(NULL, NULL);
    use_once();
    CHECK_EQ(head_count(WORLD), size);
    MPI_Finalize();
    use_once();
    if (rank == 0) printf("%d ranks\n", size);
    return 0;
}
