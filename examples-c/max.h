/* The numbers that sms_max.c and mpi_max.c search. */
#include "twins.h"

static inline void make_numbers(int *numbers, int count) {
    unsigned state = 1;
    for (int i = 0; i < count; i++) {
        state = state * 1103515245u + 12345u;
        numbers[i] = (int)(state >> 8) % 1000000;
    }
}
