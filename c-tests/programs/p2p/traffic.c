/* Seeded random traffic between all pairs. Every rank derives the same plan and plays its part. */
#include "ring.h"

enum { ROUNDS = 40, MESSAGES = 120, TAGS = 3 };

struct message {
    int from, to, tag, bytes, synchronous, probed;
    char *sent, *received;
};

static struct message draw(uint64_t *random) {
    struct message message = {0};
    message.from = (int)random_below(random, size);
    message.to = (int)random_below(random, size);
    message.tag = (int)random_below(random, TAGS);
    message.bytes = (int)random_below(random, 2u << random_below(random, 19));
    message.synchronous = !random_below(random, 4);
    message.probed = !random_below(random, 5);
    return message;
}

static void start_send(struct message *message, int seed, MPI_Request *request) {
    message->sent = allocate(message->bytes);
    fill_pattern(message->sent, message->bytes, seed);
    (message->synchronous ? MPI_Issend : MPI_Isend)(message->sent, message->bytes, MPI_BYTE, message->to,
                                                    message->tag, WORLD, request);
}

/* A probe may block, but only for a send that is earlier in the plan, so there is no cycle. */
static void start_receive(struct message *message, MPI_Request *request) {
    message->received = allocate(message->bytes);
    if (message->probed) {
        MPI_Message match;
        MPI_Status status;
        MPI_Mprobe(message->from, MPI_ANY_TAG, WORLD, &match, &status);
        check_envelope(&status, message->from, message->tag, message->bytes);
        MPI_Imrecv(message->received, message->bytes, MPI_BYTE, &match, request);
    } else {
        MPI_Irecv(message->received, message->bytes, MPI_BYTE, message->from, message->tag, WORLD, request);
    }
}

static void play(uint64_t random) {
    struct message plan[MESSAGES];
    MPI_Request requests[2 * MESSAGES];
    for (int at = 0; at < MESSAGES; at++) {
        plan[at] = draw(&random);
        requests[2 * at] = requests[2 * at + 1] = MPI_REQUEST_NULL;
        if (plan[at].from == rank) start_send(plan + at, at, requests + 2 * at);
        if (plan[at].to == rank) start_receive(plan + at, requests + 2 * at + 1);
    }
    for (;;) {
        MPI_Status status;
        int index;
        MPI_Waitany(2 * MESSAGES, requests, &index, &status);
        if (index == MPI_UNDEFINED) return;
        struct message *message = plan + index / 2;
        if (index % 2) {
            check_envelope(&status, message->from, message->tag, message->bytes);
            CHECK_PATTERN(message->received, message->bytes, index / 2);
            free(message->received);
        } else {
            memset(message->sent, 0, message->bytes);
            free(message->sent);
        }
    }
}

static void random_traffic(void) {
    for (uint64_t seed = 1; seed <= ROUNDS; seed++) play(seed);
}

TEST_MAIN(CASE(random_traffic))
