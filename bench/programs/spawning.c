/* Dynamic processes. One rank spawns; a child has the same arguments, and plays the other part. */
#include <dirent.h>
#include <unistd.h>

#include "timing.h"

static char **arguments;
static MPI_Comm parent;

static MPI_Comm spawn(int count) {
    MPI_Comm children;
    MPI_Comm_spawn(arguments[0], arguments + 1, count, MPI_INFO_NULL, 0, MPI_COMM_SELF, &children,
                   MPI_ERRCODES_IGNORE);
    return children;
}

/* Spawns 4, has a message from each, and disconnects. Gives the seconds that this takes. */
static double one_round(void) {
    double start = MPI_Wtime();
    MPI_Comm children = spawn(4);
    for (int child = 0, said; child < 4; child++) {
        MPI_Recv(&said, 1, MPI_INT, child, 0, children, MPI_STATUS_IGNORE);
        CHECK_EQ(said, child);
    }
    MPI_Comm_disconnect(&children);
    return MPI_Wtime() - start;
}

static double resident_bytes(void) {
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fscanf(file, "%*d %ld", &pages) == 1);
    fclose(file);
    return (double)pages * (double)sysconf(_SC_PAGESIZE);
}

static double descriptors(void) {
    DIR *directory = opendir("/proc/self/fd");
    int count = 0;
    while (readdir(directory)) count++;
    closedir(directory);
    return count;
}

static int ascending(const void *one, const void *other) {
    return (*(const double *)one > *(const double *)other) - (*(const double *)one < *(const double *)other);
}

/* The median, over so many rounds, of their time or of what `held` gives after each. */
static double median_of(size_t rounds, double (*held)(void)) {
    double figures[rounds];
    for (size_t round = 0; round < rounds; round++) {
        figures[round] = one_round();
        if (held) figures[round] = held();
    }
    qsort(figures, rounds, sizeof *figures, ascending);
    return figures[rounds / 2];
}

/* The last tenth of the rounds over the first. */
static double growth(double (*held)(void)) {
    double first = median_of(amount / 10, held);
    median_of(amount - amount / 10 * 2, NULL);
    return median_of(amount / 10, held) / first;
}

static double rounds(void) { return median_of(amount, NULL); }
static double time_growth(void) { return growth(NULL); }
static double memory_growth(void) { return growth(resident_bytes); }
static double descriptor_growth(void) { return growth(descriptors); }

static double ping_pong(MPI_Comm comm, int other, int starts) {
    enum { TRIPS = 20000 };
    double best = 1;
    for (int batch = 0; batch < 10; batch++) {
        double start = MPI_Wtime();
        for (long trip = 0, word = 0; trip < TRIPS; trip++) {
            if (starts) MPI_Send(&trip, 1, MPI_LONG, other, 0, comm);
            MPI_Recv(&word, 1, MPI_LONG, other, 0, comm, MPI_STATUS_IGNORE);
            CHECK_EQ(word, trip);
            if (!starts) MPI_Send(&trip, 1, MPI_LONG, other, 0, comm);
        }
        double half = (MPI_Wtime() - start) / TRIPS / 2;
        best = half < best ? half : best;
    }
    return best;
}

static double within(void) { return ping_pong(WORLD, 1 - rank, rank == 0); }

static double between(void) {
    MPI_Comm child = spawn(1);
    double seconds = ping_pong(child, 0, 1);
    MPI_Comm_disconnect(&child);
    return seconds;
}

static int be_a_child(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&parent);
    rank = rank_in(WORLD);
    if (!strcmp(argv[1], "between")) ping_pong(parent, 0, 0);
    else MPI_Send(&rank, 1, MPI_INT, 0, 0, parent);
    MPI_Comm_disconnect(&parent);
    return MPI_Finalize();
}

int main(int argc, char **argv) {
    static const struct measurement all[] = {
        {"rounds", rounds}, {"time", time_growth}, {"memory", memory_growth}, {"descriptors", descriptor_growth},
        {"within", within}, {"between", between},
    };
    CHECK(argc == 3);
    arguments = (char *[]){argv[0], argv[1], "child", NULL};
    return strcmp(argv[2], "child") ? measure(argc, argv, all, LENGTH(all)) : be_a_child(argc, argv);
}
