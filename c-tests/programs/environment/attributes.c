/* Caching on communicators and datatypes, with callbacks that themselves call MPI. */
#include "mpi_check.h"

static int copies, deletions;
static intptr_t last_deleted;

static int copy_plus_one(MPI_Comm old, int keyval, void *extra, void *value, void *copy, int *keep) {
    (void)keyval;
    CHECK(extra == &copies && size_of(old) == size);
    copies++;
    *(void **)copy = (char *)value + 1;
    *keep = 1;
    return MPI_SUCCESS;
}

static int note_deletion(MPI_Comm comm, int keyval, void *value, void *extra) {
    (void)keyval;
    CHECK(extra == &copies && size_of(comm) == size);
    deletions++;
    last_deleted = (intptr_t)value;
    return MPI_SUCCESS;
}

static intptr_t value_on(MPI_Comm comm, int keyval) {
    void *value;
    int found;
    MPI_Comm_get_attr(comm, keyval, &value, &found);
    return found ? (intptr_t)value : -1;
}

static void set_replace_and_delete(void) {
    int keyval;
    deletions = 0;
    MPI_Comm_create_keyval(copy_plus_one, note_deletion, &keyval, &copies);
    CHECK_EQ(value_on(WORLD, keyval), -1);
    MPI_Comm_set_attr(WORLD, keyval, (void *)10);
    MPI_Comm_set_attr(WORLD, keyval, (void *)20);
    CHECK(value_on(WORLD, keyval) == 20 && deletions == 1 && last_deleted == 10);
    CHECK_EQ(value_on(MPI_COMM_SELF, keyval), -1);
    MPI_Comm_delete_attr(WORLD, keyval);
    CHECK(value_on(WORLD, keyval) == -1 && deletions == 2 && last_deleted == 20);
    MPI_Comm_free_keyval(&keyval);
    CHECK_EQ(keyval, MPI_KEYVAL_INVALID);
}

static void only_duplicates_inherit(void) {
    MPI_Comm parent, child, split, late;
    MPI_Request request;
    int own, same, never;
    copies = deletions = 0;
    MPI_Comm_dup(WORLD, &parent);
    MPI_Comm_create_keyval(copy_plus_one, note_deletion, &own, &copies);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &same, NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &never, NULL);
    for (int at = 0; at < 3; at++) MPI_Comm_set_attr(parent, (int[]){own, same, never}[at], (void *)5);
    MPI_Comm_dup(parent, &child);
    CHECK(value_on(child, own) == 6 && value_on(child, same) == 5 && value_on(child, never) == -1);
    MPI_Comm_split(parent, 0, 0, &split);
    CHECK_EQ(value_on(split, same), -1);

    /* A non-blocking duplicate copies at the call, and a freed key still runs its callbacks. */
    MPI_Comm_idup(child, &late, &request);
    MPI_Comm_set_attr(child, same, (void *)99);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(value_on(late, own) == 7 && value_on(late, same) == 5);
    for (int at = 0; at < 3; at++) MPI_Comm_free_keyval((int *[]){&own, &same, &never}[at]);
    for (int at = 0; at < 4; at++) MPI_Comm_free((MPI_Comm *[]){&parent, &child, &split, &late}[at]);
    CHECK(copies == 2 && deletions == 3 && last_deleted == 7);
}

/* The way libraries keep a private communicator on the user's. */
static int free_inner(MPI_Comm outer, int keyval, void *inner, void *extra) {
    (void)outer, (void)keyval, (void)extra;
    MPI_Barrier(*(MPI_Comm *)inner);
    return MPI_Comm_free(inner);
}

static void a_callback_frees_a_communicator(void) {
    MPI_Comm outer, inner;
    int keyval;
    MPI_Comm_dup(WORLD, &outer);
    MPI_Comm_dup(outer, &inner);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_inner, &keyval, NULL);
    MPI_Comm_set_attr(outer, keyval, &inner);
    MPI_Comm_free(&outer);
    CHECK(inner == MPI_COMM_NULL);
    MPI_Comm_free_keyval(&keyval);
}

static int refuse_copy(MPI_Comm old, int keyval, void *extra, void *value, void *copy, int *keep) {
    (void)old, (void)keyval, (void)extra, (void)value, (void)copy;
    *keep = 0;
    return MPI_ERR_OTHER;
}

static void a_failing_callback_fails_the_call(void) {
    MPI_Comm parent, child;
    int keyval;
    MPI_Comm_dup(WORLD, &parent);
    MPI_Comm_set_errhandler(parent, MPI_ERRORS_RETURN);
    MPI_Comm_create_keyval(refuse_copy, MPI_COMM_NULL_DELETE_FN, &keyval, NULL);
    MPI_Comm_set_attr(parent, keyval, NULL);
    CHECK_CLASS(MPI_Comm_dup(parent, &child), MPI_ERR_OTHER);
    MPI_Comm_free(&parent);
    MPI_Comm_free_keyval(&keyval);
}

static int note_type_deletion(MPI_Datatype datatype, int keyval, void *value, void *extra) {
    int bytes;
    (void)keyval, (void)value, (void)extra;
    deletions++;
    return MPI_Type_size(datatype, &bytes);
}

static void on_datatypes(void) {
    MPI_Datatype copy;
    void *value;
    int keyval, found;
    deletions = 0;
    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, note_type_deletion, &keyval, NULL);
    MPI_Type_set_attr(MPI_INT, keyval, &copies);
    MPI_Type_dup(MPI_INT, &copy);
    MPI_Type_get_attr(copy, keyval, &value, &found);
    CHECK(found && value == &copies);
    MPI_Type_free(&copy);
    MPI_Type_delete_attr(MPI_INT, keyval);
    CHECK_EQ(deletions, 2);
    MPI_Type_free_keyval(&keyval);
}

TEST_MAIN(CASE(set_replace_and_delete), CASE(only_duplicates_inherit), CASE(a_callback_frees_a_communicator),
          CASE(a_failing_callback_fails_the_call), CASE(on_datatypes))
