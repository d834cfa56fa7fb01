/* Fortran's special addresses, strings and indices, in C's terms. */
#include "layer.h"

#include <string.h>

/* The linker prefers initialized data of a library to a common block of the same name. So libraries that are
 * opened apart from each other, as Python's extensions are, all get these and no copy of their own. */
#define COMMON __attribute__((section(".data"), aligned(64)))
COMMON struct buffers mpipriv1_, mpipriv1;
COMMON struct lists mpipriv2_, mpipriv2;
COMMON int mpifcmb5_, mpifcmb5, mpifcmb9_, mpifcmb9, mpifcmba_, mpifcmba;

#define IS(address, block, member) ((address) == &block##_ member || (address) == &block member)

__attribute__((constructor)) static void tell_c(void)
{
    MPI_F_STATUS_IGNORE = mpipriv1_.status_ignore;
    MPI_F_STATUSES_IGNORE = mpipriv2_.statuses_ignore;
}

void *buffer_in_c(void *buffer)
{
    if (IS(buffer, mpipriv1, .in_place))
        return MPI_IN_PLACE;
    if (IS(buffer, mpipriv1, .bottom))
        return MPI_BOTTOM;
    return IS(buffer, mpifcmba, ) ? MPI_BUFFER_AUTOMATIC : buffer;
}

/* Programs mix up the two constants, and C does not tell them apart either. */
MPI_Status *status_in_c(void *status)
{
    bool ignored = IS(status, mpipriv1, .status_ignore) || IS(status, mpipriv2, .statuses_ignore) ||
                   status == MPI_F08_STATUS_IGNORE || status == MPI_F08_STATUSES_IGNORE;
    return ignored ? MPI_STATUS_IGNORE : status;
}

int *weights_in_c(int *weights)
{
    if (IS(weights, mpifcmb5, ))
        return MPI_UNWEIGHTED;
    return IS(weights, mpifcmb9, ) ? MPI_WEIGHTS_EMPTY : weights;
}

int room_within(int characters)
{
    return characters < LONGEST_TEXT ? characters : LONGEST_TEXT;
}

/* 0 asks for the length alone, and less is an error for C to raise. */
int room_with_terminator(int characters)
{
    return room_within(characters) + (characters > 0);
}

void text_in_fortran(char *to, size_t length, const char *text)
{
    size_t used = strnlen(text, length);
    memcpy(to, text, used);
    memset(to + used, ' ', length - used);
}

char *text_in_c(const char *text, size_t length)
{
    while (length > 0 && text[length - 1] == ' ')
        length--;
    return strndup(length ? text : "", length);
}

char *word_in_c(const char *text, size_t length)
{
    for (; length > 0 && *text == ' '; length--)
        text++;
    return text_in_c(text, length);
}

MPI_Aint *widened(const int *numbers, int count)
{
    MPI_Aint *wide = calloc(count > 0 ? count : 1, sizeof *wide);
    for (int at = 0; wide && at < count; at++)
        wide[at] = numbers[at];
    return wide;
}

void count_from_one(int *indices, int count)
{
    for (int at = 0; at < count; at++)
        indices[at] += indices[at] != MPI_UNDEFINED;
}

/* How every compiler's ISO_Fortran_binding.h starts a descriptor. */
struct descriptor {
    void *base;
    size_t element_size;
};

void pmrt_fortran_sizeof(const struct descriptor *x, int *size, int *ierror)
{
    *size = (int)x->element_size;
    if (ierror)
        *ierror = MPI_SUCCESS;
}

/* Its work is done by being a call that the compiler cannot see into. */
void mpi_f_sync_reg_(UNUSED void *buffer) {}
SPELLINGS(mpi_f_sync_reg)
SYNONYM(pmpi_f_sync_reg, mpi_f_sync_reg)
