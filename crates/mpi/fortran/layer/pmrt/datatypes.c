/* Datatypes that have the gaps of an array section.
 *
 * With one, an operation reads and writes the section itself, whichever call completes it, and in whichever
 * language. It has the signature of the items that it stands for. Each function gives MPI_DATATYPE_NULL if it fails. */
#include "sections.h"

/* An extension of MPICH's ABI: the contiguous runs of a datatype. */
struct run {
    MPI_Aint offset, length;
};
int PMPIX_Type_iov_len(MPI_Datatype datatype, MPI_Count most_bytes, MPI_Count *runs, MPI_Count *bytes);
int PMPIX_Type_iov(MPI_Datatype datatype, MPI_Count first, struct run *runs, MPI_Count most, MPI_Count *given);

/* A datatype that is freed at the end of its block. */
#define SCOPED __attribute__((cleanup(free_datatype)))
static void free_datatype(MPI_Datatype *datatype)
{
    if (*datatype != MPI_DATATYPE_NULL)
        PMPI_Type_free(datatype);
}

static MPI_Datatype repeated(MPI_Count count, MPI_Count stride, MPI_Datatype item)
{
    MPI_Datatype made = MPI_DATATYPE_NULL;
    if (item != MPI_DATATYPE_NULL)
        PMPI_Type_create_hvector_c(count, 1, stride, item, &made);
    return made;
}

/* Items that never cross a gap. The first `count` of them are some whole planes, then some whole rows, and so on. */
static MPI_Datatype of_whole_items(const struct section *section, MPI_Count count, MPI_Datatype item, MPI_Count extent)
{
    MPI_Datatype whole = item, pieces[MAX_RANK + 1], made = MPI_DATATYPE_NULL;
    MPI_Count lengths[MAX_RANK + 1], offsets[MAX_RANK + 1], items_in_whole = 1;
    int first = MAX_RANK + 1;
    bool complete = true;
    for (int at = -1; count > 0; at++) {
        struct dimension along = at < 0 ? (struct dimension){section->run / extent, extent} : section->dimensions[at];
        MPI_Count some = at + 1 < section->rank ? count % along.extent : count;
        if (some) {
            pieces[--first] = repeated(some, along.stride, whole);
            complete &= pieces[first] != MPI_DATATYPE_NULL;
            lengths[first] = 1;
            offsets[first] = real_offset(section, (count - some) * items_in_whole * extent);
        }
        count = (count - some) / along.extent;
        items_in_whole *= along.extent;
        MPI_Datatype larger = count ? repeated(along.extent, along.stride, whole) : MPI_DATATYPE_NULL;
        if (at >= 0)
            free_datatype(&whole);
        whole = larger;
    }
    if (first == MAX_RANK)
        return pieces[first];
    if (complete)
        PMPI_Type_create_struct_c(MAX_RANK + 1 - first, &lengths[first], &offsets[first], &pieces[first], &made);
    while (first <= MAX_RANK)
        free_datatype(&pieces[first++]);
    return made;
}

/* Any other datatype is taken apart. Its constructors give the basic types in order, and its runs their places. */
struct walk {
    const struct section *section;
    /* What is left of the runs. */
    struct run *runs;
    /* The arguments of the struct that is being made, and where its last block ends. */
    MPI_Count blocks, room, *lengths, *offsets, end;
    MPI_Datatype *types;
    bool failed;
};

static void *grown(struct walk *walk, void *array, size_t size)
{
    void *larger = realloc(array, (size_t)walk->room * size);
    walk->failed |= !larger;
    return larger ? larger : array;
}

/* Adds `count` values of a basic type, which take the next `bytes` of the runs. */
static void append(struct walk *walk, MPI_Datatype basic, MPI_Count count, MPI_Count bytes)
{
    MPI_Count offset = real_offset(walk->section, walk->runs->offset), lb, extent;
    walk->runs->offset += bytes;
    if (!(walk->runs->length -= bytes))
        walk->runs++;
    if (walk->blocks == walk->room) {
        walk->room = 2 * walk->room + 64;
        walk->lengths = grown(walk, walk->lengths, sizeof *walk->lengths);
        walk->offsets = grown(walk, walk->offsets, sizeof *walk->offsets);
        walk->types = grown(walk, walk->types, sizeof *walk->types);
    }
    if (walk->failed)
        return;
    if (!walk->blocks || walk->types[walk->blocks - 1] != basic || walk->end != offset) {
        walk->types[walk->blocks] = basic;
        walk->offsets[walk->blocks] = offset;
        walk->lengths[walk->blocks++] = 0;
    }
    walk->lengths[walk->blocks - 1] += count;
    PMPI_Type_get_extent_c(basic, &lb, &extent);
    walk->end = offset + count * extent;
}

/* What a value is made of, if a gap runs through it. */
static MPI_Datatype part_of(MPI_Datatype basic)
{
    switch (basic) {
    case MPI_2INTEGER:
        return MPI_INTEGER;
    case MPI_2REAL:
    case MPI_COMPLEX:
    case MPI_COMPLEX8:
        return MPI_REAL;
    case MPI_2DOUBLE_PRECISION:
    case MPI_DOUBLE_COMPLEX:
    case MPI_COMPLEX16:
        return MPI_DOUBLE_PRECISION;
    default:
        return MPI_BYTE;
    }
}

static void walk_basic(struct walk *walk, MPI_Datatype basic, MPI_Count bytes)
{
    MPI_Count size, lb, extent;
    PMPI_Type_size_c(basic, &size);
    PMPI_Type_get_extent_c(basic, &lb, &extent);
    while (bytes > 0 && !walk->failed) {
        MPI_Count room = walk->section->run - walk->runs->offset % walk->section->run;
        room = room < walk->runs->length ? room : walk->runs->length;
        MPI_Count count = (room < bytes ? room : bytes) / size;
        /* Padded pairs do not follow each other as their bytes do. */
        if (count > 1 && extent != size)
            count = 1;
        if (count)
            append(walk, basic, count, count * size);
        else
            walk_basic(walk, part_of(basic), size);
        bytes -= (count ? count : 1) * size;
    }
}

static bool is_basic(MPI_Datatype datatype, MPI_Count counts[4], int *combiner)
{
    PMPI_Type_get_envelope_c(datatype, &counts[0], &counts[1], &counts[2], &counts[3], combiner);
    return *combiner == MPI_COMBINER_NAMED || *combiner == MPI_COMBINER_F90_REAL ||
           *combiner == MPI_COMBINER_F90_COMPLEX || *combiner == MPI_COMBINER_F90_INTEGER;
}

/* Walks as many items as have `bytes` in all. */
static void walk_items(struct walk *walk, MPI_Datatype datatype, MPI_Count bytes)
{
    MPI_Count counts[4];
    int combiner;
    if (!bytes || walk->failed)
        return;
    if (is_basic(datatype, counts, &combiner)) {
        walk_basic(walk, datatype, bytes);
        return;
    }
    OWNED int *integers = calloc((size_t)counts[0] + 1, sizeof *integers);
    OWNED MPI_Aint *addresses = calloc((size_t)counts[1] + 1, sizeof *addresses);
    OWNED MPI_Count *large = calloc((size_t)counts[2] + 1, sizeof *large);
    OWNED MPI_Datatype *parts = calloc((size_t)counts[3] + 1, sizeof *parts);
    if (!integers || !addresses || !large || !parts ||
        PMPI_Type_get_contents_c(datatype, counts[0], counts[1], counts[2], counts[3], integers, addresses, large, parts)) {
        walk->failed = true;
        return;
    }
    if (counts[3] == 1)
        walk_items(walk, parts[0], bytes);
    else
        for (MPI_Count at = 0, size; bytes > 0 && !walk->failed; at = (at + 1) % counts[3]) {
            PMPI_Type_size_c(parts[at], &size);
            size *= counts[2] ? large[1 + at] : integers[1 + at];
            walk_items(walk, parts[at], size);
            bytes -= size;
        }
    for (MPI_Count at = 0, unused[4]; at < counts[3]; at++)
        if (!is_basic(parts[at], unused, &combiner))
            PMPI_Type_free(&parts[at]);
}

static MPI_Datatype of_any_items(const struct section *section, MPI_Count count, MPI_Datatype item, MPI_Count extent)
{
    SCOPED MPI_Datatype all = repeated(count, extent, item);
    MPI_Datatype made = MPI_DATATYPE_NULL;
    MPI_Count run_count, bytes;
    if (all == MPI_DATATYPE_NULL || PMPIX_Type_iov_len(all, -1, &run_count, &bytes))
        return made;
    OWNED struct run *runs = calloc((size_t)run_count, sizeof *runs);
    if (!runs || PMPIX_Type_iov(all, 0, runs, run_count, &run_count))
        return made;
    struct walk walk = {.section = section, .runs = runs};
    walk_items(&walk, item, bytes);
    if (!walk.failed)
        PMPI_Type_create_struct_c(walk.blocks, walk.lengths, walk.offsets, walk.types, &made);
    free(walk.lengths);
    free(walk.offsets);
    free(walk.types);
    return made;
}

/* Whether all partitions of `bytes` have one shape, at equal distances. */
static bool are_alike(const struct section *section, int partitions, MPI_Count bytes)
{
    MPI_Count block = section->run;
    for (int at = 0; at < section->rank && bytes % block == 0; block *= section->dimensions[at++].extent)
        if (partitions * bytes <= block * section->dimensions[at].extent)
            return true;
    return false;
}

struct data described(struct sections *sections, const struct descriptor *buffer, int partitions, MPI_Count count,
                      MPI_Datatype datatype)
{
    struct data given = {buffer_in_c(buffer->base), count, datatype};
    struct section section;
    /* The C function says what is wrong with these. */
    if (!has_gaps(buffer, &section) || partitions <= 0 || count <= 0 || datatype == MPI_DATATYPE_NULL)
        return given;
    MPI_Count size, lb, extent, start, span, all, last;
    if (PMPI_Type_size_c(datatype, &size) || !size)
        return given;
    PMPI_Type_get_extent_c(datatype, &lb, &extent);
    PMPI_Type_get_true_extent_c(datatype, &start, &span);
    if (__builtin_mul_overflow(count, partitions, &all) || __builtin_mul_overflow(all - 1, extent, &last) ||
        start < (last < 0 ? -last : 0) || (last > 0 ? last : 0) > section.bytes - start - span) {
        refuse(sections, MPI_ERR_BUFFER, "the count and the datatype reach beyond the array section");
        return given;
    }
    if (start + span + (last > 0 ? last : 0) <= section.run)
        return given;
    bool apart = start + span <= extent;
    if (partitions > 1 && !(apart && are_alike(&section, partitions, count * extent))) {
        refuse(sections, MPI_ERR_BUFFER, "the partitions of an array section must have one shape and equal distances");
        return given;
    }

    MPI_Datatype made = apart && section.run % extent == 0 ? of_whole_items(&section, count, datatype, extent)
                                                           : of_any_items(&section, count, datatype, extent);
    if (partitions > 1 && made != MPI_DATATYPE_NULL) {
        SCOPED MPI_Datatype partition = made;
        made = MPI_DATATYPE_NULL;
        PMPI_Type_create_resized_c(partition, 0, real_offset(&section, count * extent), &made);
    }
    if (made == MPI_DATATYPE_NULL) {
        refuse(sections, MPI_ERR_NO_MEM, "there is no memory for the datatype of the array section");
        return given;
    }
    PMPI_Type_commit(&made);
    sections->datatypes[sections->datatype_count++] = made;
    return (struct data){section.base, 1, made};
}
