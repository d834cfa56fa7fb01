/* Seeded random views, buffers and hints. The file is compared with a model, holes included. */
#include "files.h"

enum { SEEDS = 60, MOST_RUNS = 400, LONGEST_FILE = 1 << 20 };

static uint64_t seed;
/* What each byte of the file should hold, if it was ever written. */
static unsigned char model[LONGEST_FILE], written[LONGEST_FILE], found[LONGEST_FILE];
/* This rank's data, in every `stride`th byte. */
static unsigned char data[2 * LONGEST_FILE];
static int stride;

static unsigned below(unsigned bound) { return random_below(&seed, bound); }

static MPI_Info random_hints(void) {
    const char *switches[] = {"automatic", "enable", "enable", "disable"};
    const char *keys[] = {"romio_cb_read", "romio_cb_write", "romio_ds_read", "romio_ds_write"};
    MPI_Info info;
    MPI_Info_create(&info);
    for (int at = 0; at < LENGTH(keys); at++) MPI_Info_set(info, keys[at], switches[below(LENGTH(switches))]);
    if (below(2)) MPI_Info_set(info, "cb_buffer_size", below(2) ? "1000" : "65536");
    if (below(2)) MPI_Info_set(info, "cb_nodes", below(2) ? "1" : "2");
    return info;
}

/* Deals runs of the file out to the ranks and to nobody. Sets the view, the data and the model, and
 * returns this rank's bytes. */
static int deal(int displacement, int *end) {
    int lengths[MOST_RUNS], starts[MOST_RUNS], runs = 0, mine = 0;
    int longest = (int[]){3, 40, 20000}[below(3)], takers = size + below(2);
    *end = displacement;
    for (int left = 1 + below(MOST_RUNS); left > 0 && *end + longest < LONGEST_FILE; left--) {
        int length = 1 + below(longest), owner = below(takers);
        if (owner == rank) lengths[runs] = length, starts[runs++] = *end - displacement;
        for (int at = *end; at < *end + length && owner < size; at++) {
            model[at] = pattern_byte(at, 2), written[at] = 1;
            if (owner == rank) data[stride * mine++] = model[at];
        }
        *end += length;
    }
    MPI_Datatype filetype;
    MPI_Type_indexed(runs, lengths, starts, MPI_BYTE, &filetype);
    view(displacement, MPI_BYTE, filetype, "native");
    return mine;
}

static void one_pattern(int collective) {
    MPI_Datatype spaced;
    MPI_Info info = random_hints();
    int end;
    open_with(MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, info);
    MPI_Info_free(&info);
    stride = 1 + below(2);
    MPI_Type_create_resized(MPI_BYTE, 0, stride, &spaced);
    MPI_Type_commit(&spaced);

    int old = below(2) ? LONGEST_FILE : below(2000);
    memset(written, 0, sizeof written);
    memset(written, 1, old);
    fill_pattern(model, old, 1);
    if (rank == 0) MPI_File_write(file, model, old, MPI_BYTE, &status);
    MPI_Barrier(WORLD);

    int mine = deal(below(100), &end);
    (collective ? MPI_File_write_all : MPI_File_write)(file, data, mine, spaced, &status);
    MPI_Barrier(WORLD);
    memset(found, 0, sizeof found);
    CHECK((int)peek(found, sizeof found) <= (old > end ? old : end));
    for (int at = 0; at < LONGEST_FILE; at++) CHECK(!written[at] || found[at] == model[at]);

    unsigned char *back = allocate(stride * mine);
    (collective ? MPI_File_read_at_all : MPI_File_read_at)(file, 0, back, mine, spaced, &status);
    for (int at = 0; at < stride * mine; at++) CHECK_EQ(back[at], at % stride ? 0 : data[at]);
    free(back);
    MPI_Type_free(&spaced);
    close_file();
}

static void collective(void) {
    for (int turn = 0; turn < SEEDS; turn++) seed = turn, one_pattern(1);
}

static void independent(void) {
    for (int turn = 0; turn < SEEDS; turn++) seed = SEEDS + turn, one_pattern(0);
}

static void a_distributed_array_lands_in_order(void) {
    int grid[3] = {0}, sizes[] = {37, 61, 83}, total = 37 * 61 * 83, bytes, position = 0;
    int kinds[] = {MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC};
    int *all = allocate(total * sizeof *all), *mine = allocate(total * sizeof *mine);
    MPI_Datatype part;
    MPI_Dims_create(size, 3, grid);
    MPI_Type_create_darray(size, rank, 3, sizes, kinds, (int[]){2, MPI_DISTRIBUTE_DFLT_DARG, 5}, grid,
                           MPI_ORDER_FORTRAN, MPI_INT, &part);
    MPI_Type_commit(&part);
    MPI_Type_size(part, &bytes);
    fill_pattern(all, total * sizeof *all, 3);
    MPI_Pack(all, 1, part, mine, bytes, &position, WORLD);
    open_new();
    view(0, MPI_INT, part, "native");
    MPI_File_write_all(file, mine, bytes / sizeof *mine, MPI_INT, &status);
    MPI_Barrier(WORLD);
    memset(all, 0, total * sizeof *all);
    CHECK_EQ(peek(all, total * sizeof *all), total * sizeof *all);
    CHECK_PATTERN(all, total * sizeof *all, 3);
    MPI_File_read_at_all(file, 0, all, bytes / sizeof *all, MPI_INT, &status);
    CHECK(!memcmp(all, mine, bytes));
    close_file();
    free(all);
    free(mine);
}

TEST_MAIN(CASE(collective), CASE(independent), CASE(a_distributed_array_lands_in_order))
