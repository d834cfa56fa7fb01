/* Runs one test on a window of each flavour. Every rank exposes CELLS zeroed integers. */
#ifndef WINDOWS_H
#define WINDOWS_H

#include "mpi_check.h"

enum { CELLS = 400000 };
static MPI_Win win;
static int *cells, flavour, next, previous;
static MPI_Aint *addresses;

/* The displacement of a cell at a rank. */
static inline MPI_Aint cell(int owner, int index) {
    return flavour == MPI_WIN_FLAVOR_DYNAMIC ? addresses[owner] + index * (MPI_Aint)sizeof(int) : index;
}

static inline void open_window(void) {
    MPI_Aint bytes = CELLS * sizeof(int), address;
    if (flavour == MPI_WIN_FLAVOR_ALLOCATE) MPI_Win_allocate(bytes, sizeof(int), MPI_INFO_NULL, WORLD, &cells, &win);
    else if (flavour == MPI_WIN_FLAVOR_SHARED) MPI_Win_allocate_shared(bytes, sizeof(int), MPI_INFO_NULL, WORLD, &cells, &win);
    else cells = allocate((size_t)bytes);
    if (flavour == MPI_WIN_FLAVOR_CREATE) MPI_Win_create(cells, bytes, sizeof(int), MPI_INFO_NULL, WORLD, &win);
    if (flavour == MPI_WIN_FLAVOR_DYNAMIC) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
        MPI_Win_attach(win, cells, bytes);
    }
    memset(cells, 0, (size_t)bytes);
    MPI_Get_address(cells, &address);
    MPI_Allgather(&address, 1, MPI_AINT, addresses, 1, MPI_AINT, WORLD);
}

static inline void on_every_flavour(void (*test)(void)) {
    const int flavours[] = {MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_ALLOCATE, MPI_WIN_FLAVOR_SHARED, MPI_WIN_FLAVOR_DYNAMIC};
    next = (rank + 1) % size, previous = (rank + size - 1) % size;
    addresses = allocate((size_t)size * sizeof *addresses);
    for (int at = 0; at < LENGTH(flavours); at++) {
        flavour = flavours[at];
        if (flavour == MPI_WIN_FLAVOR_SHARED && !all_are_near()) continue;
        open_window();
        test();
        MPI_Win_free(&win);
        CHECK(win == MPI_WIN_NULL);
        if (flavour == MPI_WIN_FLAVOR_CREATE || flavour == MPI_WIN_FLAVOR_DYNAMIC) free(cells);
    }
    free(addresses);
}

/* Defines the case `name`, whose body runs once for each flavour. */
#define WINDOW_CASE(name)                                       \
    static void name##_once(void);                              \
    static void name(void) { on_every_flavour(name##_once); }   \
    static void name##_once(void)

static inline MPI_Group group_of(int member) {
    MPI_Group world, group;
    MPI_Win_get_group(win, &world);
    MPI_Group_incl(world, 1, &member, &group);
    MPI_Group_free(&world);
    return group;
}

#endif
