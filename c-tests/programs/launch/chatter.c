/* Writes long lines in small pieces on both streams, so that only the launcher can keep them whole. */
#include "check.h"
#include <unistd.h>

int main(void) {
    char line[3000];
    uint64_t seed = atoi(getenv("PMI_RANK"));
    memset(line, 'a' + seed, sizeof line - 1);
    line[sizeof line - 1] = '\n';
    for (int nth = 0; nth < 200; nth++)
        for (size_t at = 0; at < sizeof line;) {
            size_t piece = 1 + random_below(&seed, 1000);
            ssize_t written = write(1 + nth % 2, line + at, piece < sizeof line - at ? piece : sizeof line - at);
            CHECK(written > 0);
            at += written;
        }
}
