/* Opens the builds of plugin.F90 that are named, each apart from the others, and counts its calls
 * as a tool would. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

static int reductions;

int MPI_Allreduce(const void *from, void *to, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
    reductions++;
    return PMPI_Allreduce(from, to, count, type, op, comm);
}

int main(int argc, char **argv) {
    MPI_Init(NULL, NULL);
    for (int at = 1, total; at < argc; at++) {
        void *plugin = dlopen(argv[at], RTLD_NOW | RTLD_LOCAL);
        if (!plugin) return fprintf(stderr, "%s\n", dlerror());
        ((void (*)(int *))dlsym(plugin, "count_ranks"))(&total);
        printf("%d ", total);
    }
    printf("in %d calls\n", reductions);
    return MPI_Finalize();
}
