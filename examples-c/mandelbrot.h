/* The picture that sms_mandelbrot.c and mpi_mandelbrot.c compute. */
#include <string.h>

#include "twins.h"

enum { BLOCKS = 64, DEPTH = 1000 };

/* Whether the first argument asks for blocks of rows to be handed out as processes become free. */
static inline int is_dynamic(int argc, char **argv) {
    if (argc < 2 || !strcmp(argv[1], "static")) return 0;
    if (!strcmp(argv[1], "dynamic")) return 1;
    fprintf(stderr, "usage: %s [static|dynamic [SIDE]]\n", argv[0]);
    exit(2);
}

__attribute__((noinline, aligned(64)))
static void draw_rows(int *picture, int side, int first, int end) {
    for (int row = first; row < end; row++)
        for (int column = 0; column < side; column++) {
            double re = 3.0 * column / side - 2, im = 3.0 * row / side - 1.5, x = 0, y = 0;
            int depth = 0;
            for (; depth < DEPTH && x * x + y * y <= 4; depth++) {
                double next = x * x - y * y + re;
                y = 2 * x * y + im;
                x = next;
            }
            picture[(size_t)row * side + column] = depth;
        }
}

static inline void print_picture(const int *picture, int side) {
    unsigned long long inside = 0, checksum = 0;
    for (size_t at = 0; at < (size_t)side * side; at++) {
        inside += picture[at] == DEPTH;
        checksum += (at + 1) * picture[at];
    }
    printf("%llu of %d x %d points are in the set; checksum %llu\n", inside, side, side, checksum);
}
