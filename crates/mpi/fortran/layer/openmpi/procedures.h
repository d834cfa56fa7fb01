/* What the generated procedures need for Open MPI's ABI, where a handle is a pointer in C. */
#ifndef PMRT_FORTRAN_OPEN_MPI_H
#define PMRT_FORTRAN_OPEN_MPI_H

#include "layer.h"

#include <string.h>

/* After these, the callback gets Fortran's handle. */
int MPII_Op_set_fortran(MPI_Op op);
int MPII_Errhandler_set_fortran(MPI_Errhandler errhandler);

/* An array of handles in C, which lasts to the end of its block. */
struct handles {
    /* Out of memory it is NULL, which the C function then refuses. */
    void *all;
    int count;
    void *few[32];
};
#define HANDLES __attribute__((cleanup(free_handles))) struct handles

static inline void free_handles(struct handles *handles)
{
    if (handles->all != handles->few)
        free(handles->all);
}

#pragma GCC visibility push(hidden)

/* Without `from`, all are NULL; those that stay so are not converted back. */
#define ARRAY_CONVERSIONS(object)                                            \
    void object##_array_in_c(struct handles *to, const int *from, int count); \
    void object##_array_in_fortran(int *to, const struct handles *from);
ARRAY_CONVERSIONS(Request)
ARRAY_CONVERSIONS(Type)
ARRAY_CONVERSIONS(Info)

/* How many datatypes the `w` collectives take. */
int peers_of(int comm), sources_of(int comm), destinations_of(int comm);

#pragma GCC visibility pop

/* MPI_SIZEOF has a procedure for each type and rank. */
#define SIZEOF(type, bytes)                                                       \
    void mpi_sizeof_##type##_scalar_(UNUSED const void *x, int *size, int *ierror) \
    {                                                                             \
        *size = bytes;                                                            \
        if (ierror)                                                               \
            *ierror = MPI_SUCCESS;                                                \
    }                                                                             \
    ALIAS(pmpi_sizeof_##type##_scalar_, mpi_sizeof_##type##_scalar_)
#define SIZEOF_ARRAY(type, rank)                                        \
    ALIAS(mpi_sizeof_##type##_r##rank##_, mpi_sizeof_##type##_scalar_) \
    ALIAS(pmpi_sizeof_##type##_r##rank##_, mpi_sizeof_##type##_scalar_)

/* gfortran's record of a derived type, which a program uses to hold a value of it in a CLASS(*). */
struct vtable {
    int hash;
    size_t size;
    const void *parent, *initial;
    void (*copy)(const void *from, void *to), (*finalize)(void), (*deallocate)(void);
};
#define DERIVED_TYPE(module, name, hash, size)                                                      \
    char __##module##_MOD___def_init_##name[size] __attribute__((aligned(8)));                      \
    void __##module##_MOD___copy_##name(const void *from, void *to) { memcpy(to, from, size); }     \
    struct vtable __##module##_MOD___vtab_##name = {                                                \
        hash, size, NULL, __##module##_MOD___def_init_##name, __##module##_MOD___copy_##name, NULL, NULL};

#define OPERATORS(module, object)                                                             \
    int __##module##_MOD_ompi_##object##_op_eq(const int *a, const int *b) { return *a == *b; } \
    int __##module##_MOD_ompi_##object##_op_ne(const int *a, const int *b) { return *a != *b; }

#endif
