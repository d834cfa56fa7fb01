/* Plain OpenMP that knows nothing of pmrt: teams MODE [NUMBER]. It is also built as a library. */
#include <omp.h>
#include <unistd.h>

#include "check.h"

static int plain_team(void) {
    int team = 0;
#pragma omp parallel
#pragma omp master
    team = omp_get_num_threads();
    CHECK(team <= omp_get_max_threads());
    return team;
}

/* Every way to start a region gives a team of `cpus`, which is from 4 to 7 of at least 12 threads. */
static void constructs(int cpus) {
    int most = omp_get_max_threads(), team = 0, sum = 0;
    CHECK_EQ(plain_team(), cpus);
#define LOOP(pragma)                                    \
    _Pragma(pragma) for (int i = 0; i < 100; i++)       \
        if (i == 50) team = omp_get_num_threads();      \
    CHECK_EQ(team, cpus), team = 0
    LOOP("omp parallel for");
    LOOP("omp parallel for schedule(dynamic)");
    LOOP("omp parallel for schedule(monotonic: dynamic)");
    LOOP("omp parallel for schedule(guided)");
    LOOP("omp parallel for schedule(monotonic: guided)");
    LOOP("omp parallel for schedule(runtime)");
    LOOP("omp parallel for schedule(monotonic: runtime)");
#pragma omp parallel sections
    {
        team = omp_get_num_threads();
    }
    CHECK_EQ(team, cpus);
#pragma omp parallel reduction(task, + : sum)
    sum++;
    CHECK_EQ(sum, cpus);

    /* More shared variables than there are registers. */
    int a = 1, b = 2, c = 3, d = 4, e = 5, f = 6, g = 7;
    sum = 0;
#pragma omp parallel reduction(+ : sum)
    sum += a + b + c + d + e + f + g;
    CHECK_EQ(sum, 28 * cpus);

    for (int asked = 1; asked < 11; asked += 3) {
#pragma omp parallel num_threads(asked)
#pragma omp master
        team = omp_get_num_threads();
        CHECK_EQ(team, asked);
#pragma omp parallel num_threads(asked) if (cpus < 0)
        team = omp_get_num_threads();
        CHECK_EQ(team, 1);
        CHECK_EQ(plain_team(), cpus);
    }

    omp_set_max_active_levels(2);
#pragma omp parallel num_threads(2)
    CHECK_EQ(plain_team(), cpus / 2);
    CHECK_EQ(omp_get_max_threads(), most);
    omp_set_num_threads(2);
    CHECK_EQ(plain_team(), 2);
}

/* Prints the team's size whenever it changes. */
static void follow(void) {
    for (int last = 0; access("stop", F_OK); sleep_ms(2)) {
        int team = plain_team();
        if (team != last) printf("team of %d\n", last = team);
    }
}

int run(int argc, char **argv) {
    setlinebuf(stdout);
    if (!strcmp(argv[1], "constructs") && argc > 2) constructs(atoi(argv[2]));
    else if (!strcmp(argv[1], "follow")) follow();
    else if (!strcmp(argv[1], "once")) printf("%d of %d\n", plain_team(), omp_get_max_threads());
    else FAIL("no mode %s", argv[1]);
    return 0;
}

int main(int argc, char **argv) {
    return run(argc, argv);
}
