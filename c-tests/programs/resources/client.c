/* A program that uses the application and performance interfaces: client MODE [NUMBER]. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/seccomp.h>
#include <math.h>
#include <nanos_rm.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

#define REFUSED(call, code) (errno = 0, CHECK_EQ(call, -1), CHECK_EQ(errno, code))
#define COMPLAINS(call, code) (errno = 0, call, CHECK_EQ(errno, code))

static atomic_int awake = 1, done;

static int goes_on(void) {
    sleep_ms(2);
    return access("stop", F_OK) != 0;
}

static int bound_cpus(void) {
    cpu_set_t set;
    CHECK(!sched_getaffinity(0, sizeof set, &set));
    return CPU_COUNT(&set);
}

static void refuses_everything(void) {
    REFUSED(CPUSCurrent(), ENOTCONN);
    REFUSED(CPUSRequest(1), ENOTCONN);
    REFUSED(MustRelease(0), ENOTCONN);
    REFUSED(ReleaseCPU(0), ENOTCONN);
    COMPLAINS(NewThread(gettid(), 0), ENOTCONN);
    COMPLAINS(WakeUpThreads(), ENOTCONN);
    COMPLAINS(SetIterTimeData(1), ENOTCONN);
    COMPLAINS(SetPercBalancingData(1), ENOTCONN);
    COMPLAINS(DisconnectRM(), ENOTCONN);
}

static void misuse(void) {
    refuses_everything();
    REFUSED(ConnectRM(-1), EINVAL);
    if (!getenv("PMRT_JOB")) REFUSED(ConnectRM(1 << 30), EINVAL);
    int unbound = bound_cpus();
    for (int round = 0; round < 3; round++) {
        CHECK_EQ(ConnectRM(getpid()), 0);
        REFUSED(ConnectRM(getppid()), EINVAL);
        CHECK_EQ(CPUSCurrent(), 1);
        REFUSED(CPUSRequest(0), EINVAL);
        REFUSED(MustRelease(-1), EINVAL);
        REFUSED(MustRelease(1), EINVAL);
        REFUSED(ReleaseCPU(5000), EINVAL);
        COMPLAINS(NewThread(gettid(), 1024), EINVAL);
        COMPLAINS(NewThread(getppid(), 1), EINVAL);
        COMPLAINS(SetIterTimeData(-1), EINVAL);
        COMPLAINS(SetPercBalancingData(NAN), EINVAL);
        CHECK_EQ(CPUSRequest(2), 2);
        CHECK_EQ(ReleaseCPU(1), 0);
        DisconnectRM();
        CHECK_EQ(bound_cpus(), unbound);
        refuses_everything();
    }
}

/* Any system call but read, write and exit would kill it. */
static void silent(void) {
    CHECK_EQ(ConnectRM(getpid()), 0);
    int cpus = CPUSRequest(1024);
    CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT));
    if (MustRelease(cpus - 1) == 0 && MustRelease(cpus) == 1) CHECK(write(1, "silent\n", 7) == 7);
    for (char byte; read(0, &byte, 1) > 0;) continue;
}

static void *work(void *argument) {
    int id = (int)(intptr_t)argument;
    NewThread(gettid(), id);
    for (awake++; !done; sleep_ms(2))
        if (MustRelease(id) == 1) {
            awake--;
            CHECK(ReleaseCPU(id) == 0 || done);
            awake++;
        }
    return NULL;
}

/* A thread runtime, which prints its CPUs and the threads that are awake whenever they change. */
static void runtime(int threads) {
    pthread_t workers[64];
    CHECK_EQ(ConnectRM(getpid()), 0);
    NewThread(gettid(), 0);
    CHECK(CPUSRequest(threads) >= 1);
    for (intptr_t id = 1; id < threads; id++) CHECK(!pthread_create(&workers[id], NULL, work, (void *)id));
    for (int cpus = 0, seen = 0; goes_on();) {
        WakeUpThreads();
        if (cpus != CPUSCurrent() || seen != awake) printf("%d cpus, %d awake\n", cpus = CPUSCurrent(), seen = awake);
    }
    done = 1;
    DisconnectRM();
    for (int id = 1; id < threads; id++) pthread_join(workers[id], NULL);
}

/* Holds its request and never looks again. A child of it lives on and uses nothing. */
static void deaf(int cpus) {
    CHECK_EQ(ConnectRM(getpid()), 0);
    printf("granted %d\n", CPUSRequest(cpus));
    if (!fork()) REFUSED(CPUSCurrent(), ENOTCONN);
    while (goes_on()) continue;
}

static void *take_a_name_of_the_runtimes(void *unused) {
    while (access("name", F_OK)) sleep_ms(2);
    CHECK(!prctl(PR_SET_NAME, "pmrt-late"));
    while (goes_on()) continue;
    return unused;
}

/* Has a thread like one of the runtime's that gets no CPU until there is a file. */
static void late_name(void) {
    pthread_t thread;
    CHECK_EQ(ConnectRM(getpid()), 0);
    CHECK(!pthread_create(&thread, NULL, take_a_name_of_the_runtimes, NULL));
    puts("started");
    pthread_join(thread, NULL);
}

/* Three processes of one master, whose work is as 1 to 2 to 5. The last prints its CPUs whenever they change. */
static void family(int cpus, int scales) {
    int master = getpid(), nth = 0;
    CHECK_EQ(ConnectRM(master), 0);
    while (nth < 2 && !fork()) nth++;
    CHECK_EQ(ConnectRM(master), 0);
    for (int last = 0; goes_on();) {
        int granted = CPUSRequest(cpus);
        if (nth == 2 && granted != last) printf("%d ", last = granted), fflush(stdout);
        SetIterTimeData(10);
        SetPercBalancingData(100 - 10 * (double[]){1, 2, 5}[nth] / (scales ? granted : 1));
    }
    wait(NULL);
}

int main(int argc, char **argv) {
    int number = argc > 2 ? atoi(argv[2]) : 0;
    setlinebuf(stdout);
    if (!strcmp(argv[1], "misuse")) misuse();
    else if (!strcmp(argv[1], "silent")) silent();
    else if (!strcmp(argv[1], "runtime")) runtime(number);
    else if (!strcmp(argv[1], "deaf")) deaf(number);
    else if (!strcmp(argv[1], "late_name")) late_name();
    else if (!strcmp(argv[1], "family")) family(number, 1);
    else if (!strcmp(argv[1], "serial_family")) family(number, 0);
    else FAIL("no mode %s", argv[1]);
    return 0;
}
