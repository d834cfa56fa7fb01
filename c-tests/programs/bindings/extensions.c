/* MPICH's extensions, which binaries bind and our mpi.h does not declare. */
#include "mpi_check.h"

typedef struct {
    MPI_Aint offset, length;
} Run;

int MPIX_Comm_agree(MPI_Comm, int *), MPIX_Comm_shrink(MPI_Comm, MPI_Comm *);
int MPIX_Comm_failure_ack(MPI_Comm), MPIX_Comm_failure_get_acked(MPI_Comm, MPI_Group *);
int MPIX_Comm_test_threadcomm(MPI_Comm, int *);
int MPIX_Info_set_hex(MPI_Info, const char *, const void *, int);
int MPIX_Type_iov_len(MPI_Datatype, MPI_Count, MPI_Count *, MPI_Count *);
int MPIX_Type_iov(MPI_Datatype, MPI_Count, Run *, MPI_Count, MPI_Count *);

static void nobody_has_failed(void) {
    MPI_Group failed;
    MPI_Comm living;
    int flag = ~(1 << rank), likeness;
    MPIX_Comm_agree(WORLD, &flag);
    CHECK_EQ(flag, -(1 << size));
    MPIX_Comm_failure_ack(WORLD);
    MPIX_Comm_failure_get_acked(WORLD, &failed);
    MPI_Group_size(failed, &flag);
    CHECK_EQ(flag, 0);
    MPIX_Comm_shrink(WORLD, &living);
    MPI_Comm_compare(WORLD, living, &likeness);
    CHECK_EQ(likeness, MPI_CONGRUENT);
    flag = 1;
    MPIX_Comm_test_threadcomm(living, &flag);
    CHECK_EQ(flag, 0);
    MPI_Comm_free(&living);
}

static void bytes_as_a_value(void) {
    MPI_Info info;
    char text[16];
    int room = sizeof text, found;
    MPI_Info_create(&info);
    MPIX_Info_set_hex(info, "key", "\x01\xab\x00", 3);
    MPI_Info_get_string(info, "key", &room, text, &found);
    CHECK(found && !strcmp(text, "01ab00"));
    MPI_Info_free(&info);
}

static void runs_of_a_datatype(void) {
    MPI_Datatype columns;
    MPI_Count count, bytes;
    Run runs[9];
    MPI_Type_vector(4, 2, 5, MPI_INT, &columns);
    MPI_Type_commit(&columns);
    MPIX_Type_iov_len(columns, -1, &count, &bytes);
    CHECK(count == 4 && bytes == 32);
    MPIX_Type_iov_len(columns, 23, &count, &bytes);
    CHECK(count == 2 && bytes == 16);
    MPIX_Type_iov(columns, 1, runs, 9, &count);
    CHECK(count == 3 && runs[0].offset == 20 && runs[2].offset == 60 && runs[2].length == 8);
    MPI_Type_free(&columns);
}

TEST_MAIN(CASE(nobody_has_failed), CASE(bytes_as_a_value), CASE(runs_of_a_datatype))
