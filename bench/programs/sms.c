/* What SMS's basic steps cost between two processes, in round trips of a PM channel in the same job. */
#include "timing.h"
#include <pm.h>
#include <sms.h>
#include <unistd.h>

enum { PAGES = 1000, APART = 4, LOCKS = 1000 };
static pm_channel *channel;

static void hit(void) {
    void *message;
    CHECK(!pm_get_send_buf(channel, !rank, 8, &message) && !pm_send(channel));
}

static void await(void) {
    void *message;
    CHECK(!pm_wait(channel) && !pm_receive(channel, &message, NULL, NULL) && !pm_put_receive_buf(channel));
}

static void ping_pong(long serial) {
    (void)serial;
    if (rank == 0) hit(), await();
    if (rank == 1) await(), hit();
}

/* Before SMS has started, so that its threads play no part. */
static double round_trip(void) {
    CHECK(!pm_init() && !pm_open_channel(0, &channel));
    double seconds = seconds_per(ping_pong);
    CHECK(!pm_finalize());
    sms_startup(0, NULL);
    return seconds;
}

/* Process 0 takes `steps` while process 1 waits in sms_shutdown or, if the amount is 1, computes for longer. */
static double in_round_trips(double trip, void (*step)(int), int steps) {
    double start = MPI_Wtime();
    for (int i = 0; rank == 0 && i < steps; i++) step(i);
    double figure = (MPI_Wtime() - start) / steps / trip;
    while (rank == 1 && amount == 1 && MPI_Wtime() - start < 10 * steps * trip) continue;
    sms_shutdown();
    return figure;
}

static volatile char *data;
static size_t page;

/* Backwards and apart, so that nothing is fetched ahead. */
static void read_page(int number) {
    CHECK_EQ(data[(PAGES - 1 - number) * APART * page], 1);
}

static double fault(void) {
    double trip = round_trip();
    page = (size_t)sysconf(_SC_PAGESIZE);
    data = sms_alloc(PAGES * APART * page, 1);
    if (rank == 1) memset((char *)data, 1, PAGES * APART * page);
    sms_barrier(0);
    return in_round_trips(trip, read_page, PAGES);
}

static void take_lock(int number) {
    sms_lock(2 * number + 1);
    CHECK_EQ(data[number]++, 1);
    sms_unlock(2 * number + 1);
}

/* Each lock comes from the other process, with a byte that was written under it. */
static double hand_over(void) {
    double trip = round_trip();
    data = sms_alloc(LOCKS, 0);
    for (int i = 0; rank == 1 && i < LOCKS; i++) sms_lock(2 * i + 1), data[i] = 1, sms_unlock(2 * i + 1);
    /* A barrier would bring the bytes, and leave the locks nothing to carry. */
    MPI_Barrier(WORLD);
    return in_round_trips(trip, take_lock, LOCKS);
}

BENCH_MAIN({"fault", fault}, {"hand-over", hand_over})
