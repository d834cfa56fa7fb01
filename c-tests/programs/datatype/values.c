/* Packing, external32 and local reductions, against what the C compiler makes of the same values. */
#include <complex.h>
#include <stdbool.h>

#include "mpi_check.h"

static void absolute_addresses(void) {
    static int number = 7;
    double reals[2] = {1.5, -2};
    MPI_Aint addresses[2];
    MPI_Datatype both;
    char packed[64];
    int end = 3, position = 3;
    MPI_Get_address(&number, &addresses[0]);
    MPI_Get_address(reals, &addresses[1]);
    MPI_Type_create_struct(2, (int[]){1, 2}, addresses, (MPI_Datatype[]){MPI_INT, MPI_DOUBLE}, &both);
    MPI_Type_commit(&both);
    MPI_Pack(MPI_BOTTOM, 1, both, packed, sizeof packed, &end, WORLD);
    number = reals[0] = reals[1] = 0;
    MPI_Unpack(packed, end, &position, MPI_BOTTOM, 1, both, WORLD);
    CHECK(number == 7 && reals[0] == 1.5 && reals[1] == -2 && position == end);
    MPI_Type_free(&both);
}

#define CHECK_EXTERNAL(type, datatype, value, bytes)                                    \
    do {                                                                                \
        type before = value, after = 0;                                                 \
        char external[32];                                                              \
        MPI_Aint end = 0, position = 0, expected;                                       \
        MPI_Pack_external_size("external32", 1, datatype, &expected);                   \
        MPI_Pack_external("external32", &before, 1, datatype, external, 32, &end);      \
        CHECK(end == sizeof bytes - 1 && end == expected);                              \
        CHECK(!memcmp(external, bytes, end));                                           \
        MPI_Unpack_external("external32", external, end, &position, &after, 1, datatype); \
        CHECK(after == before);                                                         \
    } while (0)

static void external32(void) {
    CHECK_EXTERNAL(short, MPI_SHORT, 0x102, "\1\2");
    CHECK_EXTERNAL(long, MPI_LONG, -2, "\377\377\377\376");
    CHECK_EXTERNAL(double, MPI_DOUBLE, -2, "\300\0\0\0\0\0\0\0");
    CHECK_EXTERNAL(float complex, MPI_C_FLOAT_COMPLEX, 2 - 2 * I, "\100\0\0\0\300\0\0\0");
    CHECK_EXTERNAL(long double, MPI_LONG_DOUBLE, 3, "\100\0\200\0\0\0\0\0\0\0\0\0\0\0\0\0");
}

enum { ITEMS = 77 };

#define CHECK_REDUCES(type, datatype, op, left, right, result)                  \
    do {                                                                        \
        type in[ITEMS], inout[ITEMS];                                           \
        for (int i = 0; i < ITEMS; i++) in[i] = left, inout[i] = right;         \
        MPI_Reduce_local(in, inout, ITEMS, datatype, op);                       \
        for (int i = 0; i < ITEMS; i++) {                                       \
            type a = left, b = right;                                           \
            CHECK(inout[i] == (type)(result));                                  \
        }                                                                       \
    } while (0)

static void predefined_operators(void) {
    CHECK_REDUCES(signed char, MPI_SIGNED_CHAR, MPI_MAX, i - 40, 9 - i, a > b ? a : b);
    CHECK_REDUCES(unsigned, MPI_UNSIGNED, MPI_MIN, i - 40, 9 - i, a < b ? a : b);
    CHECK_REDUCES(bool, MPI_C_BOOL, MPI_LXOR, i % 2, i % 3, a != b);
    CHECK_REDUCES(float, MPI_FLOAT, MPI_SUM, i / 3.f, 1e3f, a + b);
    CHECK_REDUCES(long double, MPI_LONG_DOUBLE, MPI_SUM, i / 3.L, 1e3L, a + b);
    CHECK_REDUCES(long double, MPI_LONG_DOUBLE, MPI_PROD, i / 3.L, -1 / 7.L, a * b);
    CHECK_REDUCES(long double, MPI_LONG_DOUBLE, MPI_MIN, i - 40.5L, 9 - i, a < b ? a : b);
    CHECK_REDUCES(double complex, MPI_C_DOUBLE_COMPLEX, MPI_PROD, i + 2 * I, 3 - i * I, a * b);
    CHECK_REDUCES(long double complex, MPI_C_LONG_DOUBLE_COMPLEX, MPI_PROD, i + 2 * I, 3 - i * I, a * b);
}

#define CHECK_MAXLOC(type, datatype)                                                                \
    do {                                                                                            \
        struct { type value; int index; } in[] = {{1, 5}, {-2, 5}, {3, 5}}, inout[] = {{0, 1}, {0, 1}, {3, 9}}; \
        MPI_Reduce_local(in, inout, 3, datatype, MPI_MAXLOC);                                       \
        CHECK(inout[0].value == 1 && inout[1].value == 0 && inout[2].value == 3);                   \
        CHECK(inout[0].index == 5 && inout[1].index == 1 && inout[2].index == 5);                   \
    } while (0)

static void pairs(void) {
    CHECK_MAXLOC(short, MPI_SHORT_INT);
    CHECK_MAXLOC(int, MPI_2INT);
    CHECK_MAXLOC(long, MPI_LONG_INT);
    CHECK_MAXLOC(float, MPI_FLOAT_INT);
    CHECK_MAXLOC(double, MPI_DOUBLE_INT);
    CHECK_MAXLOC(long double, MPI_LONG_DOUBLE_INT);
}

static void subtract_large(void *in, void *inout, MPI_Count *count, MPI_Datatype *datatype) {
    CHECK(*datatype == MPI_INT);
    for (int at = 0; at < *count; at++) ((int *)inout)[at] = ((int *)in)[at] - ((int *)inout)[at];
}

static void subtract(void *in, void *inout, int *count, MPI_Datatype *datatype) {
    subtract_large(in, inout, &(MPI_Count){*count}, datatype);
}

static void user_operators(void) {
    MPI_Op ops[2];
    MPI_Op_create(subtract, 0, &ops[0]);
    MPI_Op_create_c(subtract_large, 1, &ops[1]);
    for (int which = 0; which < 2; which++) {
        int commutative;
        CHECK_REDUCES(int, MPI_INT, ops[which], i * i, i, a - b);
        MPI_Op_commutative(ops[which], &commutative);
        CHECK_EQ(commutative, which);
        MPI_Op_free(&ops[which]);
        CHECK(ops[which] == MPI_OP_NULL);
    }
}

TEST_MAIN(CASE(absolute_addresses), CASE(external32), CASE(predefined_operators), CASE(pairs), CASE(user_operators))
