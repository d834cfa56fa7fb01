/* Contiguous copies of array sections, for blocking calls and for collectives. */
#include "sections.h"

#include <string.h>

#if __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>
#else
#define VALGRIND_MAKE_MEM_DEFINED(address, length) 0
#endif

/* From libpmrt.so, whose staging.rs describes it. */
enum step { STARTING, COMPLETED, FREED };
bool pmrt_stage_request(MPI_Request *request, bool persistent, void (*hook)(void *state, enum step step), void *state);

struct copy {
    struct copy *next;
    struct section section;
    enum access access;
    /* The elements. For WRITTEN_LATER they are followed by what they were at the start. */
    _Alignas(max_align_t) char bytes[];
};

/* While an operation is pending, the program may change the elements that it does not receive into. */
static void copy_changes(char *to, const char *now, const char *before, ptrdiff_t length)
{
    for (ptrdiff_t at = 0; at < length; at++)
        if (now[at] != before[at])
            to[at] = now[at];
}

/* Constant lengths spare a call for each element. */
static inline void copy_run(char *to, const char *from, ptrdiff_t length)
{
    if (length == 4)
        memcpy(to, from, 4);
    else if (length == 8)
        memcpy(to, from, 8);
    else
        memcpy(to, from, (size_t)length);
}

static void transfer(struct copy *copy, bool inward)
{
    const struct section *section = &copy->section;
    const struct dimension row = section->dimensions[0];
    const ptrdiff_t run = section->run, bytes = section->bytes;
    const bool compares = copy->access == WRITTEN_LATER;
    for (char *packed = copy->bytes; packed < copy->bytes + bytes;) {
        char *first = section->base + real_offset(section, packed - copy->bytes);
        for (ptrdiff_t at = 0; at < row.extent; at++, packed += run) {
            char *real = first + at * row.stride;
            if (inward)
                copy_run(packed, real, run);
            else if (compares)
                copy_changes(real, packed, packed + bytes, run);
            else
                copy_run(real, packed, run);
        }
    }
    if (inward && compares) {
        /* A buffer to receive into need not be initialized, and any value will do to compare with. */
        (void)VALGRIND_MAKE_MEM_DEFINED(copy->bytes, bytes);
        memcpy(copy->bytes + bytes, copy->bytes, (size_t)bytes);
    }
}

void *copied(struct sections *sections, const struct descriptor *buffer, enum access access)
{
    struct section section;
    if (!has_gaps(buffer, &section))
        return buffer_in_c(buffer->base);
    struct copy *copy = malloc(sizeof *copy + (size_t)section.bytes * (access == WRITTEN_LATER ? 2 : 1));
    if (!copy) {
        refuse(sections, MPI_ERR_NO_MEM, "there is no memory for a contiguous copy of the array section");
        return NULL;
    }
    *copy = (struct copy){sections->copies, section, access};
    sections->copies = copy;
    transfer(copy, true);
    return copy->bytes;
}

static void take_step(void *copies, enum step step)
{
    for (struct copy *copy = copies, *next; copy; copy = next) {
        next = copy->next;
        if (step == FREED)
            free(copy);
        else if (step == STARTING || copy->access != READ)
            transfer(copy, step == STARTING);
    }
}

void release_sections(struct sections *sections)
{
    if (sections->copies) {
        take_step(sections->copies, COMPLETED);
        take_step(sections->copies, FREED);
    }
    /* An operation that is pending keeps its datatype. */
    while (sections->datatype_count)
        PMPI_Type_free(&sections->datatypes[--sections->datatype_count]);
}

int tie_to_request(struct sections *sections, int code, MPI_Comm comm, MPI_Request *request, bool persistent)
{
    if (code != MPI_SUCCESS || !sections->copies) {
        take_step(sections->copies, FREED);
        return code;
    }
    if (pmrt_stage_request(request, persistent, take_step, sections->copies))
        return MPI_SUCCESS;
    *request = MPI_REQUEST_NULL;
    refuse(sections, MPI_ERR_NO_MEM, "there is no room for the request that copies the array section back");
    return RAISE(Comm, comm, sections->error);
}
