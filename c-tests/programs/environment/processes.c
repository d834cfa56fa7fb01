/* A rank is an ordinary process: it forks, runs commands and takes signals. */
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "p2p/ring.h"

static char out[LONGEST], in[LONGEST];
static MPI_Request in_flight[2];

static void begin_exchange(void) {
    fill_pattern(out, LONGEST, rank);
    memset(in, 0, LONGEST);
    MPI_Irecv(in, LONGEST, MPI_BYTE, PREVIOUS, 0, WORLD, in_flight);
    MPI_Isend(out, LONGEST, MPI_BYTE, NEXT, 0, WORLD, in_flight + 1);
}

static void end_exchange(void) {
    MPI_Waitall(2, in_flight, MPI_STATUSES_IGNORE);
    CHECK_PATTERN(in, LONGEST, PREVIOUS);
}

/* The child's exit runs the handlers of the C library, and must not end the rank or the job. */
static void fork_during_a_transfer(void) {
    int status;
    begin_exchange();
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        memset(out, 0, LONGEST);
        exit(7);
    }
    end_exchange();
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 7);
}

static void shell_commands(void) {
    char line[16];
    begin_exchange();
    CHECK_EQ(WEXITSTATUS(system("exit 3")), 3);
    FILE *output = popen("echo hello", "r");
    CHECK(output && fgets(line, sizeof line, output));
    CHECK_TEXT(line, "hello\n");
    CHECK_EQ(pclose(output), 0);
    end_exchange();
}

static volatile sig_atomic_t alarms;
static void count_alarm(int signal) { alarms += signal == SIGALRM; }

/* No SA_RESTART, so that every system call of the runtime gets interrupted. */
static void signals_do_not_disturb_a_wait(void) {
    struct itimerval often = {{0, 500}, {0, 500}}, never = {{0, 0}, {0, 0}};
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_alarm}, NULL);
    setitimer(ITIMER_REAL, &often, NULL);
    for (int round = 0; round < 6; round++) {
        if (rank == round % size) sleep_ms(20);
        begin_exchange();
        end_exchange();
        MPI_Barrier(WORLD);
    }
    setitimer(ITIMER_REAL, &never, NULL);
    CHECK(alarms > 0);
}

TEST_MAIN(CASE(fork_during_a_transfer), CASE(shell_commands), CASE(signals_do_not_disturb_a_wait))
