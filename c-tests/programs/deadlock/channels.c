/* Termination and the system-call cell; the argument chooses the case. */
#include "check.h"
#include <errno.h>
#include <pm.h>
#include <unistd.h>

static pm_channel *channel;

static void send_to(pm_channel *on, int dest, int value) {
    void *buffer;
    CHECK_EQ(pm_get_send_buf(on, dest, sizeof value, &buffer), PM_SUCCESS);
    *(int *)buffer = value;
    CHECK_EQ(pm_send(on), PM_SUCCESS);
}

/* Passes on each message until its count runs out. Returns how many came here. */
static int relay(void) {
    int seen = 0, code;
    while ((code = pm_wait(channel)) == PM_SUCCESS) {
        void *buffer;
        CHECK_EQ(pm_receive(channel, &buffer, NULL, NULL), PM_SUCCESS);
        int hops = *(int *)buffer;
        CHECK_EQ(pm_put_receive_buf(channel), PM_SUCCESS);
        if (hops > 1) send_to(channel, (pm_rank() + 1) % pm_size(), hops - 1);
        seen++;
    }
    CHECK_EQ(code, PM_TERMINATED);
    return seen;
}

/* Each round starts the moment that its first rank hears of the last one's end, and none may blur into the next. */
static void rounds(void) {
    for (int round = 1; round <= 30; round++) {
        if (pm_rank() == round % pm_size()) send_to(channel, (pm_rank() + 1) % pm_size(), round * pm_size());
        CHECK_EQ(relay(), round);
    }
}

static void saved_messages_do_not_count(void) {
    pm_context *saved;
    send_to(channel, pm_rank(), 1);
    CHECK_EQ(pm_save_channel(channel, &saved), PM_SUCCESS);
    CHECK_EQ(relay(), 0);
    CHECK_EQ(pm_restore_channel(channel, saved), PM_SUCCESS);
    CHECK_EQ(relay(), 1);
}

static void stray_message(void) {
    pm_channel *other;
    CHECK_EQ(pm_open_channel(2, &other), PM_SUCCESS);
    if (pm_rank() == 0) send_to(other, 1, 1);
    relay();
}

static ptrdiff_t await_result(void) {
    ptrdiff_t result;
    CHECK_EQ(pm_wait(channel), PM_SYSCALL_DONE);
    CHECK_EQ(pm_wait(channel), PM_SYSCALL_DONE);
    CHECK_EQ(pm_syscall_result(channel, &result), PM_SUCCESS);
    return result;
}

/* Rank 0 echoes a line of its input, and then tells the others. */
static void echo(void) {
    char line[64];
    ptrdiff_t length;
    if (pm_rank() == 0) {
        CHECK_EQ(pm_syscall_result(channel, &length), PM_ERR_NO_SYSCALL);
        CHECK_EQ(pm_syscall_read(channel, 0, NULL, 1), PM_ERR_NULL);
        CHECK_EQ(pm_syscall_read(channel, -1, line, 1), PM_SUCCESS);
        CHECK_EQ(await_result(), -EBADF);
        CHECK_EQ(pm_syscall_read(channel, 0, line, sizeof line), PM_SUCCESS);
        CHECK_EQ(pm_syscall_write(channel, 1, line, 1), PM_ERR_SYSCALL_HELD);
        CHECK_EQ(pm_syscall_result(channel, &length), PM_AGAIN);
        puts("reading");
        length = await_result();
        CHECK_EQ(pm_syscall_write(channel, 1, line, length), PM_SUCCESS);
        CHECK_EQ(await_result(), length);
        send_to(channel, 0, pm_size());
    }
    CHECK_EQ(relay(), 1);
}

int main(int argc, char **argv) {
    CHECK_EQ(argc, 2);
    CHECK_EQ(pm_init(), PM_SUCCESS);
    CHECK_EQ(pm_open_channel(0, &channel), PM_SUCCESS);
    if (!strcmp(argv[1], "rounds")) rounds();
    else if (!strcmp(argv[1], "saved")) saved_messages_do_not_count();
    else if (!strcmp(argv[1], "stray")) stray_message();
    else echo();
    CHECK_EQ(pm_finalize(), PM_SUCCESS);
}
