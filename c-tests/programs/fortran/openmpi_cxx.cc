// What Open MPI's MPI:: classes leave to their library.
#include <mpi.h>

#include <cassert>
#include <cstdio>
#include <cstring>

static int rank, size, deleted, reported;

// Through a reference, so that the calls are virtual.
static __attribute__((noipa)) void objects(const MPI::Comm &world, const MPI::Datatype &complex, const MPI::Op &sum) {
    rank = world.Get_rank();
    size = world.Get_size();
    assert(dynamic_cast<const MPI::Intracomm *>(&world) && MPI::COMM_SELF.Get_size() == 1);
    assert(complex.Get_size() == 16 && sum.Is_commutative());
    int total = 1;
    world.Allreduce(MPI::IN_PLACE, &total, 1, MPI::INT, sum);
    assert(total == size);
    MPI::Datatype pair = MPI::TWOINT.Dup();
    pair.Free();
    assert(pair == MPI::DATATYPE_NULL && MPI::Intracomm() == MPI::COMM_NULL);
}

static void add(const void *in, void *inout, int count, const MPI::Datatype &datatype) {
    assert(datatype == MPI::LONG && datatype.Get_size() == sizeof(long));
    for (int at = 0; at < count; at++)
        static_cast<long *>(inout)[at] += static_cast<const long *>(in)[at];
}

static void operators() {
    MPI::Op op;
    op.Init(add, true);
    long mine[] = {1, 2}, sums[2];
    MPI::COMM_WORLD.Allreduce(mine, sums, 2, MPI::LONG, op);
    assert(sums[0] == size && sums[1] == 2 * size);
    op.Free();
}

static int forget_ring(MPI::Comm &comm, int, void *value, void *state) {
    assert(dynamic_cast<MPI::Cartcomm *>(&comm) && value == &rank && state == &size);
    deleted++;
    return MPI::SUCCESS;
}

static int keep_type(const MPI::Datatype &datatype, int, void *, const void *, void *copy, bool &flag) {
    *static_cast<void **>(copy) = &size;
    flag = datatype.Get_size() == 1;
    return MPI::SUCCESS;
}

static void attributes() {
    bool periodic = true;
    MPI::Cartcomm ring = MPI::COMM_WORLD.Create_cart(1, &size, &periodic, false);
    ring.Set_attr(MPI::Comm::Create_keyval(MPI_COMM_DUP_FN, forget_ring, &size), &rank);
    ring.Dup().Free();
    ring.Free();
    assert(deleted == 2);

    int keyval = MPI::Datatype::Create_keyval(keep_type, MPI_TYPE_NULL_DELETE_FN, nullptr);
    MPI::Datatype first = MPI::CHAR.Dup();
    first.Set_attr(keyval, &rank);
    void *value;
    assert(first.Dup().Get_attr(keyval, &value) && value == &size);
}

static void on_window(MPI::Win &win, int *code, ...) { reported = win.Get_group().Get_size() * *code; }
static void on_comm(MPI::Comm &comm, int *code, ...) { reported = comm.Get_size() * MPI::Get_error_class(*code); }

static void errors() {
    MPI::Intracomm comm = MPI::COMM_WORLD.Dup();
    comm.Set_errhandler(MPI::Comm::Create_errhandler(on_comm));
    assert(MPI_Send(nullptr, 0, MPI_INT, 99, 0, comm) != MPI_SUCCESS && reported == size * MPI::ERR_RANK);

    MPI::Win win = MPI::Win::Create(nullptr, 0, 1, MPI::INFO_NULL, comm);
    win.Set_errhandler(MPI::Win::Create_errhandler(on_window));
    win.Call_errhandler(MPI::ERR_DISP);
    assert(reported == size * MPI::ERR_DISP);
    win.Free();
    assert(win == MPI::WIN_NULL);

    comm.Set_errhandler(MPI::ERRORS_THROW_EXCEPTIONS);
    try {
        comm.Send(nullptr, 0, MPI::INT, 0, -7);
        assert(!"thrown");
    } catch (const MPI::Exception &thrown) {
        MPI::Exception copy = thrown;
        assert(copy.Get_error_class() == MPI::ERR_TAG && std::strstr(copy.Get_error_string(), "tag"));
    }
}

static int query(void *, MPI::Status &status) {
    status.Set_tag(12);
    status.Set_elements(MPI::INT, 3);
    return MPI::SUCCESS;
}

static void generalized_requests() {
    auto count_call = [](void *calls) { return ++*static_cast<int *>(calls), MPI::SUCCESS; };
    auto cancel = [](void *calls, bool complete) { return *static_cast<int *>(calls) += complete ? 0 : 10, MPI::SUCCESS; };
    int calls = 0;
    MPI::Grequest request = MPI::Grequest::Start(query, count_call, cancel, &calls);
    request.Cancel();
    request.Complete();
    MPI::Status status;
    request.Wait(status);
    assert(calls == 11 && status.Get_tag() == 12 && status.Get_count(MPI::INT) == 3);
}

static void negate(void *user, MPI::Datatype &datatype, int count, void *file, MPI::Offset position, void *) {
    assert(datatype == MPI::INT && count == 1);
    *static_cast<int *>(file) = -static_cast<int *>(user)[position];
}

static void extent_of(const MPI::Datatype &datatype, MPI::Aint &extent, void *) { extent = datatype.Get_size(); }

static void files() {
    MPI::Register_datarep("negated", MPI_CONVERSION_FN_NULL, negate, extent_of, nullptr);
    char name[] = {char('a' + rank), 0};
    MPI::File file = MPI::File::Open(MPI::COMM_SELF, name, MPI::MODE_CREATE | MPI::MODE_RDWR, MPI::INFO_NULL);
    file.Set_view(0, MPI::INT, MPI::INT, "negated", MPI::INFO_NULL);
    int value = 5;
    file.Write_at(0, &value, 1, MPI::INT);
    file.Read_at(0, &value, 1, MPI::INT);
    file.Close();
    assert(value == -5 && file == MPI::FILE_NULL);
}

int main() {
    MPI::Init();
    objects(MPI::COMM_WORLD, MPI::DOUBLE_COMPLEX, MPI::SUM);
    operators();
    attributes();
    errors();
    generalized_requests();
    files();
    if (rank == 0)
        std::puts("ok");
    MPI::Finalize();
}
