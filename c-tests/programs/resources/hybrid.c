/* MPI and OpenMP that know nothing of pmrt: hybrid MODE. Work is sleep, so any team has CPUs enough. */
#include <mpi.h>
#include <omp.h>
#include <unistd.h>

#include "check.h"

/* Returns the size of the team that shared the work, or that did not. */
static int work(int microseconds, int is_shared) {
    int team = 0;
#pragma omp parallel
    {
#pragma omp master
        team = omp_get_num_threads();
        usleep((unsigned)(microseconds / (is_shared ? omp_get_num_threads() : 1)));
    }
    return team;
}

/* Rank 0 has three times the work of rank 1, and prints both teams whenever they change. */
static void iterate(int rank, int is_shared) {
    for (int stop = 0, last[2] = {0}; !stop;) {
        int mine[3] = {0, 0, !access("stop", F_OK)}, all[3];
        mine[rank] = work((rank ? 1 : 3) * (is_shared ? 80000 : 10000), is_shared);
        MPI_Allreduce(mine, all, 3, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
        if (!rank && memcmp(all, last, sizeof last)) printf("teams %d %d\n", last[0] = all[0], last[1] = all[1]);
        stop = all[2];
    }
}

/* Each rank in turn gets all CPUs while the other waits, and only its own while the other sleeps elsewhere. */
static void borrow(int rank) {
    int all = omp_get_max_threads();
    for (int borrower = 0; borrower < 2; borrower++) {
        char file[] = {(char)('a' + borrower), 0};
        if (rank == borrower) {
            while (work(1000, 1) != all) continue;
            MPI_Ssend(NULL, 0, MPI_INT, !rank, 0, MPI_COMM_WORLD);
            CHECK_EQ(work(1000, 1), all / 2);
            fclose(fopen(file, "w"));
        } else {
            MPI_Recv(NULL, 0, MPI_INT, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            while (access(file, F_OK)) sleep_ms(1);
        }
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
    int rank, provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    setlinebuf(stdout);
    if (!strcmp(argv[1], "borrow")) borrow(rank);
    else if (!strcmp(argv[1], "hang")) MPI_Recv(NULL, 0, MPI_INT, !rank, work(1, 1), MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    else iterate(rank, !strcmp(argv[1], "shared"));
    return MPI_Finalize();
}
