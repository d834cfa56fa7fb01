/* What stands in a wheel for each link to bin/pmrt, since a wheel cannot hold links: it runs the pmrt beside it
 * under the name that it was called by. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    static char path[PATH_MAX + sizeof "pmrt"];
    char *slash = readlink("/proc/self/exe", path, PATH_MAX) > 0 ? strrchr(path, '/') : NULL;
    if (slash) {
        strcpy(slash + 1, "pmrt");
        execv(path, argv);
    }
    fprintf(stderr, "%s: cannot run %s: %s\n", argc > 0 ? argv[0] : "pmrt", slash ? path : "pmrt (is /proc mounted?)",
            strerror(errno));
    return 127;
}
