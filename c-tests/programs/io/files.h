/* What the file tests share. Each works on one file, which is gone once it is closed. */
#ifndef FILES_H
#define FILES_H

#include <fcntl.h>
#include <unistd.h>

#include "mpi_check.h"

#define NAME "test.dat"

static MPI_File file;
static MPI_Status status;

static inline void open_with(int mode, MPI_Info info) {
    CHECK_CLASS(MPI_File_open(WORLD, NAME, mode, info, &file), MPI_SUCCESS);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
}

static inline void open_new(void) {
    open_with(MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL);
}

static inline void close_file(void) {
    MPI_File_close(&file);
    CHECK(file == MPI_FILE_NULL);
    MPI_Barrier(WORLD);
}

/* Makes every rank's writes visible to all. */
static inline void settle(void) {
    MPI_File_sync(file);
    MPI_Barrier(WORLD);
    MPI_File_sync(file);
}

/* Views the file through `filetype`, and frees that. */
static inline void view(MPI_Offset displacement, MPI_Datatype etype, MPI_Datatype filetype, const char *datarep) {
    MPI_Type_commit(&filetype);
    MPI_File_set_view(file, displacement, etype, filetype, datarep, MPI_INFO_NULL);
    MPI_Type_free(&filetype);
}

/* Gives each rank in turn one `etype`, which takes `bytes` in the file. */
static inline void view_in_turn(MPI_Datatype etype, int bytes, const char *datarep) {
    MPI_Datatype filetype;
    MPI_Type_create_subarray(1, &size, (int[]){1}, &rank, MPI_ORDER_C, etype, &filetype);
    view(bytes, etype, filetype, datarep);
}

/* Reads the start of the file without MPI. */
static inline size_t peek(void *bytes, size_t room) {
    int descriptor = open(NAME, O_RDONLY);
    ssize_t found = read(descriptor, bytes, room);
    CHECK(found >= 0);
    close(descriptor);
    return (size_t)found;
}

static inline MPI_Offset query(int (*get)(MPI_File, MPI_Offset *)) {
    MPI_Offset value;
    get(file, &value);
    return value;
}

#endif
