/* Every send mode, around a ring; with one rank these are sends to self. */
#include "ring.h"

static char out[LONGEST], in[LONGEST];

typedef int blocking_send(const void *, int, MPI_Datatype, int, int, MPI_Comm);
typedef int request_send(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

static void attach(int bytes) { MPI_Buffer_attach(allocate(bytes), bytes); }

static void detach(int expected_bytes) {
    void *buffer;
    int bytes;
    MPI_Buffer_detach(&buffer, &bytes);
    CHECK_EQ(bytes, expected_bytes);
    free(buffer);
}

/* Posts the receive before anybody sends, as ready mode requires. */
static MPI_Request expect(int bytes) {
    MPI_Request request;
    memset(in, 0, bytes);
    MPI_Irecv(in, LONGEST, MPI_BYTE, PREVIOUS, 7, WORLD, &request);
    MPI_Barrier(WORLD);
    return request;
}

static void arrives(MPI_Request request, int bytes, int seed) {
    MPI_Status status;
    MPI_Wait(&request, &status);
    CHECK(request == MPI_REQUEST_NULL);
    check_envelope(&status, PREVIOUS, 7, bytes);
    CHECK_PATTERN(in, bytes, PREVIOUS + seed);
}

enum { ROOM = 2 * (LONGEST + MPI_BSEND_OVERHEAD) };

static void blocking(void) {
    blocking_send *modes[] = {MPI_Send, MPI_Ssend, MPI_Rsend, MPI_Bsend};
    attach(ROOM);
    for (int mode = 0; mode < LENGTH(modes); mode++) FOR_EACH_LENGTH(bytes) {
        MPI_Request receive = expect(bytes);
        fill_pattern(out, bytes, rank + mode);
        modes[mode](out, bytes, MPI_BYTE, NEXT, 7, WORLD);
        memset(out, 0, bytes);
        arrives(receive, bytes, mode);
    }
    detach(ROOM);
}

static void nonblocking(void) {
    request_send *modes[] = {MPI_Isend, MPI_Issend, MPI_Irsend, MPI_Ibsend};
    attach(ROOM);
    for (int mode = 0; mode < LENGTH(modes); mode++) FOR_EACH_LENGTH(bytes) {
        MPI_Request send, receive = expect(bytes);
        fill_pattern(out, bytes, rank + mode);
        modes[mode](out, bytes, MPI_BYTE, NEXT, 7, WORLD, &send);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        memset(out, 0, bytes);
        arrives(receive, bytes, mode);
    }
    detach(ROOM);
}

static void persistent(void) {
    request_send *modes[] = {MPI_Send_init, MPI_Ssend_init, MPI_Rsend_init, MPI_Bsend_init};
    attach(ROOM);
    for (int mode = 0; mode < LENGTH(modes); mode++) FOR_EACH_LENGTH(bytes) {
        MPI_Request both[2];
        MPI_Status statuses[2];
        MPI_Recv_init(in, LONGEST, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, both);
        modes[mode](out, bytes, MPI_BYTE, NEXT, 7, WORLD, both + 1);
        for (int round = 0; round < 3; round++) {
            fill_pattern(out, bytes, rank + round);
            MPI_Start(both);
            MPI_Barrier(WORLD);
            MPI_Startall(1, both + 1);
            MPI_Waitall(2, both, statuses);
            CHECK(both[0] != MPI_REQUEST_NULL && both[1] != MPI_REQUEST_NULL);
            check_envelope(statuses, PREVIOUS, 7, bytes);
            CHECK_PATTERN(in, bytes, PREVIOUS + round);
        }
        MPI_Request_free(both);
        MPI_Request_free(both + 1);
    }
    detach(ROOM);
}

static void synchronous_send_waits_for_the_receive(void) {
    FOR_EACH_LENGTH(bytes) {
        MPI_Request send;
        int done;
        MPI_Issend(out, bytes, MPI_BYTE, NEXT, 1, WORLD, &send);
        MPI_Probe(PREVIOUS, 1, WORLD, MPI_STATUS_IGNORE);
        MPI_Barrier(WORLD);
        MPI_Test(&send, &done, MPI_STATUS_IGNORE);
        CHECK(!done);
        MPI_Barrier(WORLD);
        MPI_Recv(in, bytes, MPI_BYTE, PREVIOUS, 1, WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
    }
}

static void buffered_sends_need_no_receive(void) {
    enum { MESSAGES = 5, EACH = 200000, EXACT = MESSAGES * (EACH + MPI_BSEND_OVERHEAD) };
    attach(EXACT);
    for (int round = 0; round < 3; round++) {
        for (int tag = 0; tag < MESSAGES; tag++) {
            fill_pattern(out, EACH, tag);
            MPI_Bsend(out, EACH, MPI_BYTE, NEXT, tag, WORLD);
        }
        for (int tag = MESSAGES - 1; tag >= 0; tag--) {
            MPI_Recv(in, EACH, MPI_BYTE, PREVIOUS, tag, WORLD, MPI_STATUS_IGNORE);
            CHECK_PATTERN(in, EACH, tag);
        }
        MPI_Buffer_flush();
    }
    detach(EXACT);
}

static void automatic_buffer_of_a_communicator(void) {
    MPI_Comm comm;
    MPI_Request flush;
    void *buffer;
    int bytes;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_attach_buffer(comm, MPI_BUFFER_AUTOMATIC, 0);
    fill_pattern(out, LONGEST, 9);
    MPI_Bsend(out, LONGEST, MPI_BYTE, NEXT, 0, comm);
    memset(out, 0, LONGEST);
    MPI_Recv(in, LONGEST, MPI_BYTE, PREVIOUS, 0, comm, MPI_STATUS_IGNORE);
    CHECK_PATTERN(in, LONGEST, 9);
    MPI_Comm_iflush_buffer(comm, &flush);
    MPI_Wait(&flush, MPI_STATUS_IGNORE);
    MPI_Comm_detach_buffer(comm, &buffer, &bytes);
    CHECK(buffer == MPI_BUFFER_AUTOMATIC);
    MPI_Comm_free(&comm);
}

static void send_and_receive(void) {
    FOR_EACH_LENGTH(bytes) {
        MPI_Status status;
        MPI_Request request;
        fill_pattern(out, bytes, rank);
        MPI_Sendrecv(out, bytes, MPI_BYTE, NEXT, 2, in, LONGEST, MPI_BYTE, PREVIOUS, 2, WORLD, &status);
        check_envelope(&status, PREVIOUS, 2, bytes);
        CHECK_PATTERN(in, bytes, PREVIOUS);

        MPI_Sendrecv_replace(in, bytes, MPI_BYTE, PREVIOUS, 3, NEXT, 3, WORLD, &status);
        check_envelope(&status, NEXT, 3, bytes);
        CHECK_PATTERN(in, bytes, rank);

        MPI_Isendrecv(out, bytes, MPI_BYTE, NEXT, 4, in, bytes, MPI_BYTE, PREVIOUS, 4, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_PATTERN(in, bytes, PREVIOUS);

        MPI_Isendrecv_replace(in, bytes, MPI_BYTE, PREVIOUS, 5, NEXT, 5, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_PATTERN(in, bytes, rank);
    }
}

static void null_process(void) {
    int value = 5, found;
    MPI_Status status;
    MPI_Request request;
    MPI_Message message;
    MPI_Send(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Ssend(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Bsend(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Recv(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &status);
    check_envelope(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    MPI_Sendrecv_replace(&value, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_PROC_NULL, 0, WORLD, &status);
    check_envelope(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    MPI_Irecv(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request);
    MPI_Wait(&request, &status);
    check_envelope(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    MPI_Send_init(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    MPI_Iprobe(MPI_PROC_NULL, 0, WORLD, &found, &status);
    CHECK(found);
    check_envelope(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    MPI_Mprobe(MPI_PROC_NULL, 0, WORLD, &message, &status);
    CHECK(message == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(&value, 1, MPI_INT, &message, &status);
    CHECK(message == MPI_MESSAGE_NULL);
    check_envelope(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    CHECK_EQ(value, 5);
}

TEST_MAIN(CASE(blocking), CASE(nonblocking), CASE(persistent), CASE(synchronous_send_waits_for_the_receive),
          CASE(buffered_sends_need_no_receive), CASE(automatic_buffer_of_a_communicator), CASE(send_and_receive),
          CASE(null_process))
