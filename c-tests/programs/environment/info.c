/* Info objects, and the hints of a communicator. */
#include "mpi_check.h"

static const char *value_of(MPI_Info info, const char *key) {
    static char value[MPI_MAX_INFO_VAL + 1];
    int room = sizeof value, found;
    MPI_Info_get_string(info, key, &room, value, &found);
    if (found) CHECK_EQ(room, strlen(value) + 1);
    return found ? value : "(none)";
}

static void keys_keep_their_order(void) {
    MPI_Info info, copy;
    char key[MPI_MAX_INFO_KEY + 1];
    int keys;
    MPI_Info_create(&info);
    MPI_Info_set(info, "zebra", "1");
    MPI_Info_set(info, "gone", "2");
    MPI_Info_set(info, "Apple", "not UTF-8: \xff");
    MPI_Info_set(info, "zebra", "3");
    MPI_Info_dup(info, &copy);
    MPI_Info_delete(copy, "gone");
    CHECK_TEXT(value_of(info, "gone"), "2");
    MPI_Info_free(&info);
    CHECK(info == MPI_INFO_NULL);
    MPI_Info_get_nkeys(copy, &keys);
    CHECK_EQ(keys, 2);
    MPI_Info_get_nthkey(copy, 1, key);
    CHECK_TEXT(key, "Apple");
    CHECK_TEXT(value_of(copy, "zebra"), "3");
    CHECK_TEXT(value_of(copy, "Apple"), "not UTF-8: \xff");
    CHECK_TEXT(value_of(copy, "apple"), "(none)");
    MPI_Info_free(&copy);
}

static void short_buffers(void) {
    MPI_Info info;
    char value[8] = "XXXXXXX";
    int room = 0, found;
    MPI_Info_create(&info);
    MPI_Info_set(info, "key", "abcdef");
    MPI_Info_get_string(info, "key", &room, value, &found);
    CHECK(found && room == 7 && value[0] == 'X');
    room = 4;
    MPI_Info_get_string(info, "key", &room, value, &found);
    CHECK(room == 7 && !memcmp(value, "abc\0X", 5));
    MPI_Info_free(&info);
}

static void mistakes(void) {
    static char overlong[MPI_MAX_INFO_VAL + 2];
    MPI_Info info;
    memset(overlong, 'x', sizeof overlong - 1);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Info_create(&info);
    CHECK_CLASS(MPI_Info_set(info, overlong, "value"), MPI_ERR_INFO_KEY);
    CHECK_CLASS(MPI_Info_set(info, "", "value"), MPI_ERR_INFO_KEY);
    CHECK_CLASS(MPI_Info_set(info, "key", overlong), MPI_ERR_INFO_VALUE);
    CHECK_CLASS(MPI_Info_delete(info, "absent"), MPI_ERR_INFO_NOKEY);
    CHECK_CLASS(MPI_Info_get_nthkey(info, 0, overlong), MPI_ERR_ARG);
    MPI_Info_free(&info);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
}

static void hints_of_a_communicator(void) {
    MPI_Info asked, used;
    MPI_Comm comm;
    MPI_Info_create(&asked);
    MPI_Info_set(asked, "mpi_assert_no_any_tag", "true");
    MPI_Comm_dup_with_info(WORLD, asked, &comm);
    MPI_Info_set(asked, "mpi_assert_no_any_source", "true");
    MPI_Comm_set_info(comm, asked);
    MPI_Info_free(&asked);
    MPI_Comm_get_info(comm, &used);
    CHECK_TEXT(value_of(used, "mpi_assert_no_any_tag"), "true");
    CHECK_TEXT(value_of(used, "mpi_assert_no_any_source"), "true");
    MPI_Info_free(&used);
    MPI_Comm_free(&comm);
}

/* The standard lets an implementation leave the key out, as MPICH does. */
static void the_environment(void) {
    const char *ranks = value_of(MPI_INFO_ENV, "maxprocs");
    CHECK(atoi(ranks) == size || !strcmp(ranks, "(none)"));
}

TEST_MAIN(CASE(keys_keep_their_order), CASE(short_buffers), CASE(mistakes), CASE(hints_of_a_communicator),
          CASE(the_environment))
