/* The physics of sms_nbody.c and mpi_nbody.c: bodies of equal mass under softened gravity. */
#include <math.h>

#include "twins.h"

typedef struct {
    double x, y, z;
} vector;

static inline void place_bodies(vector *places, int bodies) {
    for (int i = 0; i < bodies; i++) places[i] = (vector){sin(1.1 * i), cos(2.3 * i), sin(0.7 * i + 1)};
}

/* Moves the bodies from `first` to `end` one step on, from `now` into `next`. */
__attribute__((noinline, aligned(64)))
static void move_bodies(const vector *now, vector *next, vector *speeds, int bodies, int first, int end) {
    const double step = 0.01, softening = 0.01, kick = step / bodies;
    for (int i = first; i < end; i++) {
        vector here = now[i], pull = {0, 0, 0}, *speed = &speeds[i];
        for (int j = 0; j < bodies; j++) {
            vector to = {now[j].x - here.x, now[j].y - here.y, now[j].z - here.z};
            double square = to.x * to.x + to.y * to.y + to.z * to.z + softening;
            double weight = 1 / (square * sqrt(square));
            pull = (vector){pull.x + weight * to.x, pull.y + weight * to.y, pull.z + weight * to.z};
        }
        *speed = (vector){speed->x + kick * pull.x, speed->y + kick * pull.y, speed->z + kick * pull.z};
        next[i] = (vector){here.x + step * speed->x, here.y + step * speed->y, here.z + step * speed->z};
    }
}

static inline void print_bodies(const vector *places, int bodies, int steps) {
    double sum = 0;
    for (int i = 0; i < bodies; i++)
        sum += places[i].x * places[i].x + places[i].y * places[i].y + places[i].z * places[i].z;
    printf("%d bodies after %d steps: mean square radius %.12f\n", bodies, steps, sum / bodies);
}
