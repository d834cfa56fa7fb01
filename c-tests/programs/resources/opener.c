/* Runs a library as Python runs an extension, whose OpenMP runtime is then in no global scope. */
#include <dlfcn.h>

#include "check.h"

int main(int argc, char **argv) {
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    if (!library) FAIL("%s", dlerror());
    return ((int (*)(int, char **))dlsym(library, "run"))(argc - 1, argv + 1);
}
