/* The PM calls, in seconds. The work is that of messages.c; MPI only keeps the time. */
#include "timing.h"
#include <pm.h>

enum { WINDOW = 64, SAVES = 200 };
static pm_channel *channel;

static void open_channel(void) { CHECK(!pm_init() && !pm_open_channel(0, &channel)); }

static double close_channel(double figure) {
    CHECK(!pm_finalize());
    return figure;
}

static void hit(long serial) {
    void *message;
    while (pm_get_send_buf(channel, !rank, amount, &message) == PM_AGAIN) pm_wait_send_buf(channel, !rank, amount);
    mark(message, serial);
    CHECK(!pm_send(channel));
}

static void await(long serial) {
    void *message;
    CHECK(!pm_wait(channel) && !pm_receive(channel, &message, NULL, NULL));
    check_mark(message, serial);
    CHECK(!pm_put_receive_buf(channel));
}

static void ping_pong(long serial) {
    if (rank == 0) hit(serial), await(serial);
    if (rank == 1) await(serial), hit(serial);
}

static double latency(void) {
    open_channel();
    return close_channel(seconds_per(ping_pong) / 2);
}

static void one_window(long serial) {
    for (int at = 0; at < WINDOW; at++) (rank == 0 ? hit : await)(serial + at);
    (rank == 0 ? await : hit)(serial);
}

static double stream(void) {
    open_channel();
    return close_channel(seconds_per(one_window) / WINDOW);
}

/* One call on a channel that rank 1 has filled with messages of `amount` bytes, or with none. */
static double preemption(int restoring) {
    double spent[2] = {0, 0};
    void *message;
    open_channel();
    for (int round = 0; round < SAVES; round++) {
        pm_context *context;
        int sent = 0;
        while (rank == 1 && amount && !pm_get_send_buf(channel, 0, amount, &message)) {
            mark(message, sent++);
            CHECK(!pm_send(channel));
        }
        MPI_Bcast(&sent, 1, MPI_INT, 1, WORLD);
        double start = MPI_Wtime();
        CHECK(!pm_save_channel(channel, &context));
        double saved = MPI_Wtime();
        CHECK(!pm_restore_channel(channel, context));
        spent[0] += saved - start, spent[1] += MPI_Wtime() - saved;
        for (int at = 0; rank == 0 && at < sent; at++) await(at);
        MPI_Barrier(WORLD);
    }
    return close_channel(spent[restoring] / SAVES);
}

static double save(void) { return preemption(0); }
static double restore(void) { return preemption(1); }

BENCH_MAIN(CASE(latency), CASE(stream), CASE(save), CASE(restore))
