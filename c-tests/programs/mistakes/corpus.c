/* corpus CASE right|wrong SEED: a mistake or its correct twin, on three or more ranks.
 * The seed chooses the communicator, the culprit, the root, the count and the calls that come before.
 * A report has to name every line that ends with the case's name. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

#define CASE(name) if (!strcmp(argv[1], #name) && ++known)
#define IGNORE MPI_STATUS_IGNORE
enum { MOST = 6000, MOST_RANKS = 8 };

static int in[MOST * MOST_RANKS], out[2 * MOST * MOST_RANKS];

static void add(void *from, void *to, int *count, MPI_Datatype *type) {
    (void)type;
    for (int i = 0; i < *count; i++) ((int *)to)[i] += ((int *)from)[i];
}

int main(int argc, char **argv) {
    int rank, size, known = 0, wrong = !strcmp(argv[2], "wrong");
    MPI_Comm comm = MPI_COMM_WORLD;
    MPI_Request r[2];
    MPI_Win win = MPI_WIN_NULL;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    srand(atoi(argv[3]));
    if (rand() % 2) MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &comm);
    MPI_Comm_rank(comm, &rank);
    const int counts[] = {1, 2, 7, 200, MOST}, n = counts[rand() % 5];
    const int culprit = rand() % size, root = (culprit + 1) % size, third = (culprit + 2) % size;
    const int me = rank == culprit, errs = wrong && me;
    for (int before = rand() % 100; before > 0; before--) {
        if (rand() % 2) MPI_Bcast(in, 3, MPI_INT, rand() % size, comm);
        else MPI_Allreduce(in, out, 1, MPI_INT, MPI_MIN, comm);
    }
    if (!strncmp(argv[1], "rma", 3)) MPI_Win_create(out, sizeof out, sizeof(int), MPI_INFO_NULL, comm, &win);

    CASE(kind) {
        if (errs) MPI_Gather(in, n, MPI_INT, out, n, MPI_INT, root, comm); /* kind */
        else MPI_Reduce(in, out, n, MPI_INT, MPI_SUM, root, comm); /* kind */
    }
    CASE(order) {
        if (errs) MPI_Barrier(comm); /* order */
        MPI_Allreduce(in, out, n, MPI_INT, MPI_SUM, comm); /* order */
        if (!errs) MPI_Barrier(comm);
    }
    CASE(constructor) {
        MPI_Comm copy;
        if (!errs) MPI_Allgather(in, n, MPI_INT, out, n, MPI_INT, comm); /* constructor */
        MPI_Comm_dup(comm, &copy); /* constructor */
        MPI_Comm_free(&copy);
    }
    CASE(root) MPI_Bcast(in, n, MPI_INT, errs ? culprit : root, comm); /* root */
    CASE(operator) MPI_Allreduce(in, out, n, MPI_INT, errs ? MPI_MAX : MPI_SUM, comm); /* operator */
    CASE(count) MPI_Reduce(in, out, n + errs, MPI_INT, MPI_SUM, root, comm); /* count */
    CASE(element) MPI_Scan(in, out, n, errs ? MPI_FLOAT : MPI_INT, MPI_SUM, comm); /* element */
    CASE(started) {
        MPI_Iallreduce(in, out, n, MPI_INT, errs ? MPI_PROD : MPI_SUM, comm, r); /* started */
        MPI_Wait(r, IGNORE);
    }
    CASE(short_bcast) MPI_Bcast(in, wrong && !me ? 2 : 1, MPI_INT, culprit, comm); /* short_bcast */
    CASE(short_gatherv) {
        int each[MOST_RANKS], at[MOST_RANKS];
        for (int i = 0; i < size; i++) each[i] = n, at[i] = i * n;
        MPI_Gatherv(in, n - errs, MPI_INT, out, each, at, MPI_INT, root, comm); /* short_gatherv */
    }
    CASE(unjoined) if (me || !wrong) MPI_Bcast(in, 1, MPI_INT, culprit, comm); /* unjoined */
    CASE(harmless) {
        MPI_Op op;
        MPI_Op_create(add, 1, &op);
        MPI_Bcast(in, errs ? 4 * n : n, errs ? MPI_BYTE : MPI_INT, root, comm);
        MPI_Allreduce(in, out, n, errs ? MPI_INT32_T : MPI_INT, MPI_SUM, comm);
        MPI_Allreduce(in, out, 0, errs ? MPI_FLOAT : MPI_INT, MPI_SUM, comm);
        MPI_Allreduce(in, out, n, MPI_INT, op, comm);
        MPI_Op_free(&op);
    }

    CASE(alltoallv) {
        int each[MOST_RANKS], at[MOST_RANKS];
        for (int i = 0; i < size; i++) each[i] = n, at[i] = i * n;
        MPI_Alltoallv(in, each, at, errs ? MPI_FLOAT : MPI_INT, out, each, at, MPI_INT, comm); /* alltoallv */
    }
    CASE(type) {
        if (me) MPI_Send(in, n, wrong ? MPI_FLOAT : MPI_INT, root, 1, comm); /* type */
        if (rank == root) MPI_Recv(out, n + 1, MPI_INT, culprit, 1, comm, IGNORE); /* type */
    }
    CASE(fields) {
        MPI_Datatype record, types[] = {MPI_INT, errs ? MPI_INT : MPI_FLOAT};
        MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 4}, types, &record);
        MPI_Type_commit(&record);
        if (me) MPI_Send_init(in, n, record, root, 1, comm, r); /* fields */
        if (rank == root) MPI_Recv_init(out, n, record, culprit, 1, comm, r); /* fields */
        if (me || rank == root) MPI_Start(r), MPI_Wait(r, IGNORE), MPI_Request_free(r);
        MPI_Type_free(&record);
    }
    CASE(lost) {
        if (me) MPI_Send(in, n, MPI_INT, root, 1, comm); /* lost */
        if (rank == root && !wrong) MPI_Recv(out, n, MPI_INT, culprit, 1, comm, IGNORE);
    }
    CASE(unwaited) {
        if (me) MPI_Isend(in, n, MPI_INT, root, 1, comm, r); /* unwaited */
        if (me && !wrong) MPI_Wait(r, IGNORE);
        if (rank == root) MPI_Recv(out, n, MPI_INT, culprit, 1, comm, IGNORE);
    }
    CASE(leak) {
        MPI_Datatype row;
        MPI_Group group;
        MPI_Type_contiguous(n, MPI_INT, &row); /* leak */
        MPI_Comm_group(comm, &group); /* leak */
        MPI_Recv_init(out, n, MPI_INT, root, 1, comm, r); /* leak */
        if (!errs) MPI_Type_free(&row), MPI_Group_free(&group), MPI_Request_free(r);
    }
    CASE(overlap) {
        MPI_Datatype column;
        MPI_Type_vector(n, 1, 2, MPI_INT, &column);
        MPI_Type_commit(&column);
        if (me) MPI_Irecv(out, 1, column, root, 1, comm, r); /* overlap */
        if (me) MPI_Irecv(out + (wrong ? 2 * (n - 1) : 1), 1, column, root, 2, comm, r + 1); /* overlap */
        if (me) MPI_Waitall(2, r, MPI_STATUSES_IGNORE);
        for (int tag = 1; tag <= 2 && rank == root; tag++) MPI_Send(in, n, MPI_INT, culprit, tag, comm);
        MPI_Type_free(&column);
    }
    CASE(send_changed) {
        if (me) MPI_Isend(in, n, MPI_INT, root, 1, comm, r); /* send_changed */
        in[wrong ? n - 1 : n]++;
        if (me) MPI_Wait(r, IGNORE); /* send_changed */
        if (rank == root) MPI_Recv(out, n, MPI_INT, culprit, 1, comm, IGNORE);
    }
    CASE(receive_changed) {
        MPI_Iallreduce(in, out, n, MPI_INT, MPI_SUM, comm, r); /* receive_changed */
        out[errs ? 0 : n] += 5;
        MPI_Wait(r, IGNORE); /* receive_changed */
    }
    CASE(race) {
        if (me) MPI_Send(in, n, MPI_INT, root, 1, comm); /* race */
        if (rank == root) MPI_Recv(out, n, MPI_INT, MPI_ANY_SOURCE, 1, comm, IGNORE); /* race */
        if (!wrong) MPI_Barrier(comm);
        if (rank == third) MPI_Send(in, n, MPI_INT, root, 1, comm); /* race */
        if (rank == root) MPI_Recv(out, n, MPI_INT, MPI_ANY_SOURCE, 1, comm, IGNORE);
    }
    CASE(rma_fence) {
        MPI_Win_fence(0, win);
        if (me) MPI_Put(in, n, MPI_INT, root, 0, n, MPI_INT, win); /* rma_fence */
        if (!wrong) MPI_Win_fence(0, win);
        if (rank == third) MPI_Get(in, n, MPI_INT, root, n - 1, n, MPI_INT, win); /* rma_fence */
        MPI_Accumulate(in + MOST, 1, MPI_INT, root, 2 * MOST, 1, MPI_INT, MPI_SUM, win);
        MPI_Win_fence(0, win);
    }
    CASE(rma_locks) if (me || rank == third) {
        MPI_Win_lock(errs || !me ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, root, 0, win);
        MPI_Put(in, n, MPI_INT, root, 0, n, MPI_INT, win); /* rma_locks */
        MPI_Win_unlock(root, win);
    }
    CASE(rma_flush) if (me) {
        MPI_Win_lock_all(0, win);
        MPI_Put(in, n, MPI_INT, root, 0, n, MPI_INT, win); /* rma_flush */
        if (!wrong) MPI_Win_flush(root, win);
        MPI_Get(in + MOST, 1, MPI_INT, root, 0, 1, MPI_INT, win); /* rma_flush */
        MPI_Win_unlock_all(win);
    }
    CASE(rma_origin) {
        MPI_Win_fence(0, win);
        if (me) MPI_Get(in, n, MPI_INT, root, 0, n, MPI_INT, win); /* rma_origin */
        if (me) MPI_Put(in + n - wrong, n, MPI_INT, third, 0, n, MPI_INT, win); /* rma_origin */
        MPI_Win_fence(0, win);
    }

    if (win != MPI_WIN_NULL) MPI_Win_free(&win);
    if (comm != MPI_COMM_WORLD) MPI_Comm_free(&comm);
    MPI_Finalize();
    return known ? 0 : 2;
}
