/* Programs that do not use the runtime. Each says "started", and goes on until the file "stop" exists. */
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static int exists(const char *file) { return access(file, F_OK) == 0; }

static void sleep_until(const char *file) {
    while (!exists(file)) sleep_ms(20);
}

static void spin(void) {
    while (!exists("stop")) continue;
}

static void wakes(void) {
    sleep_until("wake");
    spin();
}

static volatile sig_atomic_t continued;
static void note_continuation(int signal) { continued = signal; }

/* Fails if it is ever stopped or pinned. */
static void undisturbed(void) {
    cpu_set_t first, now;
    signal(SIGCONT, note_continuation);
    CHECK(!sched_getaffinity(0, sizeof first, &first));
    while (!exists("stop")) {
        CHECK(!sched_getaffinity(0, sizeof now, &now));
        CHECK(CPU_EQUAL(&first, &now) && !continued);
    }
}

/* Rank 0 computes. The others block in a call that a stop would end with EINTR. */
static void polls(void) {
    struct epoll_event event;
    int queue = epoll_create1(0);
    if (!strcmp(getenv("PMI_RANK"), "0")) spin();
    while (!exists("stop")) CHECK_EQ(epoll_wait(queue, &event, 1, 200), 0);
}

/* Holds a child at a breakpoint, as a debugger does, until the file "continue" exists. */
static void debugs(void) {
    int status;
    pid_t child = fork();
    if (child == 0) {
        CHECK(!ptrace(PTRACE_TRACEME, 0, NULL, NULL));
        raise(SIGTRAP);
        spin();
        _exit(0);
    }
    CHECK(waitpid(child, &status, 0) == child && WIFSTOPPED(status));
    sleep_until("continue");
    CHECK(!ptrace(PTRACE_CONT, child, NULL, NULL));
    /* A signal from the scheduler would show here as another stop. */
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status));
}

/* Overwrites the start of its job's control block once the file "scribble" exists. */
static void scribbles(void) {
    int block;
    char garbage[64];
    CHECK(sscanf(getenv("PMRT_JOB"), "%*d:%d", &block) == 1);
    while (!exists("scribble")) continue;
    fill_pattern(garbage, sizeof garbage, 1);
    CHECK_EQ(pwrite(block, garbage, sizeof garbage, 0), sizeof garbage);
    spin();
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } modes[] = {{"spin", spin},   {"wakes", wakes},   {"undisturbed", undisturbed},
                 {"polls", polls}, {"debugs", debugs}, {"scribbles", scribbles}};
    CHECK_EQ(argc, 2);
    for (int at = 0; at < LENGTH(modes); at++) {
        if (strcmp(modes[at].name, argv[1])) continue;
        puts("started");
        fflush(stdout);
        modes[at].run();
        return 0;
    }
    FAIL("no mode is called %s", argv[1]);
}
