/* What the protocol does not send or keep. The first process and the last share no memory. */
#include <malloc.h>

#include "sms_check.h"

#if !__GLIBC_PREREQ(2, 33)
#define mallinfo2 mallinfo
#endif

static size_t heap_in_use(void) { return (size_t)mallinfo2().uordblks + (size_t)mallinfo2().hblkhd; }

static void retaking_sends_nothing(void) {
    int *counter = sms_alloc(sizeof *counter, 0);
    if (ME == LAST) {
        sms_lock(0), ++*counter, sms_unlock(0);
        size_t before = stats().messages_sent;
        for (int i = 0; i < 1000; i++) sms_lock(0), ++*counter, sms_unlock(0);
        CHECK_EQ(stats().messages_sent, before);
    }
    sms_barrier(0);
    CHECK_EQ(*counter, 1001);
}

static void an_acquire_brings_only_its_updates(void) {
    volatile int *cell = sms_calloc(3, sizeof *cell, 0);
    CHECK_EQ(cell[0], 0);
    sms_barrier(0);
    if (ME == 0) {
        cell[0] = 1;
        sms_lock(1), cell[1] = 1, sms_unlock(1);
        sms_lock(2), cell[2] = 1, sms_unlock(2);
    } else if (ME == LAST) {
        for (int is_set = 0; !is_set; sms_unlock(2)) sms_lock(2), is_set = cell[2];
        CHECK(cell[0] == 0 && cell[1] == 0);
        sms_lock(1), CHECK(cell[0] == 0 && cell[1] == 1), sms_unlock(1);
    }
    sms_barrier(0);
    CHECK_EQ(cell[0], 1);
}

/* The low byte changes under the lock, and the high one before it: only a whole item brings both. */
static void diffs_are_by_the_item(void) {
    volatile short *items = sms_calloc(2, sizeof *items, 0), *bytes = sms_alloc(2 * sizeof *bytes, 0);
    CHECK_EQ(*items + *bytes, 0);
    sms_barrier(0);
    if (ME == 0) {
        *items = *bytes = 0x100;
        sms_lock(3), *items = *bytes = 0x101, sms_unlock(3);
    } else if (ME == LAST) {
        for (int is_set = 0; !is_set; sms_unlock(3)) sms_lock(3), is_set = *items;
        CHECK(*items == 0x101 && *bytes == 1);
    }
}

static void unused_pages_are_dropped(void) {
    size_t bytes = 16 * PAGE;
    char *data = sms_alloc(bytes, 0);
    sms_stats before = stats();
    for (int round = 0; round < 40; round++) {
        if (ME == 0) fill_pattern(data, bytes, round);
        sms_barrier(0);
        if (round == 0) CHECK_PATTERN(data, bytes, round);
        if (round == 20) before.bytes_received = stats().bytes_received;
        sms_barrier(0);
    }
    if (ME == LAST) {
        CHECK_EQ(stats().pages_dropped - before.pages_dropped, 16);
        CHECK(stats().bytes_received - before.bytes_received < bytes);
    }
    CHECK_PATTERN(data, bytes, 39);
}

static void pages_go_to_their_only_writer(void) {
    size_t bytes = 64 * PAGE;
    char *data = sms_alloc(bytes, 0), *placed = sms_alloc(bytes, 0);
    sms_change_page_manager(placed, bytes, LAST);
    sms_stats before = stats();
    for (int round = 0; round < 10; round++) {
        if (ME == LAST) fill_pattern(data, bytes, round), fill_pattern(placed, bytes, round);
        sms_barrier(0);
    }
    if (ME == LAST) {
        CHECK_EQ(stats().diffs - before.diffs, 0);
        CHECK(stats().bytes_sent - before.bytes_sent < PAGE);
    }
    sms_barrier(0);
    CHECK_PATTERN(data, bytes, 9);
    CHECK_PATTERN(placed, bytes, 9);
}

static void a_placed_lock_starts_at_its_manager(void) {
    sms_change_lock_manager(10 * sms_nproc, LAST);
    size_t before = stats().messages_sent;
    if (ME == LAST) {
        sms_lock(10 * sms_nproc), sms_unlock(10 * sms_nproc);
        CHECK_EQ(stats().messages_sent, before);
    }
}

static void count_under_lock(long operations) {
    long *bins = sms_calloc(1024, sizeof *bins, 0), sum = 0;
    uint64_t state = ME;
    size_t early = 0;
    for (long i = 0; i < operations / sms_nproc; i++) {
        sms_lock(4), bins[random_below(&state, 1024)]++, sms_unlock(4);
        if (i == 1000) early = heap_in_use();
    }
    CHECK(heap_in_use() < early + (8 << 20));
    sms_barrier(0);
    for (int bin = 0; bin < 1024; bin++) sum += bins[bin];
    CHECK_EQ(sum, operations / sms_nproc * sms_nproc);
}

static void a_million_lock_operations(void) {
    count_under_lock(1000000);
}

/* The last process writes one page in `stride`, and the first reads them. */
static void touch_apart(size_t bytes, size_t stride) {
    char *data = sms_alloc(bytes, 0);
    for (size_t at = 0; ME == LAST && at < bytes; at += stride * PAGE) data[at] = (char)(1 + at / PAGE % 100);
    sms_barrier(0);
    for (size_t at = 0; ME == 0 && at < bytes; at += stride * PAGE) CHECK_EQ(data[at], 1 + at / PAGE % 100);
    sms_free(data);
}

static void more_runs_than_mappings(void) {
    touch_apart(40000 * 2 * PAGE, 2);
}

static void two_gibibytes(void) {
    touch_apart((size_t)2 << 30, 2);
    touch_apart((size_t)2 << 30, 5);
}

SMS_MAIN(SMS_CASE(retaking_sends_nothing), SMS_CASE(an_acquire_brings_only_its_updates),
         SMS_CASE(diffs_are_by_the_item), SMS_CASE(unused_pages_are_dropped),
         SMS_CASE(pages_go_to_their_only_writer), SMS_CASE(a_placed_lock_starts_at_its_manager),
         SMS_CASE(a_million_lock_operations), SMS_CASE(more_runs_than_mappings), SMS_CASE(two_gibibytes))
