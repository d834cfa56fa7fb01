/* A bounded queue on two condition variables: process 0 takes what the others put. mpi_queue.c is its twin.
 *
 *     mpicc -O2 sms_queue.c -o queue && pmrun -n 4 ./queue [ITEMS]
 */
#include <sms.h>

#include "twins.h"

enum { ROOM = 8, LOCK = 0, NOT_FULL = 0, NOT_EMPTY = 1 };

struct queue {
    int put, taken, items[ROOM];
};

static void put(struct queue *queue, int item) {
    sms_lock(LOCK);
    while (queue->put - queue->taken == ROOM) sms_cond_wait(NOT_FULL, LOCK);
    queue->items[queue->put++ % ROOM] = item;
    sms_cond_signal(NOT_EMPTY);
    sms_unlock(LOCK);
}

static int take(struct queue *queue) {
    sms_lock(LOCK);
    while (queue->put == queue->taken) sms_cond_wait(NOT_EMPTY, LOCK);
    int item = queue->items[queue->taken++ % ROOM];
    sms_cond_signal(NOT_FULL);
    sms_unlock(LOCK);
    return item;
}

int main(int argc, char **argv) {
    int items = argument(argc, argv, 1, 1000);
    sms_startup(argc, argv);
    if (sms_nproc < 2) sms_error("the queue needs at least two processes");
    struct queue *queue = sms_alloc(sizeof *queue, 0);

    if (sms_proc_id == 0) {
        long long sum = 0;
        for (int i = 0; i < items; i++) sum += take(queue);
        printf("%d items add up to %lld\n", items, sum);
    } else {
        for (int item = sms_proc_id; item <= items; item += sms_nproc - 1) put(queue, item);
    }
    sms_shutdown();
    return 0;
}
