// An error handler may throw through the library, which goes on working.
#include <mpi.h>

#include <initializer_list>

struct Failure {
    int code;
};

static void throw_failure(MPI_Comm *, int *code, ...) { throw Failure{*code}; }

int main() {
    MPI_Errhandler handler;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_create_errhandler(throw_failure, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Errhandler_free(&handler);
    int caught = 0;
    for (auto send : {MPI_Send, MPI_Ssend, PMPI_Send}) {
        try {
            send(nullptr, 0, MPI_INT, 99, 0, MPI_COMM_WORLD);
        } catch (const Failure &failure) {
            int error_class;
            MPI_Error_class(failure.code, &error_class);
            caught += error_class == MPI_ERR_RANK;
        }
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return caught != 3;
}
