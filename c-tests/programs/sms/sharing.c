/* What every job promises, however its processes are placed. */
#include <pthread.h>
#include <signal.h>

#include "sms_check.h"

static void pointers_are_shared(void) {
    struct link {
        struct link *next;
        int owner;
    } **head = sms_alloc(sizeof *head, LAST), *links = sms_calloc(sms_nproc, sizeof *links, 0);
    sms_lock(5);
    links[ME] = (struct link){*head, ME};
    *head = &links[ME];
    sms_unlock(5);
    sms_barrier(LAST);
    int sum = 0;
    for (struct link *link = *head; link; link = link->next) sum += 1 + link->owner;
    CHECK_EQ(sum, sms_nproc * (sms_nproc + 1) / 2);
}

static void writers_share_pages(void) {
    size_t bytes = 24 * PAGE + 5;
    unsigned char *data = sms_alloc(bytes, 0);
    for (int round = 0; round < 4; round++) {
        for (size_t at = (ME + round) % sms_nproc; at < bytes; at += sms_nproc) data[at] = pattern_byte(at, round);
        sms_barrier(round % sms_nproc);
        CHECK_PATTERN(data, bytes, round);
        sms_barrier(0);
    }
    sms_free(data);
}

static void items_of_any_size(void) {
    static const size_t sizes[] = {1, 2, 3, 8, 24, 100, 5000};
    for (int i = 0; i < LENGTH(sizes); i++) {
        size_t size = sizes[i], count = 30000 / size;
        unsigned char *data = sms_calloc(count, size, i % sms_nproc);
        for (size_t at = 0; at < count * size; at++) {
            if ((int)(at / size % sms_nproc) != ME) continue;
            CHECK_EQ(data[at], 0);
            data[at] = pattern_byte(at, i);
        }
        sms_barrier(0);
        CHECK_PATTERN(data, count * size, i);
        sms_free(data);
    }
    sms_free(sms_alloc(0, 0));
    sms_free(NULL);
}

static void managers_change(void) {
    size_t bytes = 40 * PAGE;
    char *data = sms_alloc(bytes, 0);
    int *counter = sms_alloc(sizeof *counter, 0);
    for (int manager = LAST; manager >= 0; manager--) {
        if (ME == (manager + 1) % sms_nproc) fill_pattern(data, bytes, manager);
        sms_change_page_manager(data + PAGE + 1, 30 * PAGE, manager);
        sms_change_lock_manager(9, manager);
        CHECK_PATTERN(data, bytes, manager);
        sms_lock(9);
        ++*counter;
        sms_unlock(9);
        sms_barrier(manager);
    }
    CHECK_EQ(*counter, sms_nproc * sms_nproc);
}

/* What is written under two locks comes with either, and an old value never replaces a newer one. */
static void locks_nest(void) {
    int *cell = sms_calloc(3, sizeof *cell, 0), *value = cell, *outer = cell + 1, *inner = cell + 2;
    CHECK_EQ(*value, 0);
    sms_barrier(0);
    if (ME == 0) {
        sms_lock(1);
        sms_lock(2);
        *value = *inner = 1;
        sms_unlock(2);
        *value = *outer = 2;
        sms_unlock(1);
    }
    for (int is_set = 0; !is_set; sms_unlock(1)) {
        sms_lock(1);
        is_set = *outer;
    }
    CHECK_EQ(*inner, 1);
    sms_lock(2);
    CHECK_EQ(*value, 2);
    sms_unlock(2);
}

static void a_lock_is_held_across_a_barrier(void) {
    int *value = sms_alloc(2 * sizeof *value, LAST);
    if (ME == 0) sms_lock(SMS_LOCKS - 1), value[0] = 1;
    sms_barrier(0);
    if (ME == 0) value[1] = 2;
    else sms_lock(SMS_LOCKS - 1);
    CHECK_EQ(value[0] + value[1], 3);
    sms_unlock(SMS_LOCKS - 1);
}

/* Turns go round by broadcast. Then one signal, sent without the lock, wakes one sleeper. */
static void conditions_wake(void) {
    int *turn = sms_alloc(3 * sizeof *turn, 0), *asleep = turn + 1, *tokens = turn + 2;
    for (int round = 0; round < 5; round++) {
        sms_lock(3);
        while (*turn % sms_nproc != ME) sms_cond_wait(4, 3);
        ++*turn;
        sms_cond_broadcast(4);
        sms_unlock(3);
    }
    sms_barrier(0);
    CHECK_EQ(*turn, 5 * sms_nproc);
    sms_lock(6);
    ++*asleep;
    sms_cond_signal(5);
    if (ME == 0) {
        while (*asleep < sms_nproc) sms_cond_wait(5, 6);
    } else {
        sms_cond_wait(4, 6);
        CHECK(--*tokens >= 0);
    }
    sms_unlock(6);
    for (int woken = 0; ME == 0 && woken < LAST; woken++) {
        sms_lock(6);
        ++*tokens;
        sms_unlock(6);
        sms_cond_signal(4);
    }
    sms_barrier(0);
    CHECK_EQ(*tokens, 0);
}

enum { THREADS = 3, INCREMENTS = 100, PAGES = 100 };
static long *counters;
static char *table;

static void *work(void *number) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    for (int i = 0; i < INCREMENTS; i++) {
        size_t last = (i * 7 % PAGES + 1) * PAGE - 1;
        CHECK_EQ((unsigned char)table[last], pattern_byte(last, 1));
        counters[2 + THREADS * ME + (intptr_t)number]++;
        sms_lock(i % 2);
        counters[i % 2]++;
        sms_unlock(i % 2);
    }
    return NULL;
}

/* The threads go on faulting and locking while the main one passes barriers. */
static void threads_are_safe(void) {
    pthread_t threads[THREADS];
    counters = sms_calloc(2 + THREADS * sms_nproc, sizeof *counters, 0);
    table = sms_alloc(PAGES * PAGE, LAST);
    if (ME == LAST) fill_pattern(table, PAGES * PAGE, 1);
    sms_barrier(0);
    for (intptr_t i = 0; i < THREADS; i++) CHECK_EQ(pthread_create(&threads[i], NULL, work, (void *)i), 0);
    for (int i = 0; i < 30; i++) sms_barrier(i % sms_nproc);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    sms_barrier(0);
    CHECK_EQ(counters[0] + counters[1], THREADS * INCREMENTS * sms_nproc);
    for (int i = 0; i < THREADS * sms_nproc; i++) CHECK_EQ(counters[2 + i], INCREMENTS);
}

/* Process 0 makes no call until all others have fetched its page and taken its lock. */
static void requests_are_served_meanwhile(void) {
    int *value = sms_alloc(sizeof *value, 0);
    char name[32];
    if (ME == 0) sms_lock(0), *value = 7, sms_unlock(0);
    sms_barrier(0);
    if (ME != 0) {
        sms_lock(0);
        CHECK_EQ(*value, 7);
        sms_unlock(0);
        snprintf(name, sizeof name, "served-%d", ME);
        CHECK_EQ(fclose(fopen(name, "w")), 0);
    }
    for (int other = 1; ME == 0 && other < sms_nproc; other++) {
        snprintf(name, sizeof name, "served-%d", other);
        while (unlink(name)) sleep_ms(1);
    }
}

SMS_MAIN(SMS_CASE(pointers_are_shared), SMS_CASE(writers_share_pages), SMS_CASE(items_of_any_size),
         SMS_CASE(managers_change), SMS_CASE(locks_nest), SMS_CASE(a_lock_is_held_across_a_barrier),
         SMS_CASE(conditions_wake), SMS_CASE(threads_are_safe), SMS_CASE(requests_are_served_meanwhile))
