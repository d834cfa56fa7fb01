/* asking HOW: prompts without flushing, before and after MPI_Init. With select, poll or epoll it
 * waits in that call before it reads. */
#include <mpi.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/select.h>

static void await_input(const char *how) {
    if (!strcmp(how, "select")) {
        fd_set set;
        FD_ZERO(&set);
        FD_SET(0, &set);
        select(1, &set, NULL, NULL, NULL);
    } else if (!strcmp(how, "poll")) {
        poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, -1);
    } else if (!strcmp(how, "epoll")) {
        struct epoll_event event = {.events = EPOLLIN};
        int set = epoll_create1(0);
        epoll_ctl(set, EPOLL_CTL_ADD, 0, &event);
        epoll_wait(set, &event, 1, -1);
    }
}

int main(int argc, char **argv) {
    int first, second;
    printf("first? ");
    if (scanf("%d", &first) != 1) return 1;
    MPI_Init(&argc, &argv);
    printf("second? ");
    if (strcmp(argv[1], "read")) fflush(stdout);
    await_input(argv[1]);
    if (scanf("%d", &second) != 1) return 1;
    printf("sum %d\n", first + second);
    MPI_Finalize();
}
