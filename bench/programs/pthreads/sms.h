/* Stands in for sms.h, so that an SMS example runs unchanged as THREADS threads of one process. */
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

enum { sms_nproc = THREADS };
static _Thread_local int sms_proc_id;
static pthread_barrier_t all_threads;
static pthread_mutex_t locks[16];
static int argument_count;
static char **arguments;

#define sms_startup(argc, argv) pthread_barrier_wait(&all_threads)
#define sms_shutdown() pthread_barrier_wait(&all_threads)
#define sms_barrier(manager) pthread_barrier_wait(&all_threads)
#define sms_lock(lock) pthread_mutex_lock(&locks[lock])
#define sms_unlock(lock) pthread_mutex_unlock(&locks[lock])
#define sms_alloc(size, manager) sms_calloc(size, 1, manager)

static void *sms_calloc(size_t count, size_t item_size, int manager) {
    static void *latest;
    if (sms_proc_id == manager) latest = calloc(count, item_size);
    pthread_barrier_wait(&all_threads);
    void *memory = latest;
    pthread_barrier_wait(&all_threads);
    return memory;
}

int each_thread(int argc, char **argv);

static void *start_thread(void *number) {
    sms_proc_id = (int)(intptr_t)number;
    each_thread(argument_count, arguments);
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t threads[THREADS];
    argument_count = argc, arguments = argv;
    pthread_barrier_init(&all_threads, NULL, THREADS);
    for (int lock = 0; lock < 16; lock++) pthread_mutex_init(&locks[lock], NULL);
    for (intptr_t i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, start_thread, (void *)i);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    return 0;
}

#define main each_thread
