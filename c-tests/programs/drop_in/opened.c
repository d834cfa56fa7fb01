/* Reaches MPI only through the library that it opens, as Python does. */
#include <dlfcn.h>

#include "check.h"

int main(int argc, char **argv) {
    CHECK_EQ(argc, 2);
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    if (!library) FAIL("%s", dlerror());
    int (*identify)(void) = (int (*)(void))dlsym(library, "identify");
    CHECK(identify);
    return identify();
}
