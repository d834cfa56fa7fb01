/* Lengths on both sides of any threshold that a protocol could have, layouts, and truncation. */
#include "ring.h"

enum { MOST = (4 << 20) + 200, GUARD = 0xEE };
static unsigned char out[2 * MOST], in[2 * MOST];

/* Passes a message around the ring, to a receive that is posted before or after it arrives. */
static int pass(int early, void *from, int sent, MPI_Datatype sent_type, void *to, int room, MPI_Datatype room_type,
                MPI_Status *status) {
    MPI_Request send, receive;
    int error;
    if (early) {
        MPI_Irecv(to, room, room_type, PREVIOUS, 0, WORLD, &receive);
        MPI_Sendrecv(NULL, 0, MPI_BYTE, PREVIOUS, 1, NULL, 0, MPI_BYTE, NEXT, 1, WORLD, MPI_STATUS_IGNORE);
        CHECK_EQ(MPI_Send(from, sent, sent_type, NEXT, 0, WORLD), MPI_SUCCESS);
        return MPI_Wait(&receive, status);
    }
    MPI_Isend(from, sent, sent_type, NEXT, 0, WORLD, &send);
    MPI_Probe(PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
    error = MPI_Recv(to, room, room_type, PREVIOUS, 0, WORLD, status);
    CHECK_EQ(MPI_Wait(&send, MPI_STATUS_IGNORE), MPI_SUCCESS);
    return error;
}

static void pass_bytes(int bytes) {
    /* Odd addresses, different on the two sides. */
    unsigned char *from = out + bytes % 5, *to = in + 1 + bytes % 3;
    for (int early = 0; early < 2; early++) {
        MPI_Status status;
        memset(in, GUARD, bytes + 80);
        pass(early, from, bytes, MPI_BYTE, to, bytes + 64, MPI_BYTE, &status);
        check_envelope(&status, PREVIOUS, 0, bytes);
        CHECK(!memcmp(to, from, bytes) && to[-1] == GUARD);
        for (int at = 0; at < 64; at++) CHECK_EQ(to[bytes + at], GUARD);
    }
}

static void every_short_length(void) {
    fill_pattern(out, MOST, 0);
    for (int bytes = 0; bytes <= 300; bytes++) pass_bytes(bytes);
}

/* A threshold is a power of two or three times one, less a header of whole words. */
static void around_thresholds(void) {
    fill_pattern(out, MOST, 1);
    for (int power = 512; power <= 4 << 20; power *= 2)
        for (int base = power * 3 / 4; base <= power; base += power / 4)
            for (int header = power <= 128 << 10 ? 64 : 0; header >= 0; header -= 8)
                for (int step = -1; step <= 1; step++) pass_bytes(base - header + step);
}

static MPI_Datatype strided(int bytes, int block, int stride) {
    MPI_Datatype type;
    MPI_Type_vector(bytes / block, block, stride, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    return type;
}

static void scattered_on_either_side(void) {
    /* Blocks that divide no fragment, so that fragments end inside them. */
    static const int layouts[][2] = {{1, 1}, {3, 5}, {24, 40}, {4200, 4300}};
    fill_pattern(out, sizeof out, 2);
    for (int bytes = 4200, early = 0; bytes < MOST; bytes *= 25)
        for (int pair = 1; pair < 16; pair++, early ^= 1) {
            const int *from = layouts[pair / 4], *to = layouts[pair % 4];
            MPI_Datatype sent = strided(bytes, from[0], from[1]), room = strided(bytes, to[0], to[1]);
            memset(in, GUARD, 2 * bytes);
            pass(early, out, 1, sent, in, 1, room, MPI_STATUS_IGNORE);
            for (int at = 0; at < bytes; at++) {
                unsigned char *cell = in + at / to[0] * to[1] + at % to[0];
                CHECK(*cell == out[at / from[0] * from[1] + at % from[0]]);
                *cell = GUARD;
            }
            for (int at = 0; at < 2 * bytes; at++) CHECK(in[at] == GUARD);
            MPI_Type_free(&sent);
            MPI_Type_free(&room);
        }
}

static void absolute_addresses(void) {
    int number = rank;
    double real = rank + 0.5;
    MPI_Aint places[2];
    MPI_Datatype both;
    MPI_Get_address(&number, places);
    MPI_Get_address(&real, places + 1);
    MPI_Type_create_struct(2, (int[]){1, 1}, places, (MPI_Datatype[]){MPI_INT, MPI_DOUBLE}, &both);
    MPI_Type_commit(&both);
    MPI_Sendrecv_replace(MPI_BOTTOM, 1, both, NEXT, 0, PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(number == PREVIOUS && real == PREVIOUS + 0.5);
    MPI_Type_free(&both);
}

static void a_short_message_fills_part_of_an_element(void) {
    MPI_Datatype room = strided(600000, 3, 5);
    MPI_Status status;
    int elements;
    memset(in, GUARD, 1000000);
    memset(out, 1, 300001);
    pass(0, out, 300001, MPI_BYTE, in, 1, room, &status);
    CHECK_EQ(count_of(&status, room), MPI_UNDEFINED);
    MPI_Get_elements(&status, room, &elements);
    CHECK_EQ(elements, 300001);
    CHECK(in[500000] == 1 && in[500001] == GUARD);
    MPI_Type_free(&room);
}

static void truncation_is_reported_and_writes_no_further(void) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    FOR_EACH_LENGTH(bytes) for (int variant = 0; bytes && variant < 6; variant++) {
        int room = (int[]){0, bytes / 2, bytes - 1}[variant / 2];
        MPI_Status status;
        memset(in, GUARD, bytes);
        memset(out, 1, bytes);
        CHECK_CLASS(pass(variant % 2, out, bytes, MPI_BYTE, in, room, MPI_BYTE, &status), MPI_ERR_TRUNCATE);
        CHECK(status.MPI_SOURCE == PREVIOUS && status.MPI_TAG == 0);
        for (int at = room; at < bytes; at++) CHECK(in[at] == GUARD);
        pass_bytes(17);
    }
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

TEST_MAIN(CASE(every_short_length), CASE(around_thresholds), CASE(scattered_on_either_side),
          CASE(absolute_addresses), CASE(a_short_message_fills_part_of_an_element),
          CASE(truncation_is_reported_and_writes_no_further))
