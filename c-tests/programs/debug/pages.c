/* Two processes that write shared pages in turn, until there is a file "stop". Then one has a real fault. */
#include <sms.h>
#include <stdio.h>
#include <unistd.h>

enum { PAGES = 16, STRIDE = 16384 };

static int sum_of(const int *shared) {
    int sum = 0;
    for (int page = 0; page < PAGES; page++) sum += shared[page * STRIDE];
    return sum;
}

int main(int count, char **words) {
    sms_startup(count, words);
    int *shared = sms_calloc(PAGES * STRIDE, sizeof(int), 0);
    for (int round = 1, stop = 0; !stop; round++) {
        for (int page = 0; page < PAGES && round % 2 == sms_proc_id; page++) shared[page * STRIDE] = round;
        if (sms_proc_id == 0) shared[1] = access("stop", F_OK) == 0;
        sms_barrier(0);
        int first = shared[0]; /* READ */
        int sum = sum_of(shared);
        stop = shared[1]; /* SUMMED */
        if (sum != first * PAGES) sms_error("the pages differ");
        if (sms_proc_id == 0 && round == 1) printf("lapping\n");
        sms_barrier(0);
    }
    sms_stats stats;
    sms_get_stats(&stats);
    int *volatile wild = NULL;
    if (sms_proc_id == 1) *wild = (int)stats.faults; /* WILD */
    sms_shutdown();
    return 0;
}
