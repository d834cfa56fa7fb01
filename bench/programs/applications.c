/* Kernels of real codes that communicate much: a 3-D FFT, a sparse solver and a sort. Each checks its
 * result, and gives the seconds for `amount` repetitions after one that warms up. */
#include <complex.h>
#include <math.h>

#include "timing.h"

static double seconds_of(void (*repetition)(void)) {
    repetition();
    MPI_Barrier(WORLD);
    double start = MPI_Wtime();
    for (size_t nth = 0; nth < amount; nth++) repetition();
    MPI_Barrier(WORLD);
    return MPI_Wtime() - start;
}

static unsigned scrambled(unsigned long number) {
    number = (number + 1) * 0x9e3779b97f4a7c15;
    return (unsigned)((number ^ number >> 29) * 0xbf58476d1ce4e5b9 >> 32);
}

/* The FFT: a cube in slabs, transformed along two axes, transposed, and transformed along the third. */
enum { EDGE = 64, PLANE = EDGE * EDGE };
static double complex *slab, *packed, *arrived, roots[EDGE];
static int planes;

/* Stockham's transform along the slower axis of EDGE rows of EDGE points. The result is transposed. */
static void transform_plane(double complex *plane) {
    static double complex spare[PLANE];
    double complex *from = plane, *to = spare, *other;
    for (int half = EDGE / 2, run = EDGE; half; half /= 2, run *= 2, other = from, from = to, to = other)
        for (int pair = 0; pair < half; pair++) {
            double re = creal(roots[pair * run / EDGE]), im = cimag(roots[pair * run / EDGE]);
            for (int at = 0; at < run; at++) {
                double complex low = from[pair * run + at], high = from[(pair + half) * run + at], gap = low - high;
                to[2 * pair * run + at] = low + high;
                to[(2 * pair + 1) * run + at] = CMPLX(creal(gap) * re - cimag(gap) * im, creal(gap) * im + cimag(gap) * re);
            }
        }
    /* EDGE is an even power of two, so the result is back in `plane`. */
    for (int row = 0; row < EDGE; row++)
        for (int column = 0; column < row; column++) {
            double complex kept = plane[row * EDGE + column];
            plane[row * EDGE + column] = plane[column * EDGE + row], plane[column * EDGE + row] = kept;
        }
}

/* Swaps the slowest axis, which is spread over the ranks, with the next. */
static void transpose(void) {
    int block = planes * planes * EDGE;
    for (int plane = 0; plane < planes; plane++)
        for (int row = 0; row < EDGE; row++)
            memcpy(packed + (row * planes + plane) * EDGE, slab + plane * PLANE + row * EDGE, sizeof roots);
    MPI_Alltoall(packed, block, MPI_C_DOUBLE_COMPLEX, arrived, block, MPI_C_DOUBLE_COMPLEX, WORLD);
    for (int plane = 0; plane < planes; plane++)
        for (int peer = 0; peer < size; peer++)
            memcpy(slab + plane * PLANE + peer * planes * EDGE, arrived + peer * block + plane * planes * EDGE,
                   planes * sizeof roots);
}

/* A plane wave has one line in its spectrum. */
static void one_fft(void) {
    for (int at = 0; at < planes * PLANE; at++)
        slab[at] = conj(roots[(3 * (rank * planes + at / PLANE) + 5 * (at / EDGE) + 7 * at) % EDGE]);
    for (int plane = 0; plane < planes; plane++) transform_plane(slab + plane * PLANE), transform_plane(slab + plane * PLANE);
    transpose();
    for (int plane = 0; plane < planes; plane++) transform_plane(slab + plane * PLANE);
    transpose();
    for (int at = 0; at < planes * PLANE; at++) {
        int is_line = rank * planes * PLANE + at == 7 * PLANE + 5 * EDGE + 3;
        CHECK(fabs(creal(slab[at]) - is_line * EDGE * PLANE) + fabs(cimag(slab[at])) < 1e-6);
    }
}

static double fft(void) {
    CHECK(EDGE % size == 0);
    planes = EDGE / size;
    size_t bytes = planes * PLANE * sizeof *slab;
    slab = allocate(bytes), packed = allocate(bytes), arrived = allocate(bytes);
    for (int nth = 0; nth < EDGE; nth++) roots[nth] = cexp(-2 * I * M_PI * nth / EDGE);
    return seconds_of(one_fft);
}

/* Conjugate gradients on a symmetric matrix in blocks of rows. Its entries lie all over a row, so each
 * product gathers the whole vector. */
enum { ORDER = 1 << 15, ENTRIES = 12, ITERATIONS = 25 };
static int rows, *columns;
static double *direction, *solution, *residual, *product;

static double dot(const double *left, const double *right) {
    double sum = 0;
    for (int row = 0; row < rows; row++) sum += left[row] * right[row];
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD);
    return sum;
}

/* `direction` holds this rank's part of a vector, in its place. */
static void multiply(void) {
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, direction, rows, MPI_DOUBLE, WORLD);
    for (int row = 0; row < rows; row++) {
        double sum = (ENTRIES + 1) * direction[rank * rows + row];
        for (int entry = 0; entry < ENTRIES; entry++) sum -= direction[columns[row * ENTRIES + entry]];
        product[row] = sum;
    }
}

static double right_side(int row) { return scrambled(rank * rows + row) % 1000 / 1000.0; }

static void one_solve(void) {
    double *own = direction + rank * rows;
    for (int row = 0; row < rows; row++) solution[row] = 0, own[row] = residual[row] = right_side(row);
    double norm = dot(residual, residual);
    for (int iteration = 0; iteration < ITERATIONS; iteration++) {
        multiply();
        double step = norm / dot(own, product), before = norm;
        for (int row = 0; row < rows; row++) solution[row] += step * own[row], residual[row] -= step * product[row];
        norm = dot(residual, residual);
        for (int row = 0; row < rows; row++) own[row] = residual[row] + norm / before * own[row];
    }
    memcpy(own, solution, rows * sizeof *own);
    multiply();
    for (int row = 0; row < rows; row++) CHECK(fabs(product[row] - right_side(row)) < 1e-4);
}

static double cg(void) {
    CHECK(ORDER % size == 0);
    rows = ORDER / size;
    columns = allocate(rows * ENTRIES * sizeof *columns), direction = allocate(ORDER * sizeof *direction);
    size_t bytes = rows * sizeof *solution;
    solution = allocate(bytes), residual = allocate(bytes), product = allocate(bytes);
    for (int at = 0; at < rows * ENTRIES; at++) columns[at] = (rank * rows + at / ENTRIES) ^ scrambled(at % ENTRIES) % ORDER;
    return seconds_of(one_solve);
}

/* The bucket sort: keys go to the rank that owns their range, which counts them into order. */
enum { ALL_KEYS = 1 << 21, RANGE = 1 << 17 };
static int own_keys, *keys, *bucketed, *received, *tally, *lists;

static void one_sort(void) {
    int *sent = lists, *sent_at = sent + size, *got = sent_at + size, *got_at = got + size, *next = got_at + size;
    int width = RANGE / size, shift = __builtin_ctz(width), total = 0;
    long balance = 0;
    memset(sent, 0, size * sizeof *sent);
    for (int at = 0; at < own_keys; at++) sent[keys[at] >> shift]++, balance += keys[at];
    for (int peer = 0, start = 0; peer < size; start += sent[peer++]) next[peer] = sent_at[peer] = start;
    for (int at = 0; at < own_keys; at++) bucketed[next[keys[at] >> shift]++] = keys[at];
    MPI_Alltoall(sent, 1, MPI_INT, got, 1, MPI_INT, WORLD);
    for (int peer = 0; peer < size; total += got[peer++]) got_at[peer] = total;
    CHECK(total <= 2 * own_keys);
    MPI_Alltoallv(bucketed, sent, sent_at, MPI_INT, received, got, got_at, MPI_INT, WORLD);
    memset(tally, 0, width * sizeof *tally);
    for (int at = 0; at < total; at++) {
        CHECK(received[at] >> shift == rank);
        tally[received[at] - rank * width]++;
    }
    for (int value = 0, at = 0; value < width; value++)
        for (int left = tally[value]; left; left--) balance -= received[at++] = rank * width + value;
    MPI_Allreduce(MPI_IN_PLACE, &balance, 1, MPI_LONG, MPI_SUM, WORLD);
    CHECK_EQ(balance, 0);
}

static double sort(void) {
    CHECK(RANGE % size == 0);
    own_keys = ALL_KEYS / size;
    size_t bytes = own_keys * sizeof *keys;
    keys = allocate(bytes), bucketed = allocate(bytes), received = allocate(2 * bytes);
    tally = allocate(RANGE / size * sizeof *tally), lists = allocate(5 * size * sizeof *lists);
    for (int at = 0; at < own_keys; at++) keys[at] = scrambled(rank * own_keys + at) % RANGE;
    return seconds_of(one_sort);
}

BENCH_MAIN(CASE(fft), CASE(cg), CASE(sort))
