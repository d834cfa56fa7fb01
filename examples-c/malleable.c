/* A pool of threads that grows and shrinks with the CPUs that the resource manager gives its process.
 *
 * Start one, by hand or under pmrun, then a second, and watch both with `pmrt top`. The argument is how far to count. */
#define _GNU_SOURCE
#include <nanos_rm.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { THREADS = 16, BATCH = 10000 };

static long limit;
static atomic_long next, counted, primes;

static int is_prime(long number) {
    for (long factor = 2; factor * factor <= number; factor++)
        if (number % factor == 0) return 0;
    return number > 1;
}

/* Returns whether there was a batch left. */
static int count_a_batch(void) {
    long first = atomic_fetch_add(&next, BATCH), found = 0;
    for (long number = first; number < first + BATCH && number < limit; number++) found += is_prime(number);
    primes += found;
    if (first < limit) counted += BATCH;
    return first < limit;
}

static void *work(void *argument) {
    int id = (int)(intptr_t)argument;
    NewThread(gettid(), id);
    do {
        if (MustRelease(id) == 1) ReleaseCPU(id);
    } while (count_a_batch());
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t worker;
    limit = argc > 1 ? atol(argv[1]) : 1000000;
    if (ConnectRM(getpid()) || CPUSRequest(THREADS) < 0) return 1;
    NewThread(gettid(), 0);
    for (intptr_t id = 1; id < THREADS; id++)
        if (pthread_create(&worker, NULL, work, (void *)id)) return 1;

    /* Thread 0 always has a CPU, so it is the one that wakes the others. */
    for (int cpus = 0; count_a_batch(); WakeUpThreads())
        if (cpus != CPUSCurrent()) printf("process %d has %d CPUs\n", getpid(), cpus = CPUSCurrent());

    /* A thread parks only between batches. The end of the process ends it, and gives the CPUs back. */
    while (counted < limit) usleep(100);
    printf("%ld primes below %ld\n", (long)primes, limit);
    return 0;
}
