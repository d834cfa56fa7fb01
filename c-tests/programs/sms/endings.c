/* Ways to go wrong, by name. */
#include <mpi.h>
#include <signal.h>

#include "sms_check.h"

#define IS(name) (!strcmp(argv[1], name))

static void caught(int signal) {
    _exit(write(1, "caught\n", 7) == 7 && signal == SIGSEGV ? 42 : 1);
}

static void catch_on_a_small_stack(void) {
    stack_t stack = {.ss_sp = allocate(16384), .ss_size = 16384};
    struct sigaction action = {.sa_handler = caught, .sa_flags = SA_ONSTACK};
    CHECK(!sigaltstack(&stack, NULL) && !sigaction(SIGSEGV, &action, NULL));
}

int main(int argc, char **argv) {
    if (IS("early")) sms_lock(0);
    if (IS("handler_before")) catch_on_a_small_stack();
    if (IS("lock_and_receive")) MPI_Init(&argc, &argv);
    sms_startup(argc, argv);
    if (IS("handler_after")) signal(SIGSEGV, caught);
    volatile char *data = sms_alloc(PAGE, 0);
    data[ME] = 1;
    sms_barrier(0);
    if (ME == 0) puts("shared");
    sms_barrier(0);

    if (IS("unfinished") && ME == 1) return 0;
    if (IS("twice")) sms_startup(argc, argv);
    if (IS("error") && ME == 1) sms_error("out of 100%s cheese");
    if (IS("unheld") && ME == 0) sms_lock(7);
    if (IS("unheld") && ME == 1) sms_unlock(7);
    if (IS("unheld_wait")) sms_cond_wait(1, 7);
    if (IS("relock")) sms_lock(ME), sms_lock(ME);
    if (IS("bad_lock")) sms_lock(-1);
    if (IS("bad_condition")) sms_cond_signal(SMS_CONDITIONS);
    if (IS("bad_manager")) sms_barrier(sms_nproc);
    if (IS("bad_range")) sms_change_page_manager((char *)data, PAGE + 1, 0);
    if (IS("bad_free")) sms_free((char *)data + 8);
    if (IS("too_much")) sms_calloc(SIZE_MAX, 16, 0);
    if (IS("sizes")) sms_alloc(ME == LAST ? 8 : 16, 0);
    if (IS("own_managers")) sms_barrier(ME);
    if (IS("next_managers")) sms_barrier((ME + 1) % sms_nproc);
    if (IS("one_manager")) sms_barrier(ME == LAST ? LAST : 1 % LAST);
    if (IS("calls") && ME == 0) sms_barrier(0);

    if (IS("null") || IS("handler_before") || IS("handler_after")) *(volatile char *)(uintptr_t)(argc + 14) = 1;
    if (IS("beyond")) data[PAGE] = 1;
    if (IS("freed")) sms_free((char *)data), *data = 1;

    if (IS("lock_cycle")) sms_lock(ME), sms_barrier(0), sms_lock((ME + 1) % sms_nproc);
    if (IS("no_signal") && ME == 1) sms_lock(2), sms_cond_wait(3, 2);
    if (IS("lock_and_receive")) {
        if (ME == 0) sms_lock(4);
        sms_barrier(0);
        if (ME == 0) MPI_Recv(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        sms_lock(4);
    }
    sms_shutdown();
    if (IS("late")) sms_barrier(0);
    return 0;
}
