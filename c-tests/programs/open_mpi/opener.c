/* Opens an MPI by its name or path, as the bindings of Julia do, and prints its version. */
#include <dlfcn.h>

#include "check.h"

int main(int argc, char **argv) {
    static char version[8192];
    int length;
    CHECK_EQ(argc, 2);
    void *library = dlopen(argv[1], RTLD_NOW);
    if (!library) FAIL("%s", dlerror());
    ((int (*)(char *, int *))dlsym(library, "MPI_Get_library_version"))(version, &length);
    puts(version);
    return 0;
}
