/* Each constructor: the bounds that it gives, the elements that it selects, and its decoding. */
#include "mpi_check.h"

#define INTS(...) ((int[]){__VA_ARGS__})
#define ADDRESSES(...) ((MPI_Aint[]){__VA_ARGS__})
#define COUNTS(...) ((MPI_Count[]){__VA_ARGS__})
#define TYPES(...) ((MPI_Datatype[]){__VA_ARGS__})

static MPI_Datatype made;

static void check_bounds(MPI_Aint lb, MPI_Aint extent) {
    MPI_Aint got_lb, got_extent;
    MPI_Type_get_extent(made, &got_lb, &got_extent);
    CHECK_EQ(got_lb, lb);
    CHECK_EQ(got_extent, extent);
}

/* That `made` has these bounds, in ints, and selects these ints. Frees it. */
#define CHECK_SELECTS(lb, extent, ...) check_selects(lb, extent, INTS(__VA_ARGS__), LENGTH(INTS(__VA_ARGS__)))
static void check_selects(int lb, int extent, const int *indexes, int count) {
    int field[128], packed[64], position = 0, bytes;
    for (int at = 0; at < LENGTH(field); at++) field[at] = at - 32;
    check_bounds(lb * 4, extent * 4);
    MPI_Type_size(made, &bytes);
    CHECK_EQ(bytes, count * 4);
    MPI_Type_commit(&made);
    MPI_Pack(field + 32, 1, made, packed, sizeof packed, &position, WORLD);
    CHECK_EQ(position, bytes);
    for (int at = 0; at < count; at++) CHECK_EQ(packed[at], indexes[at]);
    MPI_Type_free(&made);
    CHECK(made == MPI_DATATYPE_NULL);
}

/* That `made` decodes to these integers and then these addresses, over MPI_INT. */
#define CHECK_DECODES(combiner, addresses, ...) \
    check_decodes(combiner, addresses, INTS(__VA_ARGS__), LENGTH(INTS(__VA_ARGS__)))
static void check_decodes(int combiner, int address_count, const int *arguments, int count) {
    int integer_count, got_addresses, type_count, got_combiner, integers[16];
    MPI_Aint addresses[4];
    MPI_Datatype old;
    MPI_Type_get_envelope(made, &integer_count, &got_addresses, &type_count, &got_combiner);
    CHECK_EQ(got_combiner, combiner);
    CHECK_EQ(integer_count, count - address_count);
    CHECK_EQ(got_addresses, address_count);
    CHECK_EQ(type_count, 1);
    MPI_Type_get_contents(made, integer_count, address_count, 1, integers, addresses, &old);
    for (int at = 0; at < count; at++)
        CHECK_EQ(at < integer_count ? integers[at] : addresses[at - integer_count], arguments[at]);
    CHECK(old == MPI_INT);
}

static void strided(void) {
    MPI_Type_contiguous(3, MPI_INT, &made);
    CHECK_DECODES(MPI_COMBINER_CONTIGUOUS, 0, 3);
    CHECK_SELECTS(0, 3, 0, 1, 2);
    MPI_Type_vector(2, 2, -5, MPI_INT, &made);
    CHECK_DECODES(MPI_COMBINER_VECTOR, 0, 2, 2, -5);
    CHECK_SELECTS(-5, 7, 0, 1, -5, -4);
    MPI_Type_create_hvector(3, 1, 8, MPI_INT, &made);
    CHECK_DECODES(MPI_COMBINER_HVECTOR, 1, 3, 1, 8);
    CHECK_SELECTS(0, 5, 0, 2, 4);
    MPI_Type_create_resized(MPI_INT, -4, 12, &made);
    CHECK_DECODES(MPI_COMBINER_RESIZED, 2, -4, 12);
    CHECK_SELECTS(-1, 3, 0);
}

static void indexed(void) {
    MPI_Type_indexed(3, INTS(2, 0, 1), INTS(4, 20, 1), MPI_INT, &made);
    CHECK_DECODES(MPI_COMBINER_INDEXED, 0, 3, 2, 0, 1, 4, 20, 1);
    CHECK_SELECTS(1, 5, 4, 5, 1);
    MPI_Type_create_hindexed(2, INTS(1, 2), ADDRESSES(-8, 12), MPI_INT, &made);
    CHECK_DECODES(MPI_COMBINER_HINDEXED, 2, 2, 1, 2, -8, 12);
    CHECK_SELECTS(-2, 7, -2, 3, 4);
    MPI_Type_create_indexed_block(2, 2, INTS(7, 2), MPI_INT, &made);
    CHECK_DECODES(MPI_COMBINER_INDEXED_BLOCK, 0, 2, 2, 7, 2);
    CHECK_SELECTS(2, 7, 7, 8, 2, 3);
    MPI_Type_create_hindexed_block(2, 1, ADDRESSES(4, 16), MPI_INT, &made);
    CHECK_DECODES(MPI_COMBINER_HINDEXED_BLOCK, 2, 2, 1, 4, 16);
    CHECK_SELECTS(1, 4, 1, 4);
}

static void arrays(void) {
    MPI_Type_create_subarray(2, INTS(3, 4), INTS(2, 2), INTS(1, 2), MPI_ORDER_C, MPI_INT, &made);
    CHECK_DECODES(MPI_COMBINER_SUBARRAY, 0, 2, 3, 4, 2, 2, 1, 2, MPI_ORDER_C);
    CHECK_SELECTS(0, 12, 6, 7, 10, 11);
    MPI_Type_create_subarray(2, INTS(3, 4), INTS(2, 2), INTS(1, 2), MPI_ORDER_FORTRAN, MPI_INT, &made);
    CHECK_SELECTS(0, 12, 7, 8, 10, 11);
    MPI_Type_create_darray(4, 2, 2, INTS(3, 5), INTS(MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC),
                           INTS(MPI_DISTRIBUTE_DFLT_DARG, 2), INTS(2, 2), MPI_ORDER_C, MPI_INT, &made);
    CHECK_DECODES(MPI_COMBINER_DARRAY, 0, 4, 2, 2, 3, 5, MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC,
                  MPI_DISTRIBUTE_DFLT_DARG, 2, 2, 2, MPI_ORDER_C);
    CHECK_SELECTS(0, 15, 10, 11, 14);
}

static void structs_are_padded_as_in_c(void) {
    MPI_Type_create_struct(2, INTS(1, 1), ADDRESSES(0, 8), TYPES(MPI_DOUBLE, MPI_CHAR), &made);
    check_bounds(0, 16);
    MPI_Type_free(&made);
    MPI_Type_create_struct(2, INTS(1, 0), ADDRESSES(0, 8), TYPES(MPI_CHAR, MPI_DOUBLE), &made);
    check_bounds(0, 1);
    MPI_Type_free(&made);
    MPI_Type_dup(MPI_LONG_DOUBLE_INT, &made);
    check_bounds(0, sizeof(struct { long double value; int index; }));
    MPI_Type_free(&made);
}

static void an_ingredient_outlives_its_handle(void) {
    MPI_Datatype inner, outer;
    int count;
    MPI_Type_vector(2, 1, 3, MPI_INT, &inner);
    MPI_Type_contiguous(2, inner, &outer);
    MPI_Type_free(&inner);
    MPI_Type_get_contents(outer, 1, 0, 1, &count, NULL, &made);
    CHECK_DECODES(MPI_COMBINER_VECTOR, 0, 2, 1, 3);
    CHECK_SELECTS(0, 4, 0, 3);
    made = outer;
    CHECK_SELECTS(0, 8, 0, 3, 4, 7);
}

static void large_counts(void) {
    const MPI_Count huge = (MPI_Count)1 << 33;
    MPI_Count integer_count, address_count, large_count, type_count, counts[3], bytes;
    int combiner, integers[2], small;
    MPI_Datatype old;
    MPI_Type_create_subarray_c(1, COUNTS(2 * huge), COUNTS(huge), COUNTS(1), MPI_ORDER_C, MPI_INT, &made);
    MPI_Type_size_c(made, &bytes);
    CHECK_EQ(bytes, 4 * huge);
    MPI_Type_size(made, &small);
    CHECK_EQ(small, MPI_UNDEFINED);
    MPI_Type_get_envelope_c(made, &integer_count, &address_count, &large_count, &type_count, &combiner);
    CHECK(integer_count == 2 && address_count == 0 && large_count == 3 && type_count == 1);
    MPI_Type_get_contents_c(made, 2, 0, 3, 1, integers, NULL, counts, &old);
    CHECK(integers[0] == 1 && integers[1] == MPI_ORDER_C);
    CHECK(counts[0] == 2 * huge && counts[1] == huge && counts[2] == 1);
    MPI_Type_free(&made);
}

static void selected_types(void) {
    MPI_Datatype again;
    int integers[2];
    MPI_Type_create_f90_real(10, MPI_UNDEFINED, &made);
    MPI_Type_create_f90_real(10, MPI_UNDEFINED, &again);
    CHECK(made == again);
    check_bounds(0, 8);
    MPI_Type_get_contents(made, 2, 0, 0, integers, NULL, NULL);
    CHECK(integers[0] == 10 && integers[1] == MPI_UNDEFINED);
    MPI_Type_create_f90_integer(4, &made);
    check_bounds(0, 2);
    MPI_Type_match_size(MPI_TYPECLASS_COMPLEX, 16, &made);
    check_bounds(0, 16);
    MPI_Type_get_value_index(MPI_DOUBLE, MPI_INT, &made);
    CHECK(made == MPI_DOUBLE_INT);
}

static void counts_in_a_status(void) {
    MPI_Status status;
    int elements;
    MPI_Type_create_struct(2, INTS(2, 1), ADDRESSES(0, 8), TYPES(MPI_INT, MPI_DOUBLE), &made);
    MPI_Type_commit(&made);
    MPI_Status_set_elements(&status, MPI_BYTE, 20);
    CHECK_EQ(count_of(&status, made), MPI_UNDEFINED);
    MPI_Get_elements(&status, made, &elements);
    CHECK_EQ(elements, 4);
    MPI_Status_set_elements(&status, MPI_INT, 8);
    CHECK_EQ(count_of(&status, made), 2);
    MPI_Count large;
    MPI_Status_set_elements_x(&status, MPI_INT, (MPI_Count)1 << 32);
    CHECK_EQ(count_of(&status, MPI_INT), MPI_UNDEFINED);
    MPI_Get_count_c(&status, made, &large);
    CHECK_EQ(large, 1 << 30);
    MPI_Type_free(&made);
}

TEST_MAIN(CASE(strided), CASE(indexed), CASE(arrays), CASE(structs_are_padded_as_in_c),
          CASE(an_ingredient_outlives_its_handle), CASE(large_counts), CASE(selected_types),
          CASE(counts_in_a_status))
