/* random SEED PHASES: a race-free program that each process also runs by itself, as its model.
 *
 * In a phase each span of bytes is read by all, written by one, or added to under a lock. Additions
 * commute, so the model knows each phase's end. A lock's spans add up to its count whenever it is held. */
#include "sms_check.h"

enum { SPANS = 48, LOCKS = 4, STEPS = 24 };
enum use { READ, OWNED, LOCKED };

static struct span {
    size_t start, end;
    enum use use;
    int owner;
} spans[SPANS];
static unsigned char *shared, *model, *counts;

static void plan(uint64_t *state, int is_first) {
    for (struct span *span = spans; span < spans + SPANS; span++) {
        if (!is_first && random_below(state, 4)) continue;
        span->use = random_below(state, 3);
        span->owner = random_below(state, span->use == LOCKED ? LOCKS : (unsigned)sms_nproc);
    }
}

static unsigned char balance(const unsigned char *memory, int lock) {
    unsigned char sum = 0;
    for (struct span *span = spans; span < spans + SPANS; span++)
        if (span->use == LOCKED && span->owner == lock) sum += memory[span->start] + memory[span->end - 1];
    return sum;
}

static void add(unsigned char *memory, const struct span *span, unsigned amount, size_t stride) {
    for (size_t at = span->start + 1; at < span->end - 1; at += stride) memory[at] += amount;
    memory[span->start] += amount, memory[span->end - 1] += amount;
}

static void step(uint64_t *state, int process, const unsigned char *balances) {
    const struct span *span = &spans[random_below(state, SPANS)];
    unsigned amount = random_below(state, 256), stride = 1 + random_below(state, 2) * random_below(state, 99);
    int outer = (int)random_below(state, 2 * LOCKS), lock = span->owner, is_mine = process == ME;
    if (span->use == READ) {
        if (is_mine) CHECK(!memcmp(shared + span->start, model + span->start, span->end - span->start));
    } else if (span->use == LOCKED || span->owner == process) {
        add(model, span, amount, stride);
        if (!is_mine) return;
        int is_nested = outer < (span->use == LOCKED ? lock : LOCKS);
        if (is_nested) sms_lock(outer);
        if (span->use == LOCKED) {
            sms_lock(lock);
            CHECK_EQ((unsigned char)(balances[lock] + counts[lock]), balance(shared, lock));
            counts[lock] += 2 * amount;
        }
        add(shared, span, amount, stride);
        if (span->use == LOCKED) sms_unlock(lock);
        if (is_nested) sms_unlock(outer);
    }
}

int main(int argc, char **argv) {
    CHECK_EQ(argc, 3);
    uint64_t state = strtoull(argv[1], NULL, 10);
    sms_startup(argc, argv);
    size_t bytes = 0;
    for (struct span *span = spans; span < spans + SPANS; span++) {
        span->start = bytes;
        span->end = bytes += 2 + random_below(&state, random_below(&state, 3) ? 300 : 40000);
    }
    shared = sms_alloc(bytes, random_below(&state, sms_nproc));
    model = allocate(bytes);
    for (int phase = 0; phase < atoi(argv[2]); phase++) {
        unsigned char balances[LOCKS];
        plan(&state, phase == 0);
        counts = sms_alloc(LOCKS, random_below(&state, sms_nproc));
        for (int lock = 0; lock < LOCKS; lock++) balances[lock] = balance(model, lock);
        for (int i = 0; i < STEPS * sms_nproc; i++) step(&state, i % sms_nproc, balances);
        const struct span *span = &spans[random_below(&state, SPANS)];
        int manager = random_below(&state, sms_nproc), ending = random_below(&state, 6);
        if (ending == 0) sms_change_page_manager(shared + span->start, span->end - span->start, manager);
        if (ending == 1) sms_change_lock_manager(phase % LOCKS, manager);
        if (ending > 1) sms_barrier(manager);
        sms_free(counts);
    }
    CHECK(!memcmp(shared, model, bytes));
    sms_shutdown();
    return 0;
}
