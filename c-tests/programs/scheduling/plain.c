/* Programs that do not use the runtime. Each says "started", and goes on until the file "stop" exists. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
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

static int pipe_ends[2];

static void *receive_with_limit(void *unused) {
    int ends[2];
    char byte;
    struct timeval limit = {600, 0};
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    CHECK(!setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit));
    FAIL("recv has returned %zd", recv(ends[0], &byte, 1, 0));
    return unused;
}

static void *await_events(void *unused) {
    struct epoll_event event;
    for (int queue = epoll_create1(0);;) CHECK_EQ(epoll_wait(queue, &event, 1, 3), 0);
    return unused;
}

static void *write_much(void *unused) {
    static char data[1 << 20];
    for (;;) CHECK_EQ(write(pipe_ends[1], data, sizeof data), sizeof data);
    return unused;
}

static void *read_slowly(void *unused) {
    static char data[1 << 16];
    for (;; sleep_ms(1)) CHECK(read(pipe_ends[0], data, sizeof data) > 0);
    return unused;
}

/* One thread computes, while the others are in calls that a stop would interrupt or cut short. */
static void threads_wait(void) {
    void *(*const bodies[])(void *) = {receive_with_limit, await_events, write_much, read_slowly};
    pthread_t thread;
    CHECK(!pipe(pipe_ends));
    for (int at = 0; at < LENGTH(bodies); at++) CHECK(!pthread_create(&thread, NULL, bodies[at], NULL));
    spin();
}

/* Starts a waiting thread when it has been stopped as a process of one thread. */
static void thread_comes_late(void) {
    pthread_t thread;
    signal(SIGCONT, note_continuation);
    while (!continued && !exists("stop")) continue;
    CHECK(!pthread_create(&thread, NULL, receive_with_limit, NULL));
    spin();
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
                 {"polls", polls}, {"debugs", debugs}, {"scribbles", scribbles},
                 {"threads-wait", threads_wait}, {"thread-comes-late", thread_comes_late}};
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
