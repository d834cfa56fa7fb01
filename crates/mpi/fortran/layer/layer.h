/* What the generated procedures of libpmrt-fortran.so share.
 *
 * Fortran passes every argument by address, and the lengths of strings after all others. Handles,
 * statuses and logicals have the same bits as in MPICH's C ABI, so arrays of them are never copied. */
#ifndef PMRT_FORTRAN_LAYER_H
#define PMRT_FORTRAN_LAYER_H

#include <mpi.h>
#include <stdbool.h>
#include <stdlib.h>

#define UNUSED __attribute__((unused))
/* A pointer that is freed at the end of its block. */
#define OWNED __attribute__((cleanup(free_owned)))
static inline void free_owned(void *place) { free(*(void **)place); }

#define ALIAS(name, target) extern __typeof__(target) name __attribute__((alias(#target)));
/* The names that -fno-underscoring and -fsecond-underscore give to `name_`. */
#define SPELLINGS(name) ALIAS(name, name##_) ALIAS(name##__, name##_)
#define SYNONYM(name, target) ALIAS(name, target##_) ALIAS(name##_, target##_) ALIAS(name##__, target##_)

/* The common blocks of mpif.h, also as -fno-underscoring names them. */
extern struct buffers { int bottom, in_place, status_ignore[MPI_F_STATUS_SIZE]; } mpipriv1_, mpipriv1;
extern struct lists { int statuses_ignore[MPI_F_STATUS_SIZE], errcodes_ignore; } mpipriv2_, mpipriv2;
extern int mpifcmb5_, mpifcmb5; /* MPI_UNWEIGHTED */
extern int mpifcmb9_, mpifcmb9; /* MPI_WEIGHTS_EMPTY */
extern int mpifcmba_, mpifcmba; /* MPI_BUFFER_AUTOMATIC */

/* MPICH's ABI has these for its own Fortran library, and libpmrt.so exports them. */
enum value_kind { WIDE_VALUE = 1, NARROW_VALUE = 3 };
typedef int copy_proxy(void *function, int object, int keyval, MPI_Aint state, enum value_kind kind,
                       MPI_Aint value, MPI_Aint *copy, int *flag);
typedef int delete_proxy(void *function, int object, int keyval, enum value_kind kind, MPI_Aint value,
                         MPI_Aint state);
typedef int attribute_reader(int object, int keyval, void *value, int *flag, enum value_kind kind);
typedef int attribute_writer(int object, int keyval, void *value, enum value_kind kind);
attribute_reader MPII_Comm_get_attr, MPII_Type_get_attr, MPII_Win_get_attr;
attribute_writer MPII_Comm_set_attr, MPII_Type_set_attr, MPII_Win_set_attr;
void MPII_Keyval_set_proxy(int keyval, copy_proxy *copy, delete_proxy *delete);
void MPII_Grequest_set_lang_f77(MPI_Request request);

#pragma GCC visibility push(hidden)

void *buffer_in_c(void *buffer);
MPI_Status *status_in_c(void *status);
int *weights_in_c(int *weights);

/* No string that MPI gives is longer. */
enum { LONGEST_TEXT = MPI_MAX_LIBRARY_VERSION_STRING };
int room_within(int characters);
int room_with_terminator(int characters);
void text_in_fortran(char *to, size_t length, const char *text);

/* These three allocate. Out of memory they give NULL, which the C function then refuses. */
char *text_in_c(const char *text, size_t length); /* without trailing blanks */
char *word_in_c(const char *text, size_t length); /* without leading ones either */
MPI_Aint *widened(const int *numbers, int count);

/* Leaves MPI_UNDEFINED as it is, and takes it for a count of none. */
void count_from_one(int *indices, int count);

copy_proxy copy_wide, copy_narrow;
delete_proxy delete_wide, delete_narrow;
int register_datarep(__typeof__(MPI_Register_datarep) *in_c, const char *name, void *read, void *write,
                     void *extent, const MPI_Aint *state);
int register_datarep_c(__typeof__(MPI_Register_datarep_c) *in_c, const char *name, void *read, void *write,
                       void *extent, const MPI_Aint *state);

#pragma GCC visibility pop

#endif
