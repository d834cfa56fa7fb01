/* A program in the style of 2001: `void main`, int sizes, and input read straight into shared memory. */
#include <sms.h>
#include <stdio.h>

void main(int argc, char *argv[]) {
    int *values, *total, count = 6, i;
    FILE *input = fopen(argv[1], "r");
    sms_startup(argc, argv);
    values = (int *)sms_calloc(count, sizeof(int), 0);
    total = (int *)sms_alloc(sizeof(int), 0);
    if (sms_proc_id == sms_nproc - 1)
        for (i = 0; i < count; i++) fscanf(input, "%d", &values[i]);
    sms_barrier(0);
    for (i = sms_proc_id; i < count; i += sms_nproc) {
        sms_lock(0);
        *total += values[i];
        sms_unlock(0);
    }
    sms_barrier(0);
    if (sms_proc_id == 0) printf("total %d\n", *total);
    sms_shutdown();
}
