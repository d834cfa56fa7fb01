/* Group algebra, on six ranks. */
#include "mpi_check.h"

static MPI_Group everybody(void) {
    MPI_Group group;
    CHECK_EQ(size, 6);
    MPI_Comm_group(WORLD, &group);
    return group;
}

/* Groups are written as strings of world ranks. */
static MPI_Group group_of(const char *members) {
    MPI_Group world = everybody(), group;
    int ranks[6], count = 0;
    for (; members[count]; count++) ranks[count] = members[count] - '0';
    MPI_Group_incl(world, count, ranks, &group);
    MPI_Group_free(&world);
    return group;
}

static void check_and_free(MPI_Group group, const char *members) {
    MPI_Group world = everybody();
    int count, mine, ranks[6];
    char got[7] = "";
    MPI_Group_size(group, &count);
    MPI_Group_translate_ranks(group, count, (int[]){0, 1, 2, 3, 4, 5}, world, ranks);
    for (int at = 0; at < count; at++) got[at] = (char)('0' + ranks[at]);
    CHECK_TEXT(got, members);
    const char *me = strchr(members, '0' + rank);
    MPI_Group_rank(group, &mine);
    CHECK_EQ(mine, me ? me - members : MPI_UNDEFINED);
    CHECK(count || group == MPI_GROUP_EMPTY);
    MPI_Group_free(&group);
    CHECK(group == MPI_GROUP_NULL);
    MPI_Group_free(&world);
}

static void check_operation(int (*operation)(MPI_Group, MPI_Group, MPI_Group *), const char *left,
                            const char *right, const char *result) {
    MPI_Group first = group_of(left), second = group_of(right), made;
    operation(first, second, &made);
    check_and_free(first, left);
    check_and_free(second, right);
    check_and_free(made, result);
}

static void set_operations_keep_the_first_order(void) {
    check_operation(MPI_Group_union, "402", "5214", "40251");
    check_operation(MPI_Group_union, "", "31", "31");
    check_operation(MPI_Group_intersection, "402", "5214", "42");
    check_operation(MPI_Group_intersection, "01", "23", "");
    check_operation(MPI_Group_difference, "5214", "402", "51");
    check_operation(MPI_Group_difference, "13", "31", "");
}

static void selections(void) {
    MPI_Group reversed = group_of("543210"), made;
    MPI_Group_excl(reversed, 2, (int[]){4, 0}, &made);
    check_and_free(made, "4320");
    MPI_Group_excl(reversed, 0, (int[]){0}, &made);
    check_and_free(made, "543210");
    MPI_Group_range_incl(reversed, 2, (int[][3]){{5, 0, -2}, {0, 0, 1}}, &made);
    check_and_free(made, "0245");
    MPI_Group_range_excl(reversed, 1, (int[][3]){{0, 5, 3}}, &made);
    check_and_free(made, "4310");
    MPI_Group_free(&reversed);
}

static int relation_of(const char *left, const char *right) {
    MPI_Group first = group_of(left), second = group_of(right);
    int relation;
    MPI_Group_compare(first, second, &relation);
    MPI_Group_free(&first);
    MPI_Group_free(&second);
    return relation;
}

static void comparison_and_translation(void) {
    MPI_Group world = everybody(), pair = group_of("41");
    int ranks[3];
    CHECK_EQ(relation_of("013", "013"), MPI_IDENT);
    CHECK_EQ(relation_of("013", "301"), MPI_SIMILAR);
    CHECK_EQ(relation_of("013", "012"), MPI_UNEQUAL);
    CHECK_EQ(relation_of("01", "012"), MPI_UNEQUAL);
    MPI_Group_translate_ranks(world, 3, (int[]){1, 2, MPI_PROC_NULL}, pair, ranks);
    CHECK(ranks[0] == 1 && ranks[1] == MPI_UNDEFINED && ranks[2] == MPI_PROC_NULL);
    MPI_Group_free(&pair);
    MPI_Group_free(&world);
}

TEST_MAIN(CASE(set_operations_keep_the_first_order), CASE(selections), CASE(comparison_and_translation))
