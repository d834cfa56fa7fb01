// An error handler that throws: the exception reaches the caller, and MPI still works afterwards.
#include <mpi.h>

#include <cstdio>

struct Failure {
    int code;
};

static void throw_failure(MPI_Comm *, int *code, ...) { throw Failure{*code}; }

template <typename Call> static bool throws(int expected_class, Call call) {
    try {
        call();
    } catch (const Failure &failure) {
        int error_class;
        MPI_Error_class(failure.code, &error_class);
        return error_class == expected_class;
    }
    return false;
}

int main() {
    int provided, rank, out[2] = {1, 2}, in;
    MPI_Errhandler handler;
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(world, &rank);
    MPI_Comm_create_errhandler(throw_failure, &handler);
    MPI_Comm_set_errhandler(world, handler);
    bool caught = throws(MPI_ERR_RANK, [&] { MPI_Send(out, 1, MPI_INT, 99, 0, world); }) &&
                  throws(MPI_ERR_TRUNCATE, [&] {
                      MPI_Sendrecv(out, 2, MPI_INT, rank, 0, &in, 1, MPI_INT, rank, 0, world, MPI_STATUS_IGNORE);
                  });
    MPI_Barrier(world);
    MPI_Errhandler_free(&handler);
    MPI_Finalize();
    if (caught && rank == 0) std::puts("caught");
    return !caught;
}
