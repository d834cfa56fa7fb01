/* The grid that sms_sor.c and mpi_sor.c relax: Laplace's equation, with the rim held fixed. */
#include "twins.h"

static inline void start_rows(double *grid, int side, int first, int end) {
    for (int row = first; row < end; row++)
        for (int column = 0; column < side; column++)
            grid[(size_t)row * side + column] = (row * 31 + column * 17) % 101 / 100.0;
}

/* Relaxes the points of one colour in the rows from `first` to `end`. They read only the other colour. */
__attribute__((noinline, aligned(64)))
static void relax_rows(double *grid, int side, int first, int end, int colour) {
    const double omega = 1.5;
    for (int row = first > 1 ? first : 1; row < end && row < side - 1; row++) {
        double *line = grid + (size_t)row * side;
        for (int column = 1 + (row + colour) % 2; column < side - 1; column += 2) {
            double mean = (line[column - 1] + line[column + 1] + line[column - side] + line[column + side]) / 4;
            line[column] += omega * (mean - line[column]);
        }
    }
}

static inline void print_grid(const double *grid, int side, int sweeps) {
    double sum = 0;
    for (size_t at = 0; at < (size_t)side * side; at++) sum += grid[at] * grid[at];
    printf("%d x %d points after %d sweeps: mean square %.12f\n", side, side, sweeps, sum / side / side);
}
