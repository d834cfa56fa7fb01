/* A stream of MPI messages beside a stream of plain TCP, both from rank 0 to rank 1, on two test hosts.
 * The argument is in milliseconds; the figure is MPI's share of the bytes that arrive in that time. */
#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "timing.h"

enum { MESSAGE = 16 << 10, DATA = 0, LAST, STOP };
static const double WARM_UP = 0.5;
static atomic_long tcp_bytes;

/* Either ends when its socket is shut down. */
static void *pour(void *socket) {
    static char block[MESSAGE];
    while (send(*(int *)socket, block, sizeof block, MSG_NOSIGNAL) > 0) continue;
    return NULL;
}

static void *drain(void *socket) {
    static char block[4 * MESSAGE];
    for (long len; (len = recv(*(int *)socket, block, sizeof block, 0)) > 0;) tcp_bytes += len;
    return NULL;
}

/* Rank 1 listens at its host's name. TCP_CONGESTION in the environment names a controller. */
static int open_stream(void) {
    struct sockaddr_in address = {.sin_family = AF_INET};
    socklen_t len = sizeof address;
    int own = socket(AF_INET, SOCK_STREAM, 0);
    if (rank == 1) {
        char name[256];
        CHECK(!gethostname(name, sizeof name));
        struct hostent *host = gethostbyname(name);
        CHECK(host);
        memcpy(&address.sin_addr, host->h_addr_list[0], sizeof address.sin_addr);
        CHECK(!bind(own, (void *)&address, len) && !listen(own, 1) && !getsockname(own, (void *)&address, &len));
    }
    MPI_Bcast(&address, sizeof address, MPI_BYTE, 1, WORLD);
    if (rank == 1) return accept(own, NULL, NULL);
    const char *controller = getenv("TCP_CONGESTION");
    CHECK(!controller || !setsockopt(own, IPPROTO_TCP, TCP_CONGESTION, controller, strlen(controller)));
    CHECK(!connect(own, (void *)&address, len));
    return own;
}

static double share(void) {
    static char message[MESSAGE];
    int stream = open_stream(), stop = 0;
    double figure = 0;
    pthread_t rival;
    CHECK(size == 2 && stream >= 0 && !pthread_create(&rival, NULL, rank == 0 ? pour : drain, &stream));
    if (rank == 0) {
        while (!stop) {
            MPI_Iprobe(1, STOP, WORLD, &stop, MPI_STATUS_IGNORE);
            MPI_Send(message, MESSAGE, MPI_BYTE, 1, stop ? LAST : DATA, WORLD);
        }
        MPI_Recv(&figure, 1, MPI_DOUBLE, 1, STOP, WORLD, MPI_STATUS_IGNORE);
    } else {
        double start = MPI_Wtime() + WARM_UP, ours = 0;
        MPI_Status status;
        while (MPI_Wtime() < start + (double)amount / 1000) {
            MPI_Recv(message, MESSAGE, MPI_BYTE, 0, DATA, WORLD, &status);
            if (MPI_Wtime() < start) tcp_bytes = 0;
            else ours += MESSAGE;
        }
        figure = ours / (ours + (double)tcp_bytes);
        MPI_Send(&figure, 1, MPI_DOUBLE, 0, STOP, WORLD);
        shutdown(stream, SHUT_RDWR);
        do MPI_Recv(message, MESSAGE, MPI_BYTE, 0, MPI_ANY_TAG, WORLD, &status);
        while (status.MPI_TAG != LAST);
    }
    shutdown(stream, SHUT_RDWR);
    pthread_join(rival, NULL);
    return figure;
}

BENCH_MAIN(CASE(share))
