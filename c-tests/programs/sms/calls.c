/* System calls and MPI calls on shared pages that the caller has not touched. */
#include <errno.h>
#include <fcntl.h>
#include <mpi.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "sms_check.h"

#define WORLD MPI_COMM_WORLD
enum { BYTES = (1 << 20) + 300002 };

/* Memory that process 0 has filled. */
static char *filled(unsigned seed) {
    char *data = sms_alloc(BYTES, 0);
    if (ME == 0) fill_pattern(data, BYTES, seed);
    sms_barrier(0);
    return data;
}

/* The last process copies from one allocation to another through a file, and all check that. */
static void through_a_file(void (*copy)(FILE *, const char *, char *), unsigned seed) {
    char *from = filled(seed), *to = filled(0);
    if (ME == LAST) {
        FILE *file = tmpfile();
        CHECK(file);
        copy(file, from, to);
        fclose(file);
    }
    sms_barrier(0);
    CHECK_PATTERN(to, BYTES, seed);
    sms_free(from), sms_free(to);
}

static void by_descriptor(FILE *file, const char *from, char *to) {
    ssize_t (*volatile through_pointer)(int, void *, size_t) = read;
    int fd = fileno(file);
    CHECK_EQ(write(fd, from, BYTES / 2), BYTES / 2);
    CHECK_EQ(pwrite(fd, from + BYTES / 2, BYTES / 2, BYTES / 2), BYTES / 2);
    CHECK_EQ(read(fd, to + BYTES / 2, BYTES / 2), BYTES / 2);
    CHECK_EQ(read(fd, to, BYTES), 0);
    CHECK_EQ(pread(fd, to + 9999, BYTES / 2 - 9999, 9999), BYTES / 2 - 9999);
    CHECK(lseek(fd, 0, SEEK_SET) == 0 && through_pointer(fd, to, 9999) == 9999);
    CHECK(read(-1, to, 10) == -1 && errno == EBADF);
}

static void by_stream(FILE *file, const char *from, char *to) {
    CHECK_EQ(fwrite(from, 2, BYTES / 2, file), BYTES / 2);
    rewind(file);
    CHECK_EQ(fread(to, 7, BYTES / 7 + 1, file), BYTES / 7);
}

static void by_vector(FILE *file, const char *from, char *to) {
    char label[3] = "ab";
    struct iovec out[] = {{label, 3}, {(char *)from, 10}, {(char *)from + 10, BYTES - 10}};
    struct iovec in[] = {{label, 3}, {to, BYTES - 5000}}, rest = {to + BYTES - 5000, 5000};
    CHECK_EQ(writev(fileno(file), out, 3), BYTES + 3);
    CHECK_EQ(preadv(fileno(file), in, 2, 0), BYTES - 4997);
    int pair[2];
    CHECK_EQ(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair), 0);
    CHECK_EQ(send(pair[0], from + BYTES - 5000, 5000, 0), 5000);
    CHECK_EQ(recvmsg(pair[1], &(struct msghdr){.msg_iov = &rest, .msg_iovlen = 1}, 0), 5000);
}

static void files(void) {
    through_a_file(by_descriptor, 1);
    through_a_file(by_stream, 2);
    through_a_file(by_vector, 3);
}

/* The sender sleeps, so a receiver on its host tries to pull the message. */
static void messages(void) {
    char *from = filled(4), *to = filled(0);
    int receiver = LAST > 1 ? LAST - 1 : 0;
    MPI_Request request;
    if (ME == LAST) MPI_Isend(from, BYTES, MPI_BYTE, receiver, 0, WORLD, &request), sleep_ms(20);
    if (ME == receiver) MPI_Recv(to, BYTES, MPI_BYTE, LAST, 0, WORLD, MPI_STATUS_IGNORE);
    if (ME == LAST) MPI_Wait(&request, MPI_STATUS_IGNORE);
    sms_barrier(0);
    CHECK_PATTERN(to, BYTES, 4);
    int *sums = sms_calloc(2 * sms_nproc, sizeof *sums, 0);
    sums[ME] = ME;
    MPI_Allreduce(&sums[ME], &sums[sms_nproc + ME], 1, MPI_INT, MPI_SUM, WORLD);
    sms_barrier(0);
    for (int other = 0; other < sms_nproc; other++) CHECK_EQ(sums[sms_nproc + other], sms_nproc * LAST / 2);
}

/* The send cannot end before the receiver, which waits in SMS, has accepted it. */
static void mpi_goes_on_meanwhile(void) {
    char *data = allocate(BYTES);
    MPI_Request request;
    if (ME == 0) MPI_Irecv(data, BYTES, MPI_BYTE, LAST, 0, WORLD, &request);
    if (ME == LAST) fill_pattern(data, BYTES, 7), MPI_Ssend(data, BYTES, MPI_BYTE, 0, 0, WORLD);
    sms_barrier(0);
    if (ME == 0) MPI_Wait(&request, MPI_STATUS_IGNORE), CHECK_PATTERN(data, BYTES, 7);
}

/* The target sleeps for a while, so that MPI's progress thread takes its faults. */
static void windows(void) {
    MPI_Comm host;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm comms[] = {WORLD, host};
    for (int i = 0; i < 2; i++) {
        char *data = filled(5), *copy = allocate(BYTES);
        int size;
        MPI_Win window;
        MPI_Comm_size(comms[i], &size);
        MPI_Win_create(data, BYTES, 1, MPI_INFO_NULL, comms[i], &window);
        if (ME == (i ? LAST : 0)) {
            int target = i ? 0 : size - 1;
            MPI_Win_lock(MPI_LOCK_SHARED, target, 0, window);
            MPI_Get(copy, BYTES, MPI_BYTE, target, 0, BYTES, MPI_BYTE, window);
            MPI_Win_unlock(target, window);
            CHECK_PATTERN(copy, BYTES, 5);
        } else {
            sleep_ms(30);
        }
        sms_barrier(0);
        MPI_Win_free(&window);
    }
}

static void mpi_files(void) {
    char *from = filled(6), *to = filled(0);
    MPI_File file;
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    CHECK_EQ(MPI_File_open(WORLD, "data", mode, MPI_INFO_NULL, &file), MPI_SUCCESS);
    if (ME == LAST) CHECK_EQ(MPI_File_write_at(file, 0, from, BYTES, MPI_BYTE, MPI_STATUS_IGNORE), MPI_SUCCESS);
    MPI_File_sync(file), MPI_Barrier(WORLD), MPI_File_sync(file);
    int first = BYTES / sms_nproc * ME, count = ME == LAST ? BYTES - first : BYTES / sms_nproc;
    CHECK_EQ(MPI_File_read_at_all(file, first, to + first, count, MPI_BYTE, MPI_STATUS_IGNORE), MPI_SUCCESS);
    MPI_File_close(&file);
    sms_barrier(0);
    CHECK_PATTERN(to, BYTES, 6);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    sms_startup(argc, argv);
    RUN_CASES(SMS_CASE(files), SMS_CASE(messages), SMS_CASE(mpi_goes_on_meanwhile), SMS_CASE(windows),
              SMS_CASE(mpi_files));
    sms_shutdown();
    MPI_Finalize();
    return 0;
}
