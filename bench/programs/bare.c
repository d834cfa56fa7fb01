/* What the kernel alone takes between two test hosts: UDP with its offloads, straight from and into the
 * buffers, with no header, acknowledgement or cipher. MPI only passes the addresses. A lost datagram is
 * never sent again, so the run then meets its time limit. */
#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/udp.h>
#include <unistd.h>

#include "timing.h"

enum { DATAGRAM = 1472, BATCH = 44 * DATAGRAM, BUFFER = 4 << 20 };
static int udp;
static char *source, *target;

static void set(int level, int name, int value) { CHECK(!setsockopt(udp, level, name, &value, sizeof value)); }

static void open_socket(void) {
    struct sockaddr_in own = {.sin_family = AF_INET}, theirs;
    socklen_t len = sizeof own;
    char name[256];
    CHECK(size == 2 && !gethostname(name, sizeof name));
    struct hostent *host = gethostbyname(name);
    CHECK(host && (udp = socket(AF_INET, SOCK_DGRAM, 0)) >= 0);
    memcpy(&own.sin_addr, host->h_addr_list[0], sizeof own.sin_addr);
    CHECK(!bind(udp, (void *)&own, len) && !getsockname(udp, (void *)&own, &len));
    set(SOL_SOCKET, SO_RCVBUF, BUFFER), set(SOL_SOCKET, SO_SNDBUF, BUFFER);
    set(SOL_UDP, UDP_SEGMENT, DATAGRAM), set(SOL_UDP, UDP_GRO, 1);
    MPI_Sendrecv(&own, len, MPI_BYTE, !rank, 0, &theirs, len, MPI_BYTE, !rank, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(!connect(udp, (void *)&theirs, len));
    source = allocate(amount), target = allocate(amount);
}

static void transfer(size_t to_send, size_t to_receive) {
    for (size_t sent = 0, got = 0; sent < to_send || got < to_receive;) {
        long len = to_send - sent < BATCH ? to_send - sent : BATCH;
        if (len) CHECK_EQ(send(udp, source + sent, len, 0), len);
        sent += len;
        if (got < to_receive && (len = recv(udp, target + got, to_receive - got, MSG_DONTWAIT)) > 0) got += len;
    }
}

static void there_and_back(long serial) {
    if (rank == 1) transfer(0, amount), check_mark(target, serial);
    mark(source, serial);
    transfer(amount, 0);
    if (rank == 0) transfer(0, amount), check_mark(target, serial);
}

static void both_at_once(long serial) {
    mark(source, serial);
    transfer(amount, amount);
    check_mark(target, serial);
}

static void both_at_once_in_mpi(long serial) {
    mark(source, serial);
    MPI_Sendrecv(source, amount, MPI_BYTE, !rank, 0, target, amount, MPI_BYTE, !rank, 0, WORLD, MPI_STATUS_IGNORE);
    check_mark(target, serial);
}

static double latency(void) {
    open_socket();
    return seconds_per(there_and_back) / 2;
}

static double exchange(void) {
    open_socket();
    return seconds_per(both_at_once);
}

/* Its twin. That of the latency is in messages.c. */
static double sendrecv(void) {
    source = allocate(amount), target = allocate(amount);
    return seconds_per(both_at_once_in_mpi);
}

BENCH_MAIN(CASE(latency), CASE(exchange), CASE(sendrecv))
