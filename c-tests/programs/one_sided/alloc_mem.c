/* Memory from MPI_Alloc_mem: windows on it are loads and stores, and otherwise it is ordinary memory. */
#include <dirent.h>
#include <errno.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "mpi_check.h"

static void *take(MPI_Aint bytes) {
    void *memory;
    MPI_Alloc_mem(bytes, MPI_INFO_NULL, &memory);
    return memory;
}

static int lines_of(const char *path) {
    int lines = 0;
    FILE *file = fopen(path, "r");
    for (int byte; (byte = fgetc(file)) != EOF;) lines += byte == '\n';
    fclose(file);
    return lines;
}

static int descriptors(void) {
    int count = 0;
    DIR *directory = opendir("/proc/self/fd");
    while (readdir(directory)) count++;
    closedir(directory);
    return count;
}

/* Each rank adds to rank 0 and writes to the next. Returns whether rank 0's part is mapped here. */
static int use_as_window(long *cells) {
    MPI_Win window;
    MPI_Aint bytes;
    int unit, next = (rank + 1) % size;
    long *first, one = 1, mine = 100 + rank;
    cells[0] = cells[1] = 0;
    MPI_Win_create(cells, 2 * sizeof *cells, sizeof *cells, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Accumulate(&one, 1, MPI_LONG, 0, 0, 1, MPI_LONG, MPI_SUM, window);
    MPI_Put(&mine, 1, MPI_LONG, next, 1, 1, MPI_LONG, window);
    MPI_Win_fence(0, window);
    CHECK(cells[0] == (rank ? 0 : size) && cells[1] == 100 + (rank + size - 1) % size);
    MPI_Win_shared_query(window, 0, &bytes, &unit, &first);
    if (bytes) CHECK_EQ(first[0], size);
    MPI_Win_free(&window);
    return bytes > 0;
}

static void a_window_on_it_is_mapped(void) {
    long private[2], *cells = take(200000 + 64 * rank);
    int mapped = all_are_near() && !getenv("PMRT_ONE_SIDED");
    CHECK_EQ(use_as_window(cells + 9001 + rank), mapped || rank == 0);
    CHECK_EQ(use_as_window(rank == size - 1 ? private : cells), rank == 0);
    MPI_Free_mem(cells);
}

static void many_small_ones_take_few_mappings_and_descriptors(void) {
    enum { COUNT = 20000 };
    static int *blocks[COUNT];
    int mappings = lines_of("/proc/self/maps"), open = descriptors();
    for (int at = 0; at < COUNT; at++) *(blocks[at] = take(4 + at % 500)) = at;
    CHECK(lines_of("/proc/self/maps") < mappings + 20 && descriptors() <= open + 1);
    for (int at = 0; at < COUNT; at++) {
        CHECK_EQ(*blocks[at], at);
        MPI_Free_mem(blocks[at]);
    }
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Free_mem(blocks[0]), MPI_ERR_BASE);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

static void a_large_one_goes_back_to_the_system(void) {
    char *large = take(40 << 20);
    large[0] = 1;
    MPI_Free_mem(large);
    CHECK(access(large, F_OK) && errno == EFAULT);
}

static void a_child_has_its_own_copy(void) {
    enum { BYTES = 3 << 20, TAIL = BYTES - 5000 };
    char *memory = take(BYTES), word;
    int written[2], outcome;
    fill_pattern(memory, 5000, 1);
    fill_pattern(memory + TAIL, 5000, 2);
    CHECK_EQ(pipe(written), 0);
    pid_t child = fork();
    if (child == 0) {
        CHECK_EQ(read(written[0], &word, 1), 1);
        CHECK_PATTERN(memory, 5000, 1);
        CHECK_PATTERN(memory + TAIL, 5000, 2);
        memset(memory, 0, BYTES);
        _exit(0);
    }
    fill_pattern(memory, 5000, 3);
    CHECK_EQ(write(written[1], "w", 1), 1);
    CHECK(waitpid(child, &outcome, 0) == child && outcome == 0);
    CHECK_PATTERN(memory, 5000, 3);
    CHECK_PATTERN(memory + TAIL, 5000, 2);
    use_as_window((long *)memory);
    MPI_Free_mem(memory);
}

static void it_works_without_descriptors(void) {
    /* A provider of libfabric needs descriptors to connect. */
    MPI_Barrier(WORLD);
    if (rank == 1) CHECK_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){100, 100}), 0);
    while (rank == 1 && dup(0) >= 0) continue;
    use_as_window(take(16));
}

TEST_MAIN(CASE(a_window_on_it_is_mapped), CASE(many_small_ones_take_few_mappings_and_descriptors),
          CASE(a_large_one_goes_back_to_the_system), CASE(a_child_has_its_own_copy), CASE(it_works_without_descriptors))
