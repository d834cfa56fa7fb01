/* Fortran's strings and indices, in C's terms. */
#include "layer.h"

#include <string.h>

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

/* Its work is done by being a call that the compiler cannot see into. */
void mpi_f_sync_reg_(UNUSED void *buffer) {}
SPELLINGS(mpi_f_sync_reg)
SYNONYM(pmpi_f_sync_reg, mpi_f_sync_reg)
SYNONYM(mpi_f_sync_reg_f08, mpi_f_sync_reg)
SYNONYM(pmpi_f_sync_reg_f08, mpi_f_sync_reg)
