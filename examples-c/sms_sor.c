/* Red-black successive over-relaxation, each process on a band of rows. mpi_sor.c is its twin.
 *
 *     mpicc -O2 sms_sor.c -o sor && pmrun -n 4 ./sor [SIDE [SWEEPS]]
 */
#include <sms.h>

#include "sor.h"

int main(int argc, char **argv) {
    int side = argument(argc, argv, 1, 1024), sweeps = argument(argc, argv, 2, 200);
    sms_startup(argc, argv);
    double *grid = sms_calloc((size_t)side * side, sizeof *grid, 0);
    int first = share(side, sms_proc_id, sms_nproc), end = share(side, sms_proc_id + 1, sms_nproc);
    double start = seconds();

    start_rows(grid, side, first, end);
    sms_barrier(0);
    for (int half = 0; half < 2 * sweeps; half++) {
        relax_rows(grid, side, first, end, half % 2);
        sms_barrier(0);
    }

    if (sms_proc_id == 0) {
        print_grid(grid, side, sweeps);
        report_time(start);
    }
    sms_shutdown();
    return 0;
}
