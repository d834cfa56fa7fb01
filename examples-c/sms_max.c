/* Finds the largest of some numbers, with the result under a lock. mpi_max.c is its twin.
 *
 *     mpicc -O2 sms_max.c -o max && pmrun -n 4 ./max [COUNT]
 */
#include <sms.h>

#include "max.h"

int main(int argc, char **argv) {
    int count = argument(argc, argv, 1, 1024);
    sms_startup(argc, argv);
    int *numbers = sms_calloc(count, sizeof *numbers, 0);
    int *max = sms_alloc(sizeof *max, 0);
    if (sms_proc_id == 0) make_numbers(numbers, count);
    sms_barrier(0);

    for (int i = share(count, sms_proc_id, sms_nproc); i < share(count, sms_proc_id + 1, sms_nproc); i++) {
        sms_lock(0);
        if (*max < numbers[i]) *max = numbers[i];
        sms_unlock(0);
    }
    sms_barrier(0);

    if (sms_proc_id == 0) printf("the largest of %d numbers is %d\n", count, *max);
    sms_shutdown();
    return 0;
}
