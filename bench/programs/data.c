/* Packing, one-sided access and file output, in seconds. */
#include "timing.h"

static MPI_Datatype layout;
static double *field, *packed;
static int packed_count;
/* Where in `field` the last packed element lies. */
static size_t last;

static void pack_once(long serial) {
    int position = 0;
    field[last] = (double)serial;
    MPI_Pack(field, 1, layout, packed, packed_count * (int)sizeof *packed, &position, WORLD);
    CHECK(packed[packed_count - 1] == (double)serial);
}

static double time_packing(size_t field_count) {
    MPI_Type_commit(&layout);
    field = allocate(field_count * sizeof *field);
    packed = allocate(packed_count * sizeof *packed);
    for (size_t at = 0; at < field_count; at++) field[at] = (double)at;
    double seconds = seconds_per(pack_once);
    MPI_Type_free(&layout);
    return seconds;
}

/* Every second of 2 * `amount` doubles. */
static double vector(void) {
    packed_count = (int)amount;
    last = 2 * (amount - 1);
    MPI_Type_vector(packed_count, 1, 2, MPI_DOUBLE, &layout);
    return time_packing(2 * amount);
}

/* A cube of doubles with edge `amount`, from the middle of one with twice the edge. */
static double subarray(void) {
    int edge = (int)amount;
    int whole[] = {2 * edge, 2 * edge, 2 * edge}, part[] = {edge, edge, edge};
    int corner[] = {edge / 2, edge / 2, edge / 2};
    size_t far = amount / 2 + amount - 1;
    packed_count = edge * edge * edge;
    last = (far * 2 * amount + far) * 2 * amount + far;
    MPI_Type_create_subarray(3, whole, part, corner, MPI_ORDER_C, MPI_DOUBLE, &layout);
    return time_packing(8 * (size_t)packed_count);
}

static MPI_Win window;
static int64_t newest;

static void put_once(long serial) {
    newest = serial;
    if (rank != 0) return;
    MPI_Put(&newest, 1, MPI_INT64_T, 1, 0, 1, MPI_INT64_T, window);
    MPI_Win_flush(1, window);
}

/* An 8-byte put and a flush, into a window from MPI_Win_allocate. */
static double put(void) {
    int64_t *cell;
    MPI_Win_allocate(4096, sizeof *cell, MPI_INFO_NULL, WORLD, &cell, &window);
    MPI_Win_lock_all(0, window);
    double seconds = seconds_per(put_once);
    MPI_Win_sync(window);
    if (rank == 1) CHECK_EQ(*cell, newest);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    return seconds;
}

enum { BLOCK = 4096 };
static MPI_File file;
static char *blocks;
static long written;

static void write_once(long serial) {
    mark(blocks, (written = serial) + rank);
    MPI_File_write_at_all(file, 0, blocks, (int)amount, MPI_BYTE, MPI_STATUS_IGNORE);
}

/* A collective write of `amount` bytes a rank, in blocks that alternate between the ranks. */
static double interleaved(void) {
    MPI_Datatype block, spaced;
    MPI_Type_contiguous(BLOCK, MPI_BYTE, &block);
    MPI_Type_create_resized(block, 0, (MPI_Aint)size * BLOCK, &spaced);
    MPI_Type_commit(&spaced);
    blocks = allocate(amount);
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    CHECK_EQ(MPI_File_open(WORLD, "interleaved.dat", mode, MPI_INFO_NULL, &file), MPI_SUCCESS);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    MPI_File_set_view(file, (MPI_Offset)rank * BLOCK, MPI_BYTE, spaced, "native", MPI_INFO_NULL);
    double seconds = seconds_per(write_once);
    memset(blocks, 0, amount);
    MPI_File_read_at_all(file, 0, blocks, (int)amount, MPI_BYTE, MPI_STATUS_IGNORE);
    check_mark(blocks, written + rank);
    MPI_File_close(&file);
    MPI_Type_free(&spaced);
    MPI_Type_free(&block);
    return seconds;
}

BENCH_MAIN(CASE(vector), CASE(subarray), CASE(put), CASE(interleaved))
