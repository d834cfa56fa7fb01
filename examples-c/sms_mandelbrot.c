/* The Mandelbrot set, in equal shares of rows or in blocks drawn from a counter. mpi_mandelbrot.c is its twin.
 *
 *     mpicc -O2 sms_mandelbrot.c -o mandelbrot && pmrun -n 4 ./mandelbrot [static|dynamic [SIDE]]
 */
#include <sms.h>

#include "mandelbrot.h"

static int draw_number(int *counter) {
    sms_lock(0);
    int number = (*counter)++;
    sms_unlock(0);
    return number;
}

int main(int argc, char **argv) {
    int dynamic = is_dynamic(argc, argv), side = argument(argc, argv, 2, 1024);
    sms_startup(argc, argv);
    int *picture = sms_calloc((size_t)side * side, sizeof *picture, 0);
    int *counter = sms_alloc(sizeof *counter, 0);
    double start = seconds();

    if (dynamic)
        for (int block; (block = draw_number(counter)) < BLOCKS;)
            draw_rows(picture, side, share(side, block, BLOCKS), share(side, block + 1, BLOCKS));
    else
        draw_rows(picture, side, share(side, sms_proc_id, sms_nproc), share(side, sms_proc_id + 1, sms_nproc));
    sms_barrier(0);

    if (sms_proc_id == 0) {
        print_picture(picture, side);
        report_time(start);
    }
    sms_shutdown();
    return 0;
}
