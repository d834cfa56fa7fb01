/* Every form of reading and writing, the file pointers, and the size of a file. */
#include <dirent.h>

#include "files.h"

enum { COUNT = 100, FORMS = 10 };

static void write_in_form(int form, MPI_Offset at, const int *data) {
    MPI_Request request = MPI_REQUEST_NULL;
    switch (form) {
    case 0: MPI_File_write(file, data, COUNT, MPI_INT, &status); break;
    case 1: MPI_File_write_all(file, data, COUNT, MPI_INT, &status); break;
    case 2: MPI_File_iwrite(file, data, COUNT, MPI_INT, &request); break;
    case 3: MPI_File_iwrite_all(file, data, COUNT, MPI_INT, &request); break;
    case 4: MPI_File_write_all_begin(file, data, COUNT, MPI_INT), MPI_File_write_all_end(file, data, &status); break;
    case 5: MPI_File_write_at(file, at, data, COUNT, MPI_INT, &status); break;
    case 6: MPI_File_write_at_all_c(file, at, data, COUNT, MPI_INT, &status); break;
    case 7: MPI_File_iwrite_at(file, at, data, COUNT, MPI_INT, &request); break;
    case 8: MPI_File_iwrite_at_all(file, at, data, COUNT, MPI_INT, &request); break;
    default: MPI_File_write_at_all_begin(file, at, data, COUNT, MPI_INT), MPI_File_write_at_all_end(file, data, &status);
    }
    if (request != MPI_REQUEST_NULL) MPI_Wait(&request, &status);
}

static void read_in_form(int form, MPI_Offset at, int *data) {
    MPI_Request request = MPI_REQUEST_NULL;
    switch (form) {
    case 0: MPI_File_read(file, data, COUNT, MPI_INT, &status); break;
    case 1: MPI_File_read_all(file, data, COUNT, MPI_INT, &status); break;
    case 2: MPI_File_iread(file, data, COUNT, MPI_INT, &request); break;
    case 3: MPI_File_iread_all(file, data, COUNT, MPI_INT, &request); break;
    case 4: MPI_File_read_all_begin(file, data, COUNT, MPI_INT), MPI_File_read_all_end(file, data, &status); break;
    case 5: MPI_File_read_at(file, at, data, COUNT, MPI_INT, &status); break;
    case 6: MPI_File_read_at_all_c(file, at, data, COUNT, MPI_INT, &status); break;
    case 7: MPI_File_iread_at(file, at, data, COUNT, MPI_INT, &request); break;
    case 8: MPI_File_iread_at_all(file, at, data, COUNT, MPI_INT, &request); break;
    default: MPI_File_read_at_all_begin(file, at, data, COUNT, MPI_INT), MPI_File_read_at_all_end(file, data, &status);
    }
    if (request != MPI_REQUEST_NULL) MPI_Wait(&request, &status);
}

static void every_form(void) {
    int data[COUNT], total = 1 + FORMS * COUNT * size, *all = allocate(total * sizeof *all);
    open_new();
    view_in_turn(MPI_INT, sizeof(int), "native");
    for (int form = 0; form < FORMS; form++) {
        for (int at = 0; at < COUNT; at++) data[at] = 1 + (form * COUNT + at) * size + rank;
        write_in_form(form, form * COUNT, data);
        CHECK_EQ(count_of(&status, MPI_INT), COUNT);
        MPI_Barrier(WORLD);
    }
    CHECK_EQ(query(MPI_File_get_position), 5 * COUNT);
    settle();
    CHECK_EQ(peek(all, total * sizeof *all), query(MPI_File_get_size));
    for (int at = 0; at < total; at++) CHECK_EQ(all[at], at);
    MPI_File_seek(file, 0, MPI_SEEK_SET);
    for (int form = 0; form < FORMS; form++) {
        read_in_form(form, form * COUNT, data);
        CHECK_EQ(count_of(&status, MPI_INT), COUNT);
        for (int at = 0; at < COUNT; at++) CHECK_EQ(data[at], 1 + (form * COUNT + at) * size + rank);
    }
    close_file();
    free(all);
}

static void a_nonblocking_collective_waits_for_nobody(void) {
    int data[COUNT] = {0}, token = 0;
    MPI_Request request;
    open_new();
    view_in_turn(MPI_INT, 0, "native");
    if (rank > 0) MPI_Recv(&token, 1, MPI_INT, rank - 1, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_File_iwrite_all(file, data, COUNT, MPI_INT, &request);
    if (rank < size - 1) MPI_Send(&token, 1, MPI_INT, rank + 1, 0, WORLD);
    MPI_Wait(&request, &status);
    settle();
    CHECK_EQ(query(MPI_File_get_size), size * sizeof data);
    close_file();
}

static void sizes_and_seeks(void) {
    MPI_Offset byte;
    char data[64];
    open_new();
    MPI_File_preallocate(file, 8 * size * 10);
    MPI_File_preallocate(file, 8);
    CHECK_EQ(query(MPI_File_get_size), 8 * size * 10);
    MPI_Barrier(WORLD);
    MPI_File_set_size(file, 8 * size * 5);
    MPI_File_read_at(file, 8 * size * 5 - 3, data, sizeof data, MPI_CHAR, &status);
    CHECK_EQ(count_of(&status, MPI_CHAR), 3);
    view_in_turn(MPI_DOUBLE, 0, "native");
    MPI_File_seek(file, -1, MPI_SEEK_END);
    MPI_File_seek(file, -2, MPI_SEEK_CUR);
    CHECK_EQ(query(MPI_File_get_position), 2);
    MPI_File_get_byte_offset(file, 2, &byte);
    CHECK_EQ(byte, 8 * (2 * size + rank));
    close_file();
}

static int entries_here(void) {
    int count = 0;
    DIR *directory = opendir(".");
    while (readdir(directory)) count++;
    closedir(directory);
    return count;
}

static void the_shared_pointer_gives_each_record_one_place(void) {
    int entries = entries_here(), *seen = allocate(size * COUNT * sizeof *seen), record;
    MPI_Barrier(WORLD);
    open_new();
    MPI_File_set_view(file, 16, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    for (record = rank * COUNT; record < (rank + 1) * COUNT; record++)
        MPI_File_write_shared(file, &record, 1, MPI_INT, &status);
    settle();
    CHECK_EQ(query(MPI_File_get_position_shared), size * COUNT);
    MPI_File_seek_shared(file, -size * COUNT, MPI_SEEK_END);
    for (int turn = 0; turn < COUNT; turn++) {
        MPI_Request request;
        MPI_File_iread_shared(file, &record, 1, MPI_INT, &request);
        MPI_Wait(&request, &status);
        seen[record]++;
    }
    MPI_Allreduce(MPI_IN_PLACE, seen, size * COUNT, MPI_INT, MPI_SUM, WORLD);
    for (int at = 0; at < size * COUNT; at++) CHECK_EQ(seen[at], 1);
    close_file();
    CHECK_EQ(entries_here(), entries);
    free(seen);
}

static void ordered_access_follows_the_ranks(void) {
    char mine[64], all[4096], *next = all;
    memset(mine, 'a' + rank, sizeof mine);
    open_new();
    MPI_File_write_ordered(file, mine, rank, MPI_CHAR, &status);
    MPI_File_write_ordered_begin(file, mine, 1, MPI_CHAR);
    MPI_File_write_ordered_end(file, mine, &status);
    settle();
    CHECK_EQ(peek(all, sizeof all), size * (size + 1) / 2);
    for (int other = 0; other < size; other++)
        for (int at = 0; at < other; at++) CHECK_EQ(*next++, 'a' + other);
    MPI_File_seek_shared(file, -size, MPI_SEEK_CUR);
    MPI_File_read_ordered(file, all, 1, MPI_CHAR, &status);
    CHECK_EQ(all[0], 'a' + rank);
    close_file();
}

static void appending_starts_both_pointers_at_the_end(void) {
    open_with(MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL);
    MPI_File_set_size(file, 40);
    close_file();
    open_with(MPI_MODE_APPEND | MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL);
    CHECK_EQ(query(MPI_File_get_position), 40);
    CHECK_EQ(query(MPI_File_get_position_shared), 40);
    close_file();
    CHECK(access(NAME, F_OK) != 0);
}

static void atomic_access_sees_whole_writes(void) {
    enum { BLOCKS = 50 };
    int data[BLOCKS] = {0};
    MPI_Datatype scattered;
    open_new();
    MPI_File_set_atomicity(file, 1);
    MPI_Type_vector(BLOCKS, 1, 4096, MPI_INT, &scattered);
    view(0, MPI_INT, scattered, "native");
    for (int turn = 0; turn < 50; turn++) {
        for (int at = 0; at < BLOCKS; at++) data[at] = turn * size + rank;
        MPI_File_write_at(file, 0, data, BLOCKS, MPI_INT, &status);
        MPI_File_read_at(file, 0, data, BLOCKS, MPI_INT, &status);
        for (int at = 1; at < BLOCKS; at++) CHECK_EQ(data[at], data[0]);
    }
    close_file();
}

static void settings_read_back(void) {
    char text[MPI_MAX_DATAREP_STRING];
    int value, found;
    MPI_Info info;
    MPI_Offset displacement;
    MPI_Datatype etype, filetype;
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_buffer_size", "12345");
    open_with(MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, info);
    MPI_Info_free(&info);
    MPI_File_get_info(file, &info);
    MPI_Info_get_string(info, "cb_buffer_size", &(int){sizeof text}, text, &found);
    CHECK(found && !strcmp(text, "12345"));
    MPI_Info_free(&info);
    MPI_File_get_amode(file, &value);
    CHECK_EQ(value, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE);
    view_in_turn(MPI_INT, 12, "native");
    MPI_File_get_view(file, &displacement, &etype, &filetype, text);
    MPI_Type_size(filetype, &value);
    CHECK(displacement == 12 && etype == MPI_INT && value == sizeof(int) && !strcmp(text, "native"));
    MPI_Type_free(&filetype);
    close_file();
}

static void offsets_beyond_four_gibibytes(void) {
    const MPI_Offset far = (MPI_Offset)5 << 30;
    int back = -1;
    open_new();
    MPI_File_write_at_all(file, far + 4 * rank, &rank, 1, MPI_INT, &status);
    settle();
    MPI_File_read_at(file, far + 4 * (size - 1), &back, 1, MPI_INT, &status);
    CHECK_EQ(back, size - 1);
    close_file();
}

TEST_MAIN(CASE(every_form), CASE(a_nonblocking_collective_waits_for_nobody), CASE(sizes_and_seeks),
          CASE(the_shared_pointer_gives_each_record_one_place), CASE(ordered_access_follows_the_ranks),
          CASE(appending_starts_both_pointers_at_the_end), CASE(atomic_access_sees_whole_writes),
          CASE(settings_read_back), CASE(offsets_beyond_four_gibibytes))
