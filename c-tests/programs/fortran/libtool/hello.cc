#include <cstdio>
#include <mpi.h>

extern "C" int count_ranks();

int main()
{
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Init(nullptr, nullptr);
    MPI_Get_library_version(library, &length);
    std::printf("%d on %.4s\n", count_ranks(), library);
    return MPI_Finalize();
}
