/* N bodies. Each process moves its share, and reads all. mpi_nbody.c is its twin.
 *
 *     mpicc -O2 sms_nbody.c -o nbody -lm && pmrun -n 4 ./nbody [BODIES [STEPS]]
 */
#include <sms.h>

#include "nbody.h"

int main(int argc, char **argv) {
    int bodies = argument(argc, argv, 1, 1000), steps = argument(argc, argv, 2, 100);
    sms_startup(argc, argv);
    vector *places[2], *speeds = calloc(bodies, sizeof *speeds);
    for (int i = 0; i < 2; i++) places[i] = sms_calloc(bodies, sizeof(vector), 0);
    int first = share(bodies, sms_proc_id, sms_nproc), end = share(bodies, sms_proc_id + 1, sms_nproc);
    double start = seconds();

    if (sms_proc_id == 0) place_bodies(places[0], bodies);
    sms_barrier(0);
    for (int step = 0; step < steps; step++) {
        move_bodies(places[step % 2], places[1 - step % 2], speeds, bodies, first, end);
        sms_barrier(0);
    }

    if (sms_proc_id == 0) {
        print_bodies(places[steps % 2], bodies, steps);
        report_time(start);
    }
    sms_shutdown();
    return 0;
}
