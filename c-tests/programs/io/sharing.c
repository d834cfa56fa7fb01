/* A file with several writers: ranks on any file system, plain POSIX calls, and the program's locks. */
#include "files.h"

enum { COUNT = 3000, ROUNDS = 30 };
static int data[COUNT];

static void fill(int value) {
    for (int at = 0; at < COUNT; at++) data[at] = value;
}

static void check_all(int value) {
    fill(-1);
    MPI_File_read_at(file, 0, data, COUNT, MPI_INT, &status);
    for (int at = 0; at < COUNT; at++) CHECK_EQ(data[at], value);
}

static void interleaved_writes_all_arrive(void) {
    open_new();
    view_in_turn(MPI_INT, 0, "native");
    for (int round = 1; round <= ROUNDS; round++) {
        fill(round * size + rank);
        MPI_File_write_at(file, 0, data, COUNT, MPI_INT, &status);
        settle();
        check_all(round * size + rank);
    }
    close_file();
}

static void sync_barrier_sync_shows_the_others_data(void) {
    MPI_File reader;
    open_new();
    CHECK_CLASS(MPI_File_open(WORLD, NAME, MPI_MODE_RDONLY, MPI_INFO_NULL, &reader), MPI_SUCCESS);
    for (int round = 0; round < 2 * size; round++) {
        fill(round);
        if (rank == round % size) MPI_File_write_at(file, 0, data, COUNT, MPI_INT, &status);
        settle();
        MPI_File_sync(reader);
        MPI_File_read_at(reader, 40, data, 1, MPI_INT, &status);
        CHECK_EQ(data[0], round);
        check_all(round);
        settle();
    }
    MPI_File_close(&reader);
    close_file();
}

/* The last rank counts in a gap of the others' views, without MPI. Nothing may set it back. */
static void a_writer_outside_mpi_keeps_its_bytes(void) {
    for (int collective = 0; collective < 2; collective++) {
        int last = size - 1, done = 0, count = 0, found;
        MPI_Comm part;
        MPI_Request others;
        MPI_Comm_split(WORLD, rank == last, 0, &part);
        if (rank < last) {
            MPI_File_open(part, NAME, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
            MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
            view_in_turn(MPI_INT, 0, "native");
        }
        MPI_Barrier(WORLD);
        for (int round = 0; rank < last && round < 10 * ROUNDS; round++)
            (collective ? MPI_File_write_at_all : MPI_File_write_at)(file, 0, data, COUNT, MPI_INT, &status);
        MPI_Ibarrier(WORLD, &others);
        for (int plain = open(NAME, O_RDWR); !done || close(plain);) {
            if (rank == last) {
                count++;
                CHECK_EQ(pwrite(plain, &count, sizeof count, last * sizeof count), sizeof count);
                sleep_ms(count % 64 == 0);
                CHECK_EQ(pread(plain, &found, sizeof found, last * sizeof count), sizeof found);
                CHECK_EQ(found, count);
            }
            MPI_Test(&others, &done, MPI_STATUS_IGNORE);
        }
        if (rank < last) MPI_File_close(&file);
        MPI_Comm_free(&part);
        MPI_Barrier(WORLD);
        if (rank == 0) unlink(NAME);
        MPI_Barrier(WORLD);
    }
}

/* Two ranks write the same even ints, so their lengths add up to the span and yet leave gaps. */
static void overlapping_collective_writes_leave_the_gaps(void) {
    MPI_Datatype even;
    open_new();
    fill(7);
    if (rank == 0) MPI_File_write_at(file, 0, data, COUNT, MPI_INT, &status);
    settle();
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &even);
    view(0, MPI_INT, even, "native");
    fill(1);
    MPI_File_write_all(file, data, COUNT / 2, MPI_INT, &status);
    settle();
    peek(data, sizeof data);
    for (int at = 0; at < COUNT; at++) CHECK_EQ(data[at], at % 2 ? 7 : 1);
    close_file();
}

static void the_programs_own_lock_is_no_obstacle_and_stays(void) {
    for (int way = 0; way < 8; way++) {
        open_new();
        MPI_File_set_atomicity(file, way & 1);
        struct flock held = {.l_type = way & 2 ? F_RDLCK : F_WRLCK, .l_start = way & 4 ? 100 : 0, .l_len = way & 4};
        int plain = open(NAME, O_RDWR), wanted = held.l_type;
        if (rank == 0) {
            CHECK_EQ(fcntl(plain, F_SETLKW, &held), 0);
            fill(way);
            MPI_File_write_at(file, 0, data, COUNT, MPI_INT, &status);
            check_all(way);
        }
        MPI_Barrier(WORLD);
        held.l_type = F_WRLCK;
        if (rank > 0) CHECK(fcntl(plain, F_GETLK, &held) == 0 && held.l_type == wanted);
        MPI_Barrier(WORLD);
        close(plain);
        close_file();
    }
}

static void a_short_read_moves_the_pointer_as_the_abi_does(void) {
#ifdef MPI_ABI_VERSION
    const int after = 100;
#else
    const int after = 10;
#endif
    MPI_Offset bytes;
    MPI_Request request;
    MPI_File_open(MPI_COMM_SELF, rank ? "/dev/null" : NAME, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    for (int way = 0; rank == 0 && way < 4; way++) {
        MPI_File_set_size(file, 10);
        MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
        if (way == 0) MPI_File_read(file, data, 25, MPI_INT, &status);
        if (way == 1) MPI_File_read_all(file, data, 25, MPI_INT, &status);
        if (way == 2) MPI_File_read_all_begin(file, data, 25, MPI_INT), MPI_File_read_all_end(file, data, &status);
        if (way == 3) MPI_File_iread(file, data, 25, MPI_INT, &request), MPI_Wait(&request, &status);
        CHECK_EQ(count_of(&status, MPI_BYTE), 10);
        CHECK_EQ(query(MPI_File_get_position), (way == 3 ? 100 : after) / sizeof(int));
        MPI_File_write(file, data, 1, MPI_INT, &status);
        MPI_File_get_size(file, &bytes);
        CHECK_EQ(bytes, (way == 3 ? 100 : after) + sizeof(int));
    }
    if (rank == 0) unlink(NAME);
    close_file();
}

TEST_MAIN(CASE(interleaved_writes_all_arrive), CASE(sync_barrier_sync_shows_the_others_data),
          CASE(a_writer_outside_mpi_keeps_its_bytes), CASE(overlapping_collective_writes_leave_the_gaps),
          CASE(the_programs_own_lock_is_no_obstacle_and_stays), CASE(a_short_read_moves_the_pointer_as_the_abi_does))
