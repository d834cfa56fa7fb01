/* The MPI twin of sms_mandelbrot.c. Rank 0 hands out the blocks between rows of its own. */
#include <mpi.h>

#include "mandelbrot.h"

static int side, *picture;

static int first_row(int block) {
    return share(side, block, BLOCKS);
}

static int *start_of(int block) {
    return picture + (size_t)side * first_row(block);
}

static int points_in(int block) {
    return side * (first_row(block + 1) - first_row(block));
}

/* A finished block has its number as its tag, and asks for the next. */
static void take_block(const MPI_Status *sent, int *next, int *busy) {
    MPI_Recv(start_of(sent->MPI_TAG), points_in(sent->MPI_TAG), MPI_INT, sent->MPI_SOURCE, sent->MPI_TAG,
             MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    int block = (*next)++;
    MPI_Send(&block, 1, MPI_INT, sent->MPI_SOURCE, 0, MPI_COMM_WORLD);
    *busy -= block >= BLOCKS;
}

static void lead(int size) {
    int next = size, busy = (size < BLOCKS ? size : BLOCKS) - 1, has_come;
    MPI_Status sent;
    for (int block = 0; block < BLOCKS; block = next++)
        for (int row = first_row(block); row < first_row(block + 1); row++) {
            draw_rows(picture, side, row, row + 1);
            MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &has_come, &sent);
            if (has_come) take_block(&sent, &next, &busy);
        }
    while (busy > 0) {
        MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &sent);
        take_block(&sent, &next, &busy);
    }
}

static void follow(int block) {
    while (block < BLOCKS) {
        draw_rows(picture, side, first_row(block), first_row(block + 1));
        MPI_Send(start_of(block), points_in(block), MPI_INT, 0, block, MPI_COMM_WORLD);
        MPI_Recv(&block, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

int main(int argc, char **argv) {
    int dynamic = is_dynamic(argc, argv), rank, size;
    side = argument(argc, argv, 2, 1024);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    picture = calloc((size_t)side * side, sizeof *picture);
    int *table = shares(side, side, size);
    MPI_Barrier(MPI_COMM_WORLD);
    double start = seconds();

    if (!dynamic) {
        draw_rows(picture, side, share(side, rank, size), share(side, rank + 1, size));
        MPI_Gatherv(rank == 0 ? MPI_IN_PLACE : picture + table[size + rank], table[rank], MPI_INT, picture, table,
                    table + size, MPI_INT, 0, MPI_COMM_WORLD);
    } else if (rank == 0) {
        lead(size);
    } else {
        follow(rank);
    }

    if (rank == 0) {
        print_picture(picture, side);
        report_time(start);
    }
    MPI_Finalize();
    return 0;
}
