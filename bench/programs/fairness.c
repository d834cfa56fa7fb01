/* A stream of MPI messages beside a stream of plain TCP, both from rank 0 to rank 1, on two test hosts.
 * The argument is in milliseconds; the figure is MPI's share of the bytes that arrive in that time.
 * `kernel_share` puts a second TCP stream, under the kernel's CUBIC, in MPI's place. */
#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "timing.h"

enum { MESSAGE = 16 << 10, DATA = 0, LAST, STOP };
static const double WARM_UP = 0.5;

struct stream {
    int socket;
    atomic_long bytes;
    pthread_t thread;
};

/* Either ends when its socket is shut down. */
static void *pour(void *argument) {
    struct stream *stream = argument;
    static char block[MESSAGE];
    while (send(stream->socket, block, sizeof block, MSG_NOSIGNAL) > 0) continue;
    return NULL;
}

static void *drain(void *argument) {
    struct stream *stream = argument;
    char block[4 * MESSAGE];
    for (long len; (len = recv(stream->socket, block, sizeof block, 0)) > 0;) stream->bytes += len;
    return NULL;
}

/* Rank 1 listens at its host's name. */
static int open_socket(const char *controller) {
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
    CHECK(!controller || !setsockopt(own, IPPROTO_TCP, TCP_CONGESTION, controller, strlen(controller)));
    CHECK(!connect(own, (void *)&address, len));
    return own;
}

static void begin(struct stream *stream, const char *controller) {
    stream->socket = open_socket(controller);
    CHECK(size == 2 && stream->socket >= 0 && !pthread_create(&stream->thread, NULL, rank == 0 ? pour : drain, stream));
}

static void end(struct stream *stream) {
    shutdown(stream->socket, SHUT_RDWR);
    pthread_join(stream->thread, NULL);
}

/* TCP_CONGESTION in the environment names the rival's controller. */
static double share(void) {
    static char message[MESSAGE];
    static struct stream rival;
    int stop = 0;
    double figure = 0;
    begin(&rival, getenv("TCP_CONGESTION"));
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
            if (MPI_Wtime() < start) rival.bytes = 0;
            else ours += MESSAGE;
        }
        figure = ours / (ours + (double)rival.bytes);
        MPI_Send(&figure, 1, MPI_DOUBLE, 0, STOP, WORLD);
        shutdown(rival.socket, SHUT_RDWR);
        do MPI_Recv(message, MESSAGE, MPI_BYTE, 0, MPI_ANY_TAG, WORLD, &status);
        while (status.MPI_TAG != LAST);
    }
    end(&rival);
    return figure;
}

static double kernel_share(void) {
    static struct stream rival, ours;
    begin(&rival, getenv("TCP_CONGESTION"));
    begin(&ours, "cubic");
    usleep((useconds_t)(WARM_UP * 1e6));
    rival.bytes = ours.bytes = 0;
    usleep((useconds_t)amount * 1000);
    double figure = (double)ours.bytes / (double)(ours.bytes + rival.bytes);
    MPI_Bcast(&figure, 1, MPI_DOUBLE, 1, WORLD);
    end(&rival), end(&ours);
    return figure;
}

BENCH_MAIN(CASE(share), CASE(kernel_share))
