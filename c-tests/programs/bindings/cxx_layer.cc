// MPICH's own C++ library, whose callbacks are called through hooks, works on top of pmrt.
#include <mpi.h>

#include <cstdio>

static int handled, deleted;

static void handle(MPI::Comm &, int *code, ...) { handled += MPI::Get_error_class(*code) == MPI_ERR_RANK; }

static int count_deletion(MPI::Comm &, int, void *, void *) {
    deleted++;
    return MPI_SUCCESS;
}

static void add(const void *in, void *inout, int, const MPI::Datatype &) {
    *static_cast<int *>(inout) += *static_cast<const int *>(in);
}

int main() {
    MPI::Init();
    MPI::Intracomm first = MPI::COMM_WORLD.Dup();
    first.Set_errhandler(MPI::Comm::Create_errhandler(handle));
    first.Send(nullptr, 0, MPI::INT, 99, 0);
    first.Set_attr(MPI::Comm::Create_keyval(MPI::Comm::DUP_FN, count_deletion, nullptr), &first);
    first.Dup().Free();
    first.Free();

    int thrown = 0, one = 1, sum = 0, len;
    MPI::COMM_WORLD.Set_errhandler(MPI::ERRORS_THROW_EXCEPTIONS);
    try {
        MPI::COMM_WORLD.Send(nullptr, 0, MPI::INT, 0, -7);
    } catch (MPI::Exception &exception) {
        thrown = exception.Get_error_class();
    }
    MPI::Op op;
    op.Init(add, true);
    MPI::COMM_WORLD.Allreduce(&one, &sum, 1, MPI::INT, op);

    static char library[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Get_library_version(library, &len);
    std::printf("%.4s %d %d %d %d\n", library, handled, thrown == MPI_ERR_TAG, deleted, sum);
    MPI::Finalize();
}
