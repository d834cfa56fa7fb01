/* The error classes of bad arguments to datatype, packing and operator calls. */
#include "mpi_check.h"

static MPI_Datatype made;
static int numbers[8], others[8];

static void constructors(void) {
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Type_vector(1, -1, 1, MPI_INT, &made), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Type_contiguous(1, MPI_DATATYPE_NULL, &made), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Type_contiguous_c((MPI_Count)1 << 62, MPI_INT, &made), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Type_indexed(1, NULL, numbers, MPI_INT, &made), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Type_create_subarray(1, (int[]){4}, (int[]){3}, (int[]){2}, MPI_ORDER_C, MPI_INT, &made), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Type_create_f90_integer(99, &made), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Type_match_size(MPI_TYPECLASS_REAL, 3, &made), MPI_ERR_ARG);
}

static void handles(void) {
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    made = MPI_INT;
    CHECK_CLASS(MPI_Type_free(&made), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Type_get_contents(made, 1, 0, 1, numbers, NULL, &made), MPI_ERR_TYPE);
    MPI_Type_create_f90_integer(4, &made);
    CHECK_CLASS(MPI_Type_free(&made), MPI_ERR_TYPE);
    MPI_Type_contiguous_c(2, MPI_INT, &made);
    CHECK_CLASS(MPI_Type_get_envelope(made, numbers, numbers + 1, numbers + 2, numbers + 3), MPI_ERR_TYPE);
    MPI_Datatype stale = made;
    MPI_Type_free(&made);
    CHECK_CLASS(MPI_Type_size(stale, numbers), MPI_ERR_TYPE);
}

static void packing(void) {
    int position = 0;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Type_contiguous(2, MPI_INT, &made);
    CHECK_CLASS(MPI_Pack(numbers, 1, made, others, sizeof others, &position, WORLD), MPI_ERR_TYPE);
    MPI_Type_free(&made);
    CHECK_CLASS(MPI_Pack(numbers, 2, MPI_INT, others, 7, &position, WORLD), MPI_ERR_TRUNCATE);
    CHECK_CLASS(MPI_Unpack(others, 7, &position, numbers, 2, MPI_INT, WORLD), MPI_ERR_TRUNCATE);
    CHECK_EQ(position, 0);
}

static void operators(void) {
    MPI_Op op = MPI_SUM;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Reduce_local(numbers, others, 1, MPI_FLOAT, MPI_BAND), MPI_ERR_OP);
    CHECK_CLASS(MPI_Reduce_local(numbers, others, 1, MPI_INT, MPI_REPLACE), MPI_ERR_OP);
    CHECK_CLASS(MPI_Reduce_local(numbers, numbers, 1, MPI_INT, MPI_SUM), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Op_free(&op), MPI_ERR_OP);
    CHECK_CLASS(MPI_Op_create(NULL, 0, &op), MPI_ERR_ARG);
}

TEST_MAIN(CASE(constructors), CASE(handles), CASE(packing), CASE(operators))
