/* respawn SEED: a team of constant size sums, while timers kill members at any moment, and the
 * survivors spawn replacements. The first job's last rank is spared. */
#include <mpi.h>
#include <mpi-ext.h>
#include <signal.h>

#include "together.h"

enum { STEPS = 150, MOST_GENERATIONS = 5 };

/* What all members agree on. A newcomer has zeros. */
static struct state { int size, generation, step; } state;

static void set_fuse(uint64_t seed, int milliseconds) {
    for (int nth = 0; nth < 3; nth++) random_below(&seed, 2);
    if (random_below(&seed, 3) == 0) return;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    long nanoseconds = 1 + 1000L * random_below(&seed, 1000 * milliseconds);
    timer_t timer;
    CHECK(!timer_create(CLOCK_MONOTONIC, &event, &timer));
    CHECK(!timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, nanoseconds}}, NULL));
}

/* Whether all members have succeeded. */
static int all_agree(MPI_Comm comm, int code) {
    int flag = code == MPI_SUCCESS;
    if (!flag) MPIX_Comm_revoke(comm);
    return MPIX_Comm_agree(comm, &flag) == MPI_SUCCESS && flag;
}

/* Both sides of a spawn. If anybody has failed in it, it gives no communicator. */
static MPI_Comm merged(MPI_Comm inter, int is_new) {
    MPI_Comm team = MPI_COMM_NULL;
    int code = MPI_Intercomm_merge(inter, is_new, &team), theirs = all_agree(inter, code);
    int both = all_agree(inter, theirs ? code : MPI_ERR_OTHER) && theirs;
    MPI_Comm_free(&inter);
    return both ? team : MPI_COMM_NULL;
}

static MPI_Comm repaired(MPI_Comm team, char **argv) {
    for (;;) {
        MPI_Comm survivors, inter;
        CHECK_EQ(MPIX_Comm_shrink(team, &survivors), MPI_SUCCESS);
        MPI_Comm_free(&team);
        team = survivors;
        struct state common;
        if (!all_agree(team, MPI_Allreduce(&state, &common, 3, MPI_INT, MPI_MAX, team))) continue;
        state = common;
        int missing = state.size - size_of(team);
        if (missing == 0) return team;
        char generation[16], *arguments[] = {argv[1], generation, NULL};
        sprintf(generation, "%d", ++state.generation);
        int code = MPI_Comm_spawn(argv[0], arguments, missing, MPI_INFO_NULL, 0, team, &inter, MPI_ERRCODES_IGNORE);
        /* The children cannot agree with a parent that has no communicator with them, so they wait for a word. */
        int is_spawned = all_agree(team, code);
        if (code != MPI_SUCCESS) continue;
        if (!is_spawned) {
            MPIX_Comm_revoke(inter), MPI_Comm_free(&inter);
            continue;
        }
        MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
        for (int child = 0; child < missing && rank_in(inter) == 0; child++) MPI_Send(NULL, 0, MPI_INT, child, 0, inter);
        MPI_Comm whole = merged(inter, 0);
        if (whole != MPI_COMM_NULL) MPI_Comm_free(&team), team = whole;
    }
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm team, parent;
    MPI_Comm_get_parent(&parent);
    int generation = argc > 2 ? atoi(argv[2]) : 0, rank = rank_in(MPI_COMM_WORLD);
    int is_spared = generation == 0 && rank == size_of(MPI_COMM_WORLD) - 1;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    if (!is_spared && generation < MOST_GENERATIONS) set_fuse(atoi(argv[1]) * 1000 + generation * 50 + rank, 120);
    if (parent == MPI_COMM_NULL) {
        state.size = size_of(MPI_COMM_WORLD);
        CHECK_EQ(MPIX_Comm_shrink(MPI_COMM_WORLD, &team), MPI_SUCCESS);
    } else {
        MPI_Comm_set_errhandler(parent, MPI_ERRORS_RETURN);
        if (MPI_Recv(NULL, 0, MPI_INT, 0, 0, parent, MPI_STATUS_IGNORE) != MPI_SUCCESS) raise(SIGKILL);
        if ((team = merged(parent, 1)) == MPI_COMM_NULL) return MPI_Finalize();
    }
    for (team = repaired(team, argv); state.step < STEPS;) {
        int sum = state.step, code = MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, team);
        CHECK(code != MPI_SUCCESS || sum == state.size * state.step);
        if (all_agree(team, code)) state.step++, sleep_ms(1);
        else team = repaired(team, argv);
    }
    if (is_spared) printf("a team of %d has finished\n", size_of(team));
    return MPI_Finalize();
}
