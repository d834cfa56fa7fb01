/* spawning SEED: rounds of children, each of which works with its parents. */
#include "../dynamic/together.h"

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm other;
    MPI_Comm_get_parent(&other);
    if (other != MPI_COMM_NULL) {
        work_together(other, 1);
        MPI_Comm_disconnect(&other);
        return MPI_Finalize();
    }
    uint64_t state = strtoull(argv[1], NULL, 10);
    for (int round = 0; round < 3; round++) {
        int count = 1 + (int)random_below(&state, 3), root = (int)random_below(&state, size_of(MPI_COMM_WORLD));
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, count, MPI_INFO_NULL, root, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
        work_together(other, 0);
        MPI_Comm_disconnect(&other);
    }
    if (rank_in(MPI_COMM_WORLD) == 0) printf("all children have answered\n");
    return MPI_Finalize();
}
