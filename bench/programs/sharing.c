/* Jobs for a shared machine: one busy rank, and loops of barriers to be switched. */
#include "timing.h"

enum { BATCH = 64, STRETCH = 256, MOST_BATCHES = 1 << 22 };

/* Rank 0 takes `amount` million dependent steps while the others wait for it. */
static double serial(void) {
    volatile uint64_t state = 1;
    for (size_t step = 0; rank == 0 && step < amount * 1000000; step++) state = state * 3 + 1;
    MPI_Barrier(WORLD);
    return (double)state;
}

static double barriers(void) {
    for (size_t step = 0; step < amount; step++) MPI_Barrier(WORLD);
    return (double)amount;
}

static double epoch_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static int ascending(const void *a, const void *b) {
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

/* The share of a window in which a loop of barriers ran at full speed. The window opens at `amount`
 * milliseconds of the epoch and lasts WINDOW_MS, so that several jobs can be given the same one.
 * Counting barriers would not do: their speed drifts with where the host puts our cores. A batch
 * that takes over four times the usual of its stretch was interrupted, and counts as a usual one. */
static double productive(void) {
    double opens = (double)amount / 1e3, window = atof(getenv("WINDOW_MS")) / 1e3, sum = 0;
    float *spans = allocate(MOST_BATCHES * sizeof *spans);
    size_t count = 0;
    for (double last = epoch_seconds(), now = last; now < opens + window; last = now) {
        for (int step = 0; step < BATCH; step++) MPI_Barrier(WORLD);
        now = epoch_seconds();
        MPI_Bcast(&now, 1, MPI_DOUBLE, 0, WORLD);
        CHECK(count < MOST_BATCHES);
        if (rank == 0 && last >= opens && now < opens + window) spans[count++] = (float)(now - last);
    }
    /* Leaves the CPUs to the other job until its window has closed too. */
    sleep_ms(20);
    for (size_t first = 0; first < count; first += STRETCH) {
        size_t length = count - first < STRETCH ? count - first : STRETCH;
        qsort(spans + first, length, sizeof *spans, ascending);
        float usual = spans[first + length / 2];
        for (size_t at = first; at < first + length; at++) sum += spans[at] > 4 * usual ? usual : spans[at];
    }
    free(spans);
    return sum / window;
}

BENCH_MAIN(CASE(serial), CASE(barriers), CASE(productive))
