/* The frame of a self-checking SMS program: it runs the cases that its arguments name, or all. */
#ifndef SMS_CHECK_H
#define SMS_CHECK_H

#include <sms.h>
#include <unistd.h>

#include "check.h"

#define ME sms_proc_id
#define LAST (sms_nproc - 1)
#define PAGE ((size_t)sysconf(_SC_PAGESIZE))

struct sms_case {
    const char *name;
    void (*run)(void);
};

static inline sms_stats stats(void) {
    sms_stats now;
    sms_get_stats(&now);
    return now;
}

static inline void run_cases(int argc, char **argv, const struct sms_case *cases, int count) {
    int found = 0;
    for (int i = 0; i < count; i++) {
        int is_wanted = argc < 2;
        for (int given = 1; given < argc; given++) is_wanted |= !strcmp(argv[given], cases[i].name);
        if (is_wanted) cases[i].run();
        found += is_wanted;
    }
    CHECK_EQ(found, argc < 2 ? count : argc - 1);
}

#define SMS_CASE(name) {#name, name}
#define RUN_CASES(...)                                        \
    do {                                                      \
        static const struct sms_case cases[] = {__VA_ARGS__}; \
        run_cases(argc, argv, cases, LENGTH(cases));          \
    } while (0)
#define SMS_MAIN(...)                 \
    int main(int argc, char **argv) { \
        sms_startup(argc, argv);      \
        RUN_CASES(__VA_ARGS__);       \
        sms_shutdown();               \
        return 0;                     \
    }

#endif
