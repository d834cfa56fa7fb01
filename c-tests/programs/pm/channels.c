/* PM channels on any number of ranks. Channel 7 carries the barriers between the steps. */
#include "check.h"
#include <pm.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#define OK(call) CHECK_EQ(call, PM_SUCCESS)

static int rank, size, next, previous;
static pm_channel *channel, *control;

static void put(pm_channel *on, int dest, size_t len, unsigned seed) {
    void *buffer;
    int code;
    while ((code = pm_get_send_buf(on, dest, len, &buffer)) == PM_AGAIN) continue;
    OK(code);
    CHECK_EQ((uintptr_t)buffer % 16, 0);
    fill_pattern(buffer, len, seed);
    OK(pm_send(on));
}

static void expect(pm_channel *on, int from, size_t len, unsigned seed) {
    void *buffer;
    size_t got;
    int source;
    OK(pm_wait(on));
    OK(pm_receive(on, &buffer, &got, &source));
    CHECK(from < 0 || source == from);
    CHECK_EQ(got, len);
    CHECK_EQ((uintptr_t)buffer % 16, 0);
    CHECK_PATTERN(buffer, len, seed);
    OK(pm_put_receive_buf(on));
}

static void barrier(void) {
    while (pm_send_stable(channel) == PM_AGAIN) continue;
    if (rank) put(control, 0, 0, 0), expect(control, 0, 0, 0);
    for (int peer = 1; !rank && peer < size; peer++) expect(control, -1, 0, 0);
    for (int peer = 1; !rank && peer < size; peer++) put(control, peer, 0, 0);
}

static size_t unread(pm_channel *on) {
    pm_channel_status status;
    OK(pm_get_channel_status(on, &status));
    return status.receive_pending;
}

static void every_length(void) {
    for (size_t len = 0; len <= pm_mtu(channel); len += len < 200 ? 1 : 997) {
        put(channel, next, len, (unsigned)len);
        expect(channel, previous, len, (unsigned)len);
    }
    put(channel, next, pm_mtu(channel), 1);
    expect(channel, previous, pm_mtu(channel), 1);
}

static size_t flood_length(int serial) { return (size_t)serial * 7919 % (serial % 16 ? 100 : pm_mtu(channel)); }

/* Everybody floods everybody, and reads only when there is no room. */
static void all_flood_all(void) {
    enum { EACH = 1500 };
    int *seen = allocate(sizeof(int) * (size_t)size), sent = 0, received = 0, source;
    while (sent < EACH * size || received < EACH * size) {
        void *buffer;
        size_t len = flood_length(sent / size);
        int code = sent < EACH * size ? pm_wait_send_buf(channel, sent % size, len) : PM_AGAIN;
        if (code == PM_SUCCESS) {
            put(channel, sent % size, len, (unsigned)(sent / size + rank));
            sent++;
            continue;
        }
        CHECK_EQ(code, PM_AGAIN);
        OK(pm_wait(channel));
        OK(pm_receive(channel, &buffer, &len, &source));
        CHECK_EQ(len, flood_length(seen[source]));
        CHECK_PATTERN(buffer, len, (unsigned)(seen[source]++ + source));
        OK(pm_put_receive_buf(channel));
        received++;
    }
    free(seen);
}

static void a_full_channel_refuses_and_others_go_on(void) {
    pm_channel *other;
    void *buffer;
    unsigned sent = 0;
    OK(pm_open_channel(3, &other));
    while (pm_get_send_buf(channel, next, 1000, &buffer) == PM_SUCCESS) {
        fill_pattern(buffer, 1000, sent++);
        OK(pm_send(channel));
        CHECK(sent < 100000);
    }
    put(other, next, 1000, 5);
    expect(other, previous, 1000, 5);
    CHECK(sent > 0);
    put(other, next, sent % 1000, sent / 1000);
    OK(pm_wait(other));
    size_t theirs;
    OK(pm_receive(other, &buffer, &theirs, NULL));
    OK(pm_put_receive_buf(other));
    unsigned got = 0;
    do expect(channel, previous, 1000, got++);
    while (got % 1000 != theirs);
    OK(pm_close_channel(other));
    barrier();
    while (unread(channel)) expect(channel, previous, 1000, got++);
    CHECK_EQ(got % 1000, theirs);
}

static void save_and_restore(void) {
    pm_context *first, *second, *empty;
    void *buffer;
    for (unsigned serial = 0; serial < 10; serial++) put(channel, next, serial * 30, serial);
    barrier();
    CHECK_EQ(unread(channel), 10);
    expect(channel, previous, 0, 0);
    OK(pm_save_channel(channel, &first));
    CHECK_EQ(unread(channel), 0);
    CHECK_EQ(pm_receive(channel, &buffer, NULL, NULL), PM_AGAIN);
    barrier();
    put(channel, next, 77, 77);
    expect(channel, previous, 77, 77);
    for (unsigned serial = 10; serial < 15; serial++) put(channel, next, serial * 30, serial);
    barrier();
    OK(pm_restore_channel(channel, first));
    CHECK_EQ(pm_restore_channel(channel, first), PM_ERR_CONTEXT);
    CHECK_EQ(unread(channel), 14);
    expect(channel, previous, 30, 1);
    OK(pm_save_channel(channel, &second));
    OK(pm_save_channel(channel, &empty));
    barrier();
    put(channel, next, 15 * 30, 15);
    OK(pm_restore_channel(channel, second));
    OK(pm_restore_channel(channel, empty));
    for (unsigned serial = 2; serial < 16; serial++) expect(channel, previous, serial * 30, serial);
    barrier();
    put(channel, rank, 1, 1);
    barrier();
    OK(pm_save_channel(channel, &first));
    OK(pm_free_context(first));
    CHECK_EQ(unread(channel), 0);
}

static void messages_outlast_a_close(void) {
    put(channel, next, 9, 9);
    OK(pm_close_channel(channel));
    CHECK_EQ(pm_send(channel), PM_ERR_NOT_OPEN);
    OK(pm_open_channel(0, &channel));
    expect(channel, previous, 9, 9);
}

static void *send_many(void *unused) {
    for (unsigned serial = 0; serial < 5000; serial++) put(channel, next, serial % 300, serial);
    return unused;
}

static void one_thread_sends_while_another_waits(void) {
    pthread_t sender;
    CHECK(!pthread_create(&sender, NULL, send_many, NULL));
    for (unsigned serial = 0; serial < 5000; serial++) expect(channel, previous, serial % 300, serial);
    CHECK(!pthread_join(sender, NULL));
}

static void misuse(void) {
    pm_channel *other;
    pm_context *context;
    void *buffer;
    CHECK_EQ(pm_open_channel(-1, &other), PM_ERR_CHANNEL_NUMBER);
    CHECK_EQ(pm_open_channel(PM_CHANNELS, &other), PM_ERR_CHANNEL_NUMBER);
    CHECK_EQ(pm_open_channel(0, &other), PM_ERR_ALREADY_OPEN);
    CHECK_EQ(pm_open_channel(1, NULL), PM_ERR_NULL);
    CHECK_EQ(pm_wait(NULL), PM_ERR_NULL);
    CHECK_EQ(pm_wait((pm_channel *)&rank), PM_ERR_NOT_OPEN);
    CHECK_EQ(pm_mtu(NULL), 0);
    CHECK_EQ(pm_get_send_buf(channel, size, 1, &buffer), PM_ERR_RANK);
    CHECK_EQ(pm_get_send_buf(channel, -1, 1, &buffer), PM_ERR_RANK);
    CHECK_EQ(pm_get_send_buf(channel, 0, pm_mtu(channel) + 1, &buffer), PM_ERR_TOO_LONG);
    CHECK_EQ(pm_send(channel), PM_ERR_NO_BUFFER);
    CHECK_EQ(pm_put_receive_buf(channel), PM_ERR_NO_BUFFER);
    CHECK_EQ(pm_restore_channel(channel, (pm_context *)&rank), PM_ERR_CONTEXT);
    OK(pm_get_send_buf(channel, rank, 1, &buffer));
    CHECK_EQ(pm_get_send_buf(channel, rank, 1, &buffer), PM_ERR_BUFFER_HELD);
    CHECK_EQ(pm_save_channel(channel, &context), PM_ERR_BUFFER_HELD);
    OK(pm_send(channel));
    OK(pm_wait(channel));
    CHECK_EQ(pm_receive(channel, NULL, NULL, NULL), PM_ERR_NULL);
    OK(pm_receive(channel, &buffer, NULL, NULL));
    CHECK_EQ(pm_receive(channel, &buffer, NULL, NULL), PM_ERR_BUFFER_HELD);
    OK(pm_put_receive_buf(channel));
    for (int code = PM_ERR_INTERNAL; code <= PM_AGAIN; code++)
        for (int before = PM_ERR_INTERNAL - 1; before < code; before++) CHECK(strcmp(pm_strerror(code), pm_strerror(before)));
}

static void a_forked_child_is_detached(void) {
    int status;
    pid_t child = fork();
    if (!child) _exit(pm_send(channel) == PM_ERR_NOT_INITIALIZED ? 0 : 1);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

int main(void) {
    void (*const steps[])(void) = {
        every_length, all_flood_all, a_full_channel_refuses_and_others_go_on, save_and_restore,
        messages_outlast_a_close, misuse, a_forked_child_is_detached, one_thread_sends_while_another_waits,
    };
    CHECK_EQ(pm_rank(), PM_ERR_NOT_INITIALIZED);
    OK(pm_init());
    OK(pm_init());
    OK(pm_finalize());
    rank = pm_rank(), size = pm_size();
    next = (rank + 1) % size, previous = (rank + size - 1) % size;
    OK(pm_open_channel(0, &channel));
    OK(pm_open_channel(7, &control));
    for (int step = 0; step < LENGTH(steps); step++) steps[step](), barrier();
    OK(pm_finalize());
    CHECK_EQ(pm_send(channel), PM_ERR_NOT_INITIALIZED);
    CHECK_EQ(pm_finalize(), PM_ERR_NOT_INITIALIZED);
    if (!rank) printf("%d ranks\n", size);
    return 0;
}
