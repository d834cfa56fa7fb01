/* Reductions and scans in all their forms, with predefined and user operations. */
#include <complex.h>
#include <stdbool.h>

#include "forms.h"

static int term(int from, int at) { return at * 3 + from * from + 1; }

/* That `result` holds the sums over ranks [0, ranks) of `length` terms from position `first`. */
static void check_sums(const int *result, int first, int length, int ranks) {
    int over_ranks = 0;
    for (int from = 0; from < ranks; from++) over_ranks += term(from, 0);
    for (int at = 0; at < length; at++) CHECK_EQ(result[at], over_ranks + 3 * ranks * (first + at));
}

static void *contribute(int length, int here) {
    clear();
    for (int at = 0; at < length; at++) (here ? in : out)[at] = term(rank, at);
    return here ? MPI_IN_PLACE : out;
}

VARIANTS(reduce) {
    void *mine = contribute(count, in_place && rank == root);
    COLLECTIVE(Reduce, Ireduce, mine, rank == root ? in : NULL, count, MPI_INT, MPI_SUM, root, WORLD);
    if (rank == root) check_sums(in, 0, count, size);
    for (int at = 0; mine == out && at < count; at++) CHECK_EQ(out[at], term(rank, at));
}

VARIANTS(allreduce) {
    COLLECTIVE(Allreduce, Iallreduce, contribute(count, in_place), in, count, MPI_INT, MPI_SUM, WORLD);
    check_sums(in, 0, count, size);
    CHECK_EQ(in[count], UNTOUCHED);
}

VARIANTS(reduce_scatter_block) {
    COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, contribute(count * size, in_place), in, count, MPI_INT,
               MPI_SUM, WORLD);
    check_sums(in, rank * count, count, size);
}

VARIANTS(reduce_scatter) {
    int counts[MOST_RANKS], total = 0, first = 0;
    for (int peer = 0; peer < size; peer++) {
        if (peer == rank) first = total;
        total += counts[peer] = peer % 3 == 1 ? 0 : count + peer % 3;
    }
    COLLECTIVE(Reduce_scatter, Ireduce_scatter, contribute(total, in_place), in, counts, MPI_INT, MPI_SUM, WORLD);
    check_sums(in, first, counts[rank], size);
}

VARIANTS(scans) {
    COLLECTIVE(Scan, Iscan, contribute(count, in_place), in, count, MPI_INT, MPI_SUM, WORLD);
    check_sums(in, 0, count, rank + 1);
    COLLECTIVE(Exscan, Iexscan, contribute(count, in_place), in, count, MPI_INT, MPI_SUM, WORLD);
    if (rank > 0) check_sums(in, 0, count, rank);
}

/* A range of ranks, with a hole that MPI must leave alone. Only neighbouring ranges join, left to
 * right, so any other order of reduction shows. */
struct range {
    int first, hole, last;
};

static MPI_Datatype range_type;

static void join(void *left_ranges, void *right_ranges, int *length, MPI_Datatype *datatype) {
    struct range *left = left_ranges, *right = right_ranges;
    int bytes;
    CHECK(*datatype == range_type);
    MPI_Type_size(*datatype, &bytes);
    CHECK_EQ(bytes, 2 * sizeof(int));
    for (int at = 0; at < *length; at++) {
        CHECK_EQ(left[at].last + 1, right[at].first);
        right[at].first = left[at].first;
    }
}

static void *own_ranges(int length, int here) {
    for (int at = 0; at < length; at++) {
        ((struct range *)in)[at] = (struct range){here ? rank + at : 0, UNTOUCHED, here ? rank + at : 0};
        ((struct range *)out)[at] = (struct range){rank + at, 0, rank + at};
    }
    return here ? MPI_IN_PLACE : out;
}

static void check_ranges(int first, int last_rank) {
    struct range *got = (struct range *)in;
    for (int at = 0; at < count; at++)
        CHECK(got[at].first == first + at && got[at].last == first + at + last_rank && got[at].hole == UNTOUCHED);
}

VARIANTS(user_operation_in_rank_order) {
    MPI_Op op;
    MPI_Type_vector(2, 1, 2, MPI_INT, &range_type);
    MPI_Type_commit(&range_type);
    MPI_Op_create(join, 0, &op);
    COLLECTIVE(Allreduce, Iallreduce, own_ranges(count, in_place), in, count, range_type, op, WORLD);
    check_ranges(0, size - 1);
    COLLECTIVE(Reduce, Ireduce, own_ranges(count, in_place && rank == root), in, count, range_type, op, root, WORLD);
    if (rank == root) check_ranges(0, size - 1);
    COLLECTIVE(Scan, Iscan, own_ranges(count, in_place), in, count, range_type, op, WORLD);
    check_ranges(0, rank);
    COLLECTIVE(Exscan, Iexscan, own_ranges(count, in_place), in, count, range_type, op, WORLD);
    if (rank > 0) check_ranges(0, rank - 1);
    COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, own_ranges(count * size, in_place), in, count,
               range_type, op, WORLD);
    check_ranges(rank * count, size - 1);
    MPI_Op_free(&op);
    MPI_Type_free(&range_type);
}

/* Compares with a loop in which `a` is the result so far and `b` the next rank's value. */
#define CHECK_OP(type, datatype, op, combined)                                             \
    do {                                                                                   \
        type mine[37], got[37];                                                            \
        for (int at = 0; at < 37; at++) mine[at] = (type)((rank + at) % 3);                \
        MPI_Allreduce(mine, got, 37, datatype, op, WORLD);                                 \
        for (int at = 0; at < 37; at++) {                                                  \
            type a = (type)(at % 3);                                                       \
            for (int from = 1; from < size; from++) {                                      \
                type b = (type)((from + at) % 3);                                          \
                a = (type)(combined);                                                      \
            }                                                                              \
            if (got[at] != a) FAIL("%s of %s is wrong at %d", #op, #datatype, at);         \
        }                                                                                  \
    } while (0)
#define CHECK_FIELD(type, datatype) \
    CHECK_OP(type, datatype, MPI_SUM, a + b); \
    CHECK_OP(type, datatype, MPI_PROD, a * b)
#define CHECK_REAL(type, datatype)                    \
    CHECK_FIELD(type, datatype);                      \
    CHECK_OP(type, datatype, MPI_MAX, a > b ? a : b); \
    CHECK_OP(type, datatype, MPI_MIN, a < b ? a : b)
#define CHECK_LOGICAL(type, datatype)           \
    CHECK_OP(type, datatype, MPI_LAND, a && b); \
    CHECK_OP(type, datatype, MPI_LOR, a || b);  \
    CHECK_OP(type, datatype, MPI_LXOR, !a != !b)
#define CHECK_INTEGER(type, datatype)          \
    CHECK_REAL(type, datatype);                \
    CHECK_LOGICAL(type, datatype);             \
    CHECK_OP(type, datatype, MPI_BAND, a & b); \
    CHECK_OP(type, datatype, MPI_BOR, a | b);  \
    CHECK_OP(type, datatype, MPI_BXOR, a ^ b)

static void predefined_operations(void) {
    CHECK_INTEGER(signed char, MPI_SIGNED_CHAR);
    CHECK_INTEGER(unsigned short, MPI_UNSIGNED_SHORT);
    CHECK_INTEGER(int, MPI_INT);
    CHECK_INTEGER(uint64_t, MPI_UINT64_T);
    CHECK_REAL(float, MPI_FLOAT);
    CHECK_REAL(double, MPI_DOUBLE);
    CHECK_REAL(long double, MPI_LONG_DOUBLE);
    CHECK_FIELD(double complex, MPI_C_DOUBLE_COMPLEX);
    CHECK_LOGICAL(bool, MPI_C_BOOL);
}

static void ties_go_to_the_lowest_location(void) {
    struct {
        double value;
        int where;
    } mine[] = {{rank / 2, rank}, {7, size - rank}}, most[2], least[2];
    MPI_Allreduce(mine, most, 2, MPI_DOUBLE_INT, MPI_MAXLOC, WORLD);
    MPI_Allreduce(mine, least, 2, MPI_DOUBLE_INT, MPI_MINLOC, WORLD);
    CHECK(most[0].value == (size - 1) / 2 && most[0].where == (size - 1) / 2 * 2 && most[1].where == 1);
    CHECK(least[0].value == 0 && least[0].where == 0 && least[1].where == 1);
}

TEST_MAIN(CASE(reduce), CASE(allreduce), CASE(reduce_scatter_block), CASE(reduce_scatter), CASE(scans),
          CASE(user_operation_in_rank_order), CASE(predefined_operations), CASE(ties_go_to_the_lowest_location))
