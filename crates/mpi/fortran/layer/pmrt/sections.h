/* Buffers that arrive as C descriptors, and may be array sections with gaps.
 *
 * MPI treats such a section as if its elements lay side by side: counts, datatypes and displacements all refer
 * to that contiguous picture. A contiguous buffer goes to C as it is. */
#ifndef PMRT_FORTRAN_SECTIONS_H
#define PMRT_FORTRAN_SECTIONS_H

#include "layer.h"

#include <stddef.h>

enum { MAX_RANK = 15 };

/* CFI_cdesc_t. ISO_Fortran_binding.h comes only with a Fortran compiler. */
struct descriptor {
    void *base;
    size_t element_size;
    int version;
    signed char rank, attribute;
    short type;
    struct { ptrdiff_t lower_bound, extent, stride; } dimensions[];
};

/* Runs of contiguous bytes, repeated along each dimension. Strides count bytes, and may be negative. */
struct section {
    char *base;
    ptrdiff_t run, bytes;
    int rank;
    struct dimension { ptrdiff_t extent, stride; } dimensions[MAX_RANK];
};

/* What one call has made of its buffers. */
struct sections {
    const char *call;
    /* The code to raise instead of making the call. */
    int error;
    struct copy *copies;
    int datatype_count;
    MPI_Datatype datatypes[2];
};

struct data {
    void *address;
    MPI_Count count;
    MPI_Datatype datatype;
};

enum access { READ, WRITTEN, WRITTEN_LATER };

#define RAISE(object, handle, code) (PMPI_##object##_call_errhandler(handle, code), code)

#pragma GCC visibility push(hidden)

/* Fills in `section` if the buffer has gaps. */
bool has_gaps(const struct descriptor *buffer, struct section *section);
/* Where a byte of the contiguous picture really is, from the base. */
ptrdiff_t real_offset(const struct section *section, ptrdiff_t offset);
void refuse(struct sections *sections, int class, const char *reason);

void *without_gaps(struct sections *sections, const struct descriptor *buffer);
/* A contiguous copy. */
void *copied(struct sections *sections, const struct descriptor *buffer, enum access access);
/* The arguments that stand for `count` items in each partition of the section itself. */
struct data described(struct sections *sections, const struct descriptor *buffer, int partitions, MPI_Count count,
                      MPI_Datatype datatype);

/* After the call: writes the copies back, and frees them and the datatypes. */
void release_sections(struct sections *sections);
/* After a collective that has returned `code`: leaves that to its request, which is replaced. */
int tie_to_request(struct sections *sections, int code, MPI_Comm comm, MPI_Request *request, bool persistent);

#pragma GCC visibility pop

#endif
