/* survive CASE: the last rank dies, and whatever depends on it returns an error. Four or more ranks. */
#include <mpi-ext.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
#define CASE(name) if (!strcmp(argv[1], #name))
#define CHECK(holds) ((holds) ? (void)0 : (fprintf(stderr, "line %d: not %s\n", __LINE__, #holds), (void)MPI_Abort(WORLD, 9)))
#define GIVES(expected, call) CHECK(class_of(call) == (expected))
#define FAILED MPIX_ERR_PROC_FAILED
enum { LONG = 1 << 18 };

static int rank, size, victim, data[LONG], more[LONG];

static int class_of(int code) {
    int class;
    MPI_Error_class(code, &class);
    return class;
}

/* The others are in their next call by then. */
static void die(void) {
    if (rank == victim) usleep(50000), raise(SIGKILL);
}

static int size_of(MPI_Group group) {
    int members;
    MPI_Group_size(group, &members);
    MPI_Group_free(&group);
    return members;
}

static MPI_Comm shrunk(MPI_Comm comm, int expected) {
    MPI_Comm survivors;
    int members = 0;
    GIVES(0, MPIX_Comm_shrink(comm, &survivors));
    GIVES(0, MPI_Allreduce((int[]){1}, &members, 1, MPI_INT, MPI_SUM, survivors));
    CHECK(members == expected);
    return survivors;
}

static void messages(void) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    /* A first message may have to wait for a connection, and would die with its sender. */
    if (rank == 0 || rank == victim) MPI_Sendrecv_replace(more, 1, MPI_INT, victim - rank, 4, victim - rank, 4, WORLD, IGNORE);
    if (rank == victim) MPI_Send((int[]){7}, 1, MPI_INT, 0, 5, WORLD), MPI_Isend(data, LONG, MPI_INT, 0, 6, WORLD, requests);
    die();
    if (rank == 1) GIVES(FAILED, MPI_Send(data, LONG, MPI_INT, victim, 1, WORLD));
    if (rank == 2) GIVES(FAILED, MPI_Probe(victim, 1, WORLD, IGNORE));
    MPI_Irecv(data, 1, MPI_INT, victim, 1, WORLD, requests);
    MPI_Isend(more, 1, MPI_INT, rank, 2, WORLD, requests + 1);
    GIVES(MPI_ERR_IN_STATUS, MPI_Waitall(2, requests, statuses));
    CHECK(class_of(statuses[0].MPI_ERROR) == FAILED && statuses[1].MPI_ERROR == 0);
    GIVES(0, MPI_Recv(data, 1, MPI_INT, rank, 2, WORLD, IGNORE));
    GIVES(FAILED, MPI_Send(data, 1, MPI_INT, victim, 1, WORLD));
    if (rank == 0) CHECK(!MPI_Recv(data, 1, MPI_INT, victim, 5, WORLD, IGNORE) && data[0] == 7);
    if (rank == 0) GIVES(FAILED, MPI_Recv(data, LONG, MPI_INT, victim, 6, WORLD, IGNORE));
}

static void wildcards(void) {
    MPI_Request request;
    MPI_Group group;
    int count;
    MPI_Irecv(data, 1, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, &request);
    die();
    GIVES(FAILED, MPI_Recv(more, 1, MPI_INT, MPI_ANY_SOURCE, 2, WORLD, IGNORE));
    GIVES(MPIX_ERR_PROC_FAILED_PENDING, MPI_Wait(&request, IGNORE));
    CHECK(class_of(MPI_Test(&request, &count, IGNORE)) == MPIX_ERR_PROC_FAILED_PENDING && !count);
    CHECK(!MPIX_Comm_failure_get_acked(WORLD, &group) && size_of(group) == 0);
    CHECK(!MPIX_Comm_get_failed(WORLD, &group) && size_of(group) == 1);
    CHECK(!MPIX_Comm_ack_failed(WORLD, 0, &count) && count == 0);
    MPIX_Comm_failure_ack(WORLD);
    CHECK(!MPIX_Comm_failure_get_acked(WORLD, &group) && size_of(group) == 1);
    MPI_Send(&rank, 1, MPI_INT, rank, 1, WORLD);
    CHECK(!MPI_Wait(&request, IGNORE) && data[0] == rank);
}

static void collectives(void) {
    MPI_Comm copies[5], others, none;
    MPI_Request request;
    for (int i = 0; i < 5; i++) MPI_Comm_dup(WORLD, copies + i);
    MPI_Comm_split(WORLD, rank == victim, 0, &others);
    die();
    GIVES(FAILED, MPI_Barrier(copies[0]));
    GIVES(FAILED, MPI_Barrier(copies[0]));
    GIVES(FAILED, MPI_Allreduce(data, more, LONG, MPI_INT, MPI_SUM, copies[1]));
    GIVES(FAILED, MPI_Bcast(data, 1, MPI_INT, victim, copies[2]));
    GIVES(FAILED, MPI_Comm_dup(copies[3], &none));
    MPI_Ialltoall(data, 1, MPI_INT, more, 1, MPI_INT, copies[4], &request);
    GIVES(FAILED, MPI_Wait(&request, IGNORE));
    GIVES(0, MPI_Barrier(others));
}

static void agreement(void) {
    MPI_Request requests[2];
    MPI_Comm half, both, survivors;
    int flag = ~(1 << rank), count;
    MPI_Comm_split(WORLD, rank % 2, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, 1 - rank % 2, 0, &both);
    MPI_Comm_set_errhandler(both, MPI_ERRORS_RETURN);
    die();
    GIVES(FAILED, MPIX_Comm_agree(WORLD, &flag));
    CHECK(flag == ~((1 << victim) - 1));
    CHECK(!MPIX_Comm_ack_failed(WORLD, size, &count) && count == 1);
    MPIX_Comm_iagree(WORLD, &flag, requests);
    MPIX_Comm_ishrink(WORLD, &survivors, requests + 1);
    GIVES(0, MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    CHECK(!MPI_Comm_size(survivors, &count) && count == size - 1);
    flag = 1 << rank % 2;
    GIVES(FAILED, MPIX_Comm_agree(both, &flag));
    CHECK(flag == 2 >> rank % 2);
    shrunk(both, rank % 2 == victim % 2 ? size / 2 : (size - 1) / 2);
}

/* Nobody dies, so this needs no flag. */
static void revocation(void) {
    int flag = 1;
    if (rank == 0) usleep(50000), MPIX_Comm_revoke(WORLD);
    if (rank == 1) GIVES(MPIX_ERR_REVOKED, MPI_Recv(data, 1, MPI_INT, 0, 1, WORLD, IGNORE));
    if (rank == 2) GIVES(MPIX_ERR_REVOKED, MPI_Send(data, LONG, MPI_INT, 1, 2, WORLD));
    GIVES(MPIX_ERR_REVOKED, MPI_Barrier(WORLD));
    GIVES(MPIX_ERR_REVOKED, MPI_Send(data, 1, MPI_INT, 0, 1, WORLD));
    CHECK(!MPIX_Comm_is_revoked(WORLD, &flag) && flag);
    CHECK(!MPIX_Comm_agree(WORLD, &flag) && flag == 1);
    shrunk(WORLD, size);
}

static void windows(int allocates) {
    MPI_Win win;
    int *base;
    if (allocates) MPI_Win_allocate(64, 4, MPI_INFO_NULL, WORLD, &base, &win);
    else MPI_Win_create(more, 64, 4, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    if (rank == victim) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    if (rank == 1) MPI_Win_lock(MPI_LOCK_SHARED, victim, 0, win);
    MPI_Barrier(WORLD);
    die();
    GIVES(FAILED, MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win));
    if (rank == 1) {
        MPI_Get(data, 1, MPI_INT, victim, 0, 1, MPI_INT, win);
        GIVES(FAILED, MPI_Win_unlock(victim, win));
    }
    GIVES(FAILED, MPI_Win_fence(0, win));
    GIVES(0, MPI_Win_free(&win));
}

static void files(const char *path) {
    MPI_File file;
    GIVES(0, MPI_File_open(WORLD, path, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    die();
    GIVES(FAILED, MPI_File_set_size(file, 64));
    GIVES(0, MPI_File_write_at(file, rank * 4, &rank, 1, MPI_INT, IGNORE));
    MPI_File_close(&file);
}

/* The runtime's thread that notices deaths in other jobs sleeps in this call. With LATE_NEWS it is slow to go on. */
int epoll_wait(int epoll, struct epoll_event *events, int most, int timeout) {
    char name[16] = "";
    int count = epoll_pwait(epoll, events, most, timeout, NULL);
    if (getenv("LATE_NEWS") && !prctl(PR_GET_NAME, name) && !strcmp(name, "pmrt-connected")) usleep(700000);
    return count;
}

/* The survivors spawn a replacement, which dies in its turn, and another. */
static void replacement(char *program, MPI_Comm parent) {
    MPI_Comm comm = WORLD, children;
    int round = 0, members;
    if (parent != MPI_COMM_NULL) MPI_Intercomm_merge(parent, 1, &comm);
    for (;; round++) {
        MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
        GIVES(0, MPI_Bcast(&round, 1, MPI_INT, 0, comm));
        MPI_Comm_rank(comm, &rank);
        MPI_Comm_size(comm, &members);
        victim = members - 1;
        if (round == 2) break;
        die();
        GIVES(FAILED, MPI_Barrier(comm));
        comm = shrunk(comm, members - 1);
        GIVES(0, MPI_Comm_spawn(program, (char *[]){"replacement", NULL}, 1, MPI_INFO_NULL, 0, comm, &children, MPI_ERRCODES_IGNORE));
        GIVES(0, MPI_Intercomm_merge(children, 0, &comm));
    }
    shrunk(comm, members);
}

int main(int argc, char **argv) {
    MPI_Comm parent;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&parent);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    victim = size - 1;
    CASE(fatal) die(), MPI_Barrier(WORLD);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CASE(messages) messages();
    CASE(wildcards) wildcards();
    CASE(collectives) collectives();
    CASE(agreement) agreement();
    CASE(revocation) revocation();
    CASE(created) windows(0);
    CASE(allocated) windows(1);
    CASE(files) files(argv[2]);
    CASE(replacement) replacement(argv[0], parent);
    CASE(deadlock) die(), MPI_Recv(data, 1, MPI_INT, (rank + 1) % victim, 0, WORLD, IGNORE);
    CASE(aborted) {
        if (rank == victim) MPI_Abort(MPI_COMM_SELF, 3);
        shrunk(WORLD, size - 1);
    }
    CASE(host) {
        MPI_Barrier(WORLD);
        if (rank == 0) puts("ready"), fflush(stdout);
        while (!MPI_Barrier(WORLD)) usleep(1000);
        shrunk(WORLD, size - 2);
    }
    puts("survived");
    return MPI_Finalize();
}
