/* Stands for a daemon of another version on the abstract socket that is named: it answers each
 * client with a header of protocol 1, and ends when it is told to in that protocol. */
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

int main(int argc, char **argv) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (argc != 2 || strlen(argv[1]) >= sizeof address.sun_path - 1) return 2;
    strcpy(address.sun_path + 1, argv[1]);
    socklen_t length = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(argv[1]);
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    if (bind(listener, (struct sockaddr *)&address, length) || listen(listener, 8)) return 1;
    puts("listening");
    fflush(stdout);
    static const char stop[] = "pmrt\1\0\0\0\6\0\0\0\"Stop\"";
    for (char heard[sizeof stop] = ""; memcmp(heard, stop, sizeof stop);) {
        int client = accept(listener, NULL, NULL);
        recv(client, heard, sizeof stop - 1, 0);
        send(client, stop, sizeof stop - 1, MSG_NOSIGNAL);
    }
    return close(listener);
}
