/* The shape of an array section, read from its descriptor. */
#include "sections.h"

#include <stdio.h>

bool has_gaps(const struct descriptor *buffer, struct section *section)
{
    /* An array that is not allocated stands for a buffer that the call does not look at. */
    if (!buffer->base || !buffer->element_size)
        return false;
    section->base = buffer->base;
    section->run = section->bytes = (ptrdiff_t)buffer->element_size;
    section->rank = 0;
    for (int at = 0; at < buffer->rank; at++) {
        ptrdiff_t extent = buffer->dimensions[at].extent, stride = buffer->dimensions[at].stride;
        /* The array is empty, or of assumed size. */
        if (extent <= 0)
            return false;
        section->bytes *= extent;
        struct dimension *last = section->rank ? &section->dimensions[section->rank - 1] : NULL;
        if (extent == 1)
            continue;
        if (!last && stride == section->run)
            section->run *= extent;
        else if (last && stride == last->extent * last->stride)
            last->extent *= extent;
        else
            section->dimensions[section->rank++] = (struct dimension){extent, stride};
    }
    return section->rank > 0;
}

ptrdiff_t real_offset(const struct section *section, ptrdiff_t offset)
{
    ptrdiff_t real = offset % section->run, index = offset / section->run;
    for (int at = 0; at < section->rank; at++) {
        real += index % section->dimensions[at].extent * section->dimensions[at].stride;
        index /= section->dimensions[at].extent;
    }
    return real;
}

void refuse(struct sections *sections, int class, const char *reason)
{
    char text[MPI_MAX_ERROR_STRING];
    snprintf(text, sizeof text, "%s: %s", sections->call, reason);
    if (PMPI_Add_error_code(class, &sections->error) || PMPI_Add_error_string(sections->error, text))
        sections->error = class;
}

void *without_gaps(struct sections *sections, const struct descriptor *buffer)
{
    struct section section;
    if (has_gaps(buffer, &section))
        refuse(sections, MPI_ERR_BUFFER, "the memory must be contiguous, but it is an array section with gaps");
    return buffer_in_c(buffer->base);
}

void pmrt_fortran_sizeof(const struct descriptor *x, int *size, int *ierror)
{
    *size = (int)x->element_size;
    if (ierror)
        *ierror = MPI_SUCCESS;
}

/* Its work is done by being a call that the compiler cannot see into. */
void MPI_F_sync_reg_f08ts(UNUSED const struct descriptor *buffer) {}
