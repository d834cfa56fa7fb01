/* Messages whose sender goes straight to MPI_Finalize still reach a receiver that comes late. */
#include "mpi_check.h"

enum { SHORT = 3000, LONG = 1 << 20 };
static char message[LONG], room[LONG + MPI_BSEND_OVERHEAD];

int main(void) {
    MPI_Init(NULL, NULL);
    rank = rank_in(WORLD);
    size = size_of(WORLD);
    if (rank != 0) {
        MPI_Request request;
        fill_pattern(message, LONG, rank);
        MPI_Buffer_attach(room, sizeof room);
        MPI_Bsend(message, LONG, MPI_BYTE, 0, 0, WORLD);
        for (int at = 0; at <= SHORT; at++) {
            MPI_Isend(message, at < SHORT ? 100 : LONG, MPI_BYTE, 0, 1, WORLD, &request);
            MPI_Request_free(&request);
        }
    } else {
        sleep_ms(200);
        for (int source = 1; source < size; source++)
            for (int at = 0; at < SHORT + 2; at++) {
                MPI_Status status;
                MPI_Recv(message, LONG, MPI_BYTE, source, MPI_ANY_TAG, WORLD, &status);
                CHECK_PATTERN(message, at && at <= SHORT ? 100 : LONG, source);
            }
        puts("all arrived");
    }
    MPI_Finalize();
    return 0;
}
