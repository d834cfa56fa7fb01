/* Checks and test data for the C programs. A failed check names its place and exits with status 1. */
#ifndef CHECK_H
#define CHECK_H

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))

#define FAIL(...) check_failed(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s does not hold", #condition))
/* For integers; each side is evaluated once. */
#define CHECK_EQ(got, want) check_equal(__FILE__, __LINE__, #got, (long long)(got), (long long)(want))
#define CHECK_TEXT(got, want) check_text(__FILE__, __LINE__, #got, got, want)
/* That `bytes` bytes at `data` are what fill_pattern wrote for `seed`. */
#define CHECK_PATTERN(data, bytes, seed) check_pattern(__FILE__, __LINE__, data, bytes, seed)

__attribute__((noreturn, format(printf, 3, 4)))
static inline void check_failed(const char *file, int line, const char *format, ...) {
    char cause[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    const char *who = getenv("PMI_RANK");
    fprintf(stderr, "%s:%d: rank %s: %s\n", file, line, who ? who : "0", cause);
    fflush(NULL);
    _Exit(1);
}

static inline void check_equal(const char *file, int line, const char *what, long long got, long long want) {
    if (got != want) check_failed(file, line, "%s: got %lld, want %lld", what, got, want);
}

static inline void check_text(const char *file, int line, const char *what, const char *got, const char *want) {
    if (strcmp(got, want)) check_failed(file, line, "%s: got \"%s\", want \"%s\"", what, got, want);
}

/* Has no short period, so that a displaced or repeated fragment shows. */
static inline unsigned char pattern_byte(size_t at, unsigned seed) {
    return (unsigned char)((((uint32_t)at + seed * 7919u + 1) * 2654435761u) >> 24);
}

static inline void fill_pattern(void *data, size_t bytes, unsigned seed) {
    for (size_t at = 0; at < bytes; at++) ((unsigned char *)data)[at] = pattern_byte(at, seed);
}

static inline void check_pattern(const char *file, int line, const void *data, size_t bytes, unsigned seed) {
    for (size_t at = 0; at < bytes; at++)
        if (((const unsigned char *)data)[at] != pattern_byte(at, seed))
            check_failed(file, line, "byte %zu of %zu is wrong (seed %u)", at, bytes, seed);
}

/* Zeroed memory, never null. */
static inline void *allocate(size_t bytes) {
    void *memory = calloc(bytes ? bytes : 1, 1);
    if (!memory) FAIL("no memory for %zu bytes", bytes);
    return memory;
}

/* A seeded number in [0, bound). */
static inline unsigned random_below(uint64_t *state, unsigned bound) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (unsigned)((*state >> 32) * bound >> 32);
}

static inline void sleep_ms(long milliseconds) {
    struct timespec left = {milliseconds / 1000, milliseconds % 1000 * 1000000};
    while (nanosleep(&left, &left)) continue;
}

#endif
