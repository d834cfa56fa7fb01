/* service serve CLIENTS | call | misuse | join | crash: jobs that find each other by a published name. */
#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "together.h"

static char port[MPI_MAX_PORT_NAME];

static void serve(int clients) {
    int is_root = rank_in(MPI_COMM_WORLD) == 0;
    if (is_root) {
        MPI_Open_port(MPI_INFO_NULL, port);
        MPI_Publish_name("océan / 1", MPI_INFO_NULL, port);
        printf("serving\n");
        fflush(stdout);
    }
    while (clients-- > 0) {
        MPI_Comm client;
        MPI_Comm_accept(is_root ? port : NULL, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &client);
        int neighbours = work_together(client, 0);
        if (is_root) printf("%d share rank 0's memory\n", neighbours);
        MPI_Comm_disconnect(&client);
    }
    if (is_root) MPI_Unpublish_name("océan / 1", MPI_INFO_NULL, port), MPI_Close_port(port);
}

static MPI_Comm call(void) {
    MPI_Comm server;
    MPI_Lookup_name("océan / 1", MPI_INFO_NULL, port);
    MPI_Comm_connect(port, MPI_INFO_NULL, size_of(MPI_COMM_WORLD) - 1, MPI_COMM_WORLD, &server);
    return server;
}

static int connecting_to(const char *name, MPI_Info info) {
    MPI_Comm comm;
    return class_of(MPI_Comm_connect(name, info, 0, MPI_COMM_WORLD, &comm));
}

static void misuse(void) {
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    char other[MPI_MAX_PORT_NAME];
    MPI_Comm comm;
    MPI_Info brief;
    MPI_Info_create(&brief);
    MPI_Info_set(brief, "timeout", "0.05");
    MPI_Open_port(MPI_INFO_NULL, port);
    strcpy(other, port);
    other[20] = other[20] == '0' ? '1' : '0';
    CHECK_EQ(connecting_to(other, MPI_INFO_NULL), MPI_ERR_PORT);
    CHECK_EQ(connecting_to("", MPI_INFO_NULL), MPI_ERR_PORT);
    CHECK_EQ(connecting_to(port, brief), MPI_ERR_PORT);
    CHECK_EQ(class_of(MPI_Comm_accept(other, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &comm)), MPI_ERR_PORT);

    /* The caller who has given up is passed over. The two ends are of one job. */
    strcpy(other, port);
    MPI_Bcast(other, sizeof other, MPI_CHAR, 0, MPI_COMM_WORLD);
    int rank = rank_in(MPI_COMM_WORLD);
    CHECK_EQ((rank ? MPI_Comm_connect : MPI_Comm_accept)(other, MPI_INFO_NULL, 0, MPI_COMM_SELF, &comm), 0);
    every_pair_exchanges(comm, 100);
    MPI_Comm_disconnect(&comm);

    if (rank == 0) {
        CHECK_EQ(class_of(MPI_Lookup_name("océan / 1", MPI_INFO_NULL, other)), MPI_ERR_NAME);
        CHECK_EQ(class_of(MPI_Unpublish_name("océan / 1", MPI_INFO_NULL, port)), MPI_ERR_SERVICE);
        CHECK_EQ(MPI_Publish_name("océan / 1", MPI_INFO_NULL, port), 0);
        CHECK_EQ(class_of(MPI_Publish_name("océan / 1", MPI_INFO_NULL, port)), MPI_ERR_SERVICE);
        CHECK_EQ(class_of(MPI_Unpublish_name("océan / 1", MPI_INFO_NULL, "other")), MPI_ERR_SERVICE);
    }
    CHECK_EQ(MPI_Close_port(port), 0);
    CHECK_EQ(class_of(MPI_Close_port(port)), MPI_ERR_PORT);
    CHECK_EQ(connecting_to(port, MPI_INFO_NULL), MPI_ERR_PORT);
    CHECK_EQ(class_of(MPI_Comm_join(-1, &comm)), MPI_ERR_ARG);
    MPI_Info_free(&brief);
}

/* Forks before MPI_Init, which gives two jobs with a socket between them. */
static int join(void) {
    int ends[2];
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
    int is_child = fork() == 0, socket = ends[is_child];
    MPI_Init(NULL, NULL);
    MPI_Comm other;
    MPI_Comm_join(socket, &other);
    char byte;
    CHECK(read(socket, &byte, 1) < 0);
    CHECK_EQ(work_together(other, is_child), 2);
    MPI_Comm_disconnect(&other);
    if (!is_child) printf("joined\n");
    return MPI_Finalize();
}

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "join")) return join();
    MPI_Init(&argc, &argv);
    if (!strcmp(argv[1], "serve")) serve(atoi(argv[2]));
    if (!strcmp(argv[1], "misuse")) misuse();
    if (!strcmp(argv[1], "crash")) call(), raise(SIGKILL);
    if (!strcmp(argv[1], "hang")) MPI_Recv(NULL, 0, MPI_INT, 0, 77, call(), MPI_STATUS_IGNORE);
    if (!strcmp(argv[1], "call")) {
        MPI_Comm server = call();
        work_together(server, 1);
        MPI_Comm_disconnect(&server);
    }
    return MPI_Finalize();
}
