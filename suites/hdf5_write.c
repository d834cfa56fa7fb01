/* Writes a grid to four datasets in parallel, each in another way, and prints its number of cells.
 * A cell holds its row-major index. Columns are dealt to the ranks in turn, so that every rank's
 * part of the file is scattered. */
#include <hdf5.h>
#include <mpi.h>

#include "../c-tests/programs/check.h"

enum { ROWS = 200, COLUMNS_EACH = 150 };
static int rank, size, cells[ROWS][COLUMNS_EACH];

static hid_t valid(hid_t result) {
    CHECK(result >= 0);
    return result;
}

static void write_grid(hid_t file, const char *name, hid_t layout, H5FD_mpio_xfer_t mode) {
    hsize_t whole[] = {ROWS, COLUMNS_EACH * size}, mine[] = {ROWS, COLUMNS_EACH};
    hsize_t start[] = {0, rank}, stride[] = {1, size};
    hid_t in_file = valid(H5Screate_simple(2, whole, NULL)), in_memory = valid(H5Screate_simple(2, mine, NULL));
    hid_t dataset = valid(H5Dcreate2(file, name, H5T_NATIVE_INT, in_file, H5P_DEFAULT, layout, H5P_DEFAULT));
    hid_t transfer = valid(H5Pcreate(H5P_DATASET_XFER));
    valid(H5Pset_dxpl_mpio(transfer, mode));
    valid(H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start, stride, mine, NULL));
    valid(H5Dwrite(dataset, H5T_NATIVE_INT, in_memory, in_file, transfer, cells));
    valid(H5Pclose(transfer));
    valid(H5Dclose(dataset));
    valid(H5Sclose(in_memory));
    valid(H5Sclose(in_file));
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK_EQ(argc, 2);
    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < COLUMNS_EACH; column++)
            cells[row][column] = (row * COLUMNS_EACH + column) * size + rank;

    hid_t access = valid(H5Pcreate(H5P_FILE_ACCESS)), chunks = valid(H5Pcreate(H5P_DATASET_CREATE));
    valid(H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL));
    valid(H5Pset_coll_metadata_write(access, 1));
    hid_t file = valid(H5Fcreate(argv[1], H5F_ACC_TRUNC, H5P_DEFAULT, access));
    write_grid(file, "independent", H5P_DEFAULT, H5FD_MPIO_INDEPENDENT);
    write_grid(file, "collective", H5P_DEFAULT, H5FD_MPIO_COLLECTIVE);
    valid(H5Pset_chunk(chunks, 2, (hsize_t[]){64, 48}));
    write_grid(file, "chunked", chunks, H5FD_MPIO_COLLECTIVE);
    valid(H5Pset_deflate(chunks, 1));
    write_grid(file, "compressed", chunks, H5FD_MPIO_COLLECTIVE);
    valid(H5Pclose(chunks));
    valid(H5Pclose(access));
    valid(H5Fclose(file));

    if (rank == 0) printf("%d\n", ROWS * COLUMNS_EACH * size);
    MPI_Finalize();
    return 0;
}
