/* Counts the solutions of the N-queens problem by work stealing, with no termination protocol: the search is over
 * when pm_wait returns PM_TERMINATED.
 *
 * A rank that runs dry asks its two neighbours for work, once. A neighbour that has none remembers the request, so
 * idle ranks fall silent. Usage: pmrun -n 4 work_stealing [N] */
#include <pm.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { LARGEST = 20, NODES_BETWEEN_LOOKS = 4096 };

/* The squares of the next row that are under attack, one bit each. */
struct board {
    unsigned columns, left, right;
};

struct message {
    enum { REQUEST, WORK, TOTAL } kind;
    /* Of a request, and of the work that answers it: which neighbour of the thief is asked. */
    int side;
    struct board board;
    long solutions;
};

static pm_channel *channel;
static struct board stack[LARGEST * LARGEST];
static int depth;
static unsigned full_row;
static long solutions;
static bool asked[2], owed[2];

static void check(int code) {
    if (code == PM_SUCCESS) return;
    fprintf(stderr, "work_stealing: %s\n", pm_strerror(code));
    pm_abort(1);
}

static int neighbour(int side) { return (pm_rank() + (side ? 1 : pm_size() - 1)) % pm_size(); }

/* Only a few messages are ever on their way, so there is always room. */
static void post(int dest, struct message message) {
    void *buffer;
    check(pm_get_send_buf(channel, dest, sizeof message, &buffer));
    *(struct message *)buffer = message;
    check(pm_send(channel));
}

static void read_messages(void) {
    void *buffer;
    while (pm_receive(channel, &buffer, NULL, NULL) == PM_SUCCESS) {
        struct message message = *(struct message *)buffer;
        check(pm_put_receive_buf(channel));
        if (message.kind == REQUEST) owed[message.side] = true;
        if (message.kind == TOTAL) solutions += message.solutions;
        if (message.kind == WORK) {
            asked[message.side] = false;
            stack[depth++] = message.board;
        }
    }
}

static void search_a_little(void) {
    for (int nodes = 0; depth > 0 && nodes < NODES_BETWEEN_LOOKS; nodes++) {
        struct board board = stack[--depth];
        solutions += board.columns == full_row;
        for (unsigned open = full_row & ~(board.columns | board.left | board.right); open; open &= open - 1) {
            unsigned queen = open & -open;
            stack[depth++] = (struct board){board.columns | queen, (board.left | queen) << 1, (board.right | queen) >> 1};
        }
    }
}

/* The bottom of the stack is the largest piece of work. */
static void share(void) {
    for (int side = 0; side < 2; side++) {
        if (!owed[side] || depth < 2) continue;
        post(neighbour(!side), (struct message){.kind = WORK, .side = side, .board = stack[0]});
        owed[side] = false;
        depth--;
        for (int at = 0; at < depth; at++) stack[at] = stack[at + 1];
    }
}

static void ask(void) {
    for (int side = 0; side < 2; side++) {
        if (!asked[side]) post(neighbour(side), (struct message){.kind = REQUEST, .side = side});
        asked[side] = true;
    }
}

static void work_until_terminated(void) {
    for (;;) {
        read_messages();
        search_a_little();
        share();
        if (depth > 0) continue;
        ask();
        int code = pm_wait(channel);
        if (code == PM_TERMINATED) return;
        check(code);
    }
}

int main(int argc, char **argv) {
    int queens = argc > 1 ? atoi(argv[1]) : 12;
    if (queens < 1 || queens > LARGEST) {
        fprintf(stderr, "work_stealing: the number of queens is 1 to %d\n", LARGEST);
        return 2;
    }
    check(pm_init());
    check(pm_open_channel(0, &channel));
    full_row = (1u << queens) - 1;
    if (pm_rank() == 0) stack[depth++] = (struct board){0};
    work_until_terminated();

    /* The channel can be used again, and the same service ends the adding up. */
    if (pm_rank() != 0) post(0, (struct message){.kind = TOTAL, .solutions = solutions});
    work_until_terminated();
    if (pm_rank() == 0) printf("%d queens: %ld solutions\n", queens, solutions);
    check(pm_finalize());
}
