/* Conway's Life on a torus that is cut into one tile a rank: a Cartesian topology, a derived
 * datatype for columns, and a halo exchange. A glider crosses the tiles and stays five cells.
 *
 *     mpicc -O2 life.c -o life && pmrun -n 4 ./life
 */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { EDGE = 16, GENERATIONS = 200 };

/* The tile's own cells are [1, EDGE] in both directions; the rim holds the neighbours'. */
static char cells[EDGE + 2][EDGE + 2];

static void shift(MPI_Comm torus, int axis, int step, char *edge, char *rim, MPI_Datatype line) {
    int from, to;
    MPI_Cart_shift(torus, axis, step, &from, &to);
    MPI_Sendrecv(edge, 1, line, to, 0, rim, 1, line, from, 0, torus, MPI_STATUS_IGNORE);
}

/* Columns go first and rows include the rim, so that the corners arrive too. */
static void exchange_rims(MPI_Comm torus, MPI_Datatype row, MPI_Datatype column) {
    shift(torus, 1, +1, &cells[1][EDGE], &cells[1][0], column);
    shift(torus, 1, -1, &cells[1][1], &cells[1][EDGE + 1], column);
    shift(torus, 0, +1, cells[EDGE], cells[0], row);
    shift(torus, 0, -1, cells[1], cells[EDGE + 1], row);
}

/* Returns how many of this tile's cells then live. */
static int next_generation(void) {
    char next[EDGE + 2][EDGE + 2] = {{0}};
    int alive = 0;
    for (int y = 1; y <= EDGE; y++)
        for (int x = 1; x <= EDGE; x++) {
            int block = 0;
            for (int near = 0; near < 9; near++) block += cells[y + near / 3 - 1][x + near % 3 - 1];
            alive += next[y][x] = block == 3 || (block == 4 && cells[y][x]);
        }
    memcpy(cells, next, sizeof cells);
    return alive;
}

int main(int argc, char **argv) {
    int rank, size, tiles[] = {0, 0}, periodic[] = {1, 1}, alive = 0;
    MPI_Comm torus;
    MPI_Datatype row, column;

    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Dims_create(size, 2, tiles);
    MPI_Cart_create(MPI_COMM_WORLD, 2, tiles, periodic, 1, &torus);
    MPI_Comm_rank(torus, &rank);
    MPI_Type_contiguous(EDGE + 2, MPI_CHAR, &row);
    MPI_Type_vector(EDGE, 1, EDGE + 2, MPI_CHAR, &column);
    MPI_Type_commit(&row);
    MPI_Type_commit(&column);

    if (rank == 0) cells[1][2] = cells[2][3] = cells[3][1] = cells[3][2] = cells[3][3] = 1;
    for (int generation = 0; generation < GENERATIONS; generation++) {
        exchange_rims(torus, row, column);
        alive = next_generation();
    }
    MPI_Allreduce(MPI_IN_PLACE, &alive, 1, MPI_INT, MPI_SUM, torus);
    if (rank == 0) printf("%d cells live after %d generations\n", alive, GENERATIONS);

    MPI_Type_free(&row);
    MPI_Type_free(&column);
    MPI_Comm_free(&torus);
    MPI_Finalize();
    return 0;
}
