/* Two ranks that share no memory: what PM promises must hold although the other is stopped, busy or gone. */
#include "check.h"
#include <pm.h>
#include <signal.h>
#include <unistd.h>

#define OK(call) CHECK_EQ(call, PM_SUCCESS)
enum { BURST = 40 };

static pm_channel *channel;

static void put(const void *data, size_t len) {
    void *buffer;
    while (pm_get_send_buf(channel, !pm_rank(), len, &buffer) == PM_AGAIN) OK(pm_wait_send_buf(channel, !pm_rank(), len));
    memcpy(buffer, data, len);
    OK(pm_send(channel));
}

static int take(void) {
    void *buffer;
    int value;
    OK(pm_wait(channel));
    OK(pm_receive(channel, &buffer, NULL, NULL));
    memcpy(&value, buffer, sizeof value);
    OK(pm_put_receive_buf(channel));
    return value;
}

static void put_numbers(int count, size_t len) {
    static int message[4096];
    for (message[0] = 0; message[0] < count; message[0]++) put(message, len);
}

static void take_numbers(int count) {
    for (int number = 0; number < count; number++) CHECK_EQ(take(), number);
}

static pm_channel_status status(void) {
    pm_channel_status now;
    OK(pm_get_channel_status(channel, &now));
    return now;
}

static void await_stable(void) {
    while (pm_send_stable(channel) == PM_AGAIN) continue;
}

static void await_file(const char *name) {
    while (access(name, F_OK)) sleep_ms(1);
    CHECK(!unlink(name));
}

static void make_file(const char *name) { CHECK(!fclose(fopen(name, "w"))); }

static void stable_means_arrived(void) {
    int pid = getpid();
    if (pm_rank() == 1) {
        pm_context *context;
        put(&pid, sizeof pid);
        await_file("stable");
        CHECK_EQ(status().receive_pending, BURST);
        OK(pm_save_channel(channel, &context));
        CHECK_EQ(status().receive_pending, 0);
        make_file("saved");
        OK(pm_restore_channel(channel, context));
        take_numbers(BURST);
        return;
    }
    pid = take();
    CHECK(!kill(pid, SIGSTOP));
    sleep_ms(200);
    put_numbers(BURST, sizeof(int));
    sleep_ms(50);
    CHECK_EQ(pm_send_stable(channel), PM_AGAIN);
    CHECK_EQ(status().send_pending, BURST);
    CHECK(!kill(pid, SIGCONT));
    /* The receiver makes no call meanwhile. */
    await_stable();
    CHECK_EQ(status().send_pending, 0);
    make_file("stable");
    await_file("saved");
}

static void a_burst_leaves_without_another_call(void) {
    for (int round = 0; round < 5; round++) {
        if (pm_rank() == 0) sleep_ms(5), put_numbers(BURST, sizeof(int)), await_file("taken");
        else take_numbers(BURST), make_file("taken");
    }
}

static void a_flood_waits_for_its_reader(void) {
    if (pm_rank() == 0) put_numbers(20000, 4), put_numbers(500, 16384);
    else sleep_ms(100), take_numbers(20000), take_numbers(500);
}

int main(void) {
    OK(pm_init());
    OK(pm_open_channel(3, &channel));
    stable_means_arrived();
    a_burst_leaves_without_another_call();
    a_flood_waits_for_its_reader();
    /* Leaving waits until everything has arrived, but not for a rank that has gone. */
    if (pm_rank() == 0) put_numbers(50, 16384);
    else take_numbers(50), await_file("gone"), sleep_ms(50), put_numbers(3, 4);
    int rank = pm_rank();
    OK(pm_finalize());
    if (rank == 0) make_file("gone");
    _exit(0);
}
