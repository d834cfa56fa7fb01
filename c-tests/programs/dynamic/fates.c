/* fates PARENT CHILD: spawns two children, and each side meets the fate that is named. */
#include <dirent.h>
#include <signal.h>

#include "together.h"

enum { FLOOD = 30000 };

static volatile sig_atomic_t signals;

static void count_signal(int number) { (void)number, signals++; }

static int entries(const char *path) {
    DIR *directory = opendir(path);
    int count = 0;
    while (readdir(directory)) count++;
    closedir(directory);
    return count;
}

static int mappings(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    int count = 0;
    for (char line[1024]; fgets(line, sizeof line, maps);) count += strstr(line, "memfd:pmrt") != NULL;
    fclose(maps);
    return count;
}

static MPI_Comm spawn(char **argv) {
    MPI_Comm children;
    MPI_Comm_spawn(argv[0], argv + 1, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &children, MPI_ERRCODES_IGNORE);
    return children;
}

/* The children of the last few rounds may still be ending, so it takes the least that it sees. */
static void rounds(MPI_Comm children, char **argv) {
    int least[2][2] = {{1 << 20, 1 << 20}, {1 << 20, 1 << 20}};
    for (int round = 0; round < 40; round++, children = spawn(argv)) {
        MPI_Comm_disconnect(&children);
        int now[2] = {entries("/proc/self/fd"), mappings()}, *half = least[round / 20];
        for (int nth = 0; nth < 2; nth++) half[nth] = now[nth] < half[nth] ? now[nth] : half[nth];
    }
    MPI_Comm_disconnect(&children);
    CHECK(least[1][0] < least[0][0] + 15 && least[1][1] < least[0][1] + 20);
}

static int meet(const char *fate, MPI_Comm other, char **argv) {
    int is_last = rank_in(other) == size_of(other) - 1;
    if (!strcmp(fate, "rounds")) rounds(other, argv);
    if (!strcmp(fate, "leave")) MPI_Comm_disconnect(&other);
    if (!strcmp(fate, "abort") && is_last) MPI_Abort(MPI_COMM_WORLD, 7);
    if (!strcmp(fate, "die") && is_last) raise(SIGKILL);
    if (!strcmp(fate, "slow")) sleep_ms(900), MPI_Barrier(other);
    if (!strcmp(fate, "barrier")) MPI_Barrier(other);
    if (!strcmp(fate, "receive")) MPI_Recv(NULL, 0, MPI_INT, remote_size_of(other) - 1, 9, other, MPI_STATUS_IGNORE);
    if (!strcmp(fate, "flood")) {
        double data[16] = {0};
        for (int nth = 0; nth < FLOOD && rank_in(other) == 0; nth++) MPI_Send(data, 16, MPI_DOUBLE, 0, 0, other);
        MPI_Barrier(other);
        for (int nth = 0; nth < FLOOD && rank_in(other) == 0; nth++)
            MPI_Recv(data, 16, MPI_DOUBLE, 0, 0, other, MPI_STATUS_IGNORE);
    }
    if (!strcmp(fate, "compute")) {
        signal(SIGTERM, count_signal);
        MPI_Barrier(other);
        printf("computing\n"), fflush(stdout);
        while (!signals) continue;
        sleep_ms(300);
        printf("signals: %d\n", signals);
    }
    MPI_Finalize();
    if (strcmp(fate, "late")) return 0;
    sleep_ms(300);
    printf("last words\n");
    return 5;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm parent;
    MPI_Comm_get_parent(&parent);
    return parent == MPI_COMM_NULL ? meet(argv[1], spawn(argv), argv) : meet(argv[2], parent, argv);
}
