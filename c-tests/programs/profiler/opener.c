/* Has no MPI of its own: it opens a library as Python does, and runs that library's main. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    if (!library) return fprintf(stderr, "%s\n", dlerror()), 1;
    int (*run)(int, char **) = (int (*)(int, char **))dlsym(library, "main");
    return run(argc - 1, argv + 1);
}
