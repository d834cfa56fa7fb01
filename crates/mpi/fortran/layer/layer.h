/* What the generated procedures share, in libpmrt-fortran.so and in the library for Open MPI's programs.
 *
 * Fortran passes every argument by address, and the lengths of strings after all others. Statuses and
 * logicals have the same bits as in C, so arrays of them are never copied. */
#ifndef PMRT_FORTRAN_LAYER_H
#define PMRT_FORTRAN_LAYER_H

#include <mpi.h>
#include <stdbool.h>
#include <stdlib.h>

#define UNUSED __attribute__((unused))
/* A pointer that is freed at the end of its block. */
#define OWNED __attribute__((cleanup(free_owned)))

/* A report on a collective call names the program's line, and not the wrapper's. */
void pmrt_called_from(void *site) __attribute__((weak));
#define NOTE_CALLER(code) \
    if (!(code) && pmrt_called_from) pmrt_called_from(__builtin_return_address(0))
static inline void free_owned(void *place) { free(*(void **)place); }

#define ALIAS(name, target) extern __typeof__(target) name __attribute__((alias(#target)));
/* The names that -fno-underscoring and -fsecond-underscore give to `name_`. */
#define SPELLINGS(name) ALIAS(name, name##_) ALIAS(name##__, name##_)
#define SYNONYM(name, target) ALIAS(name, target##_) ALIAS(name##_, target##_) ALIAS(name##__, target##_)

/* The C library exports these for Fortran's. The names and the numbers are MPICH's. */
enum value_kind { WIDE_VALUE = 1, NARROW_VALUE = 3 };
#define ATTRIBUTE_CALLS(object, handle)                                                             \
    int MPII_##object##_get_attr(handle, int keyval, void *value, int *flag, enum value_kind kind); \
    int MPII_##object##_set_attr(handle, int keyval, void *value, enum value_kind kind);
ATTRIBUTE_CALLS(Comm, MPI_Comm)
ATTRIBUTE_CALLS(Type, MPI_Datatype)
ATTRIBUTE_CALLS(Win, MPI_Win)
void MPII_Keyval_set_proxy(int keyval, void *copy, void *delete);
void MPII_Grequest_set_lang_f77(MPI_Request request);

#pragma GCC visibility push(hidden)

/* Each ABI has special addresses of its own. */
void *buffer_in_c(void *buffer);
MPI_Status *status_in_c(void *status);
int *weights_in_c(int *weights);
int *errcodes_in_c(int *errcodes);
bool is_argv_null(const char *argv); /* or MPI_ARGVS_NULL */

/* What to spawn. An array of arguments ends at the first that is blank. */
#define LISTS __attribute__((cleanup(free_lists)))
bool is_root(int root, int comm);
char **commands_in_c(const char *commands, size_t length, int count);
char **arguments_in_c(const char *argv, size_t length);
char ***lists_in_c(const char *argvs, size_t length, int count);
void free_lists(char ****lists);

/* No string that MPI gives is longer. */
enum { LONGEST_TEXT = 8192 };
int room_within(int characters);
int room_with_terminator(int characters);
void text_in_fortran(char *to, size_t length, const char *text);

/* These three allocate. Out of memory they give NULL, which the C function then refuses. */
char *text_in_c(const char *text, size_t length); /* without trailing blanks */
char *word_in_c(const char *text, size_t length); /* without leading ones either */
MPI_Aint *widened(const int *numbers, int count);

/* Leaves MPI_UNDEFINED as it is, and takes it for a count of none. */
void count_from_one(int *indices, int count);

/* These make a keyval call its functions as Fortran procedures. MPI 1's take default integers. */
void Comm_keyval_in_fortran(int keyval), Type_keyval_in_fortran(int keyval), Win_keyval_in_fortran(int keyval);
void narrow_keyval_in_fortran(int keyval);

int register_datarep(__typeof__(MPI_Register_datarep) *in_c, const char *name, void *read, void *write,
                     void *extent, const MPI_Aint *state);
int register_datarep_c(__typeof__(MPI_Register_datarep_c) *in_c, const char *name, void *read, void *write,
                       void *extent, const MPI_Aint *state);

#pragma GCC visibility pop

#endif
