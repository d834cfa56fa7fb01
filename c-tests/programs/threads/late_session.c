/* One thread starts to use MPI while another, which was promised no company, is in the middle of a call.
 * The argument says which comes first: "world" or "session". */
#include <pthread.h>
#include <stdatomic.h>

#include "mpi_check.h"

static atomic_int is_busy, is_done;

static void talk_to_self(MPI_Comm comm, int round) {
    int got = -1;
    MPI_Sendrecv(&round, 1, MPI_INT, 0, 0, &got, 1, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
    CHECK_EQ(got, round);
}

static void talk(MPI_Comm comm, void *is_first) {
    for (int round = 0; is_first ? !is_done : round < 2000; round++) {
        talk_to_self(comm, round);
        is_busy = 1;
    }
    is_done = 1;
}

static void *use_world(void *is_first) {
    int level;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &level);
    talk(MPI_COMM_SELF, is_first);
    MPI_Finalize();
    return NULL;
}

static void *use_session(void *is_first) {
    MPI_Info info;
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", "MPI_THREAD_SERIALIZED");
    MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://SELF", &group);
    MPI_Comm_create_from_group(group, "late", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    talk(comm, is_first);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Info_free(&info);
    MPI_Session_finalize(&session);
    return NULL;
}

int main(int argc, char **argv) {
    CHECK_EQ(argc, 2);
    int world_first = !strcmp(argv[1], "world");
    pthread_t first;
    CHECK(!pthread_create(&first, NULL, world_first ? use_world : use_session, argv));
    while (!is_busy) sleep_ms(1);
    (world_first ? use_session : use_world)(NULL);
    return pthread_join(first, NULL);
}
