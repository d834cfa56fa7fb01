/* The names of the libraries that pmrt stands in for. */
#include "module.h"

#define OPEN_MPI_LIBRARY(name, is_base) {name ".so.40", "pmrt/openmpi/" name ".so.40", OPEN_MPI, is_base}
#define OPEN_MPI_LAYER(name) OPEN_MPI_LIBRARY(name, false), {name ".so", "pmrt/openmpi/" name ".so.40", OPEN_MPI, false}

static const struct library LIBRARIES[] = {
    {"libmpi.so.12", "libpmrt.so", MPICH, true},
    {"libmpich.so.12", "libpmrt.so", MPICH, true},
    {"libmpi.so", "libpmrt.so", MPICH, true},
    {"libmpich.so", "libpmrt.so", MPICH, true},
    /* Our own too: the ranks must speak the same version as the pmrun that started them. */
    {"libpmrt.so", "libpmrt.so", MPICH, true},
    {"libpmrt-fortran.so", "libpmrt-fortran.so", MPICH, false},
    {"libmpifort.so.12", NULL, MPICH, false},
    {"libmpichfort.so.12", NULL, MPICH, false},
    {"libmpicxx.so.12", NULL, MPICH, false},
    {"libmpichcxx.so.12", NULL, MPICH, false},
    {"libmpi_abi.so.1", "libmpi_abi.so.1", STANDARD, true},
    {"libmpi_abi.so", "libmpi_abi.so.1", STANDARD, true},
    OPEN_MPI_LIBRARY("libmpi", true),
    OPEN_MPI_LAYER("libmpi_mpifh"),
    OPEN_MPI_LAYER("libmpi_usempi_ignore_tkr"),
    OPEN_MPI_LAYER("libmpi_usempif08"),
    OPEN_MPI_LAYER("libmpi_cxx"),
};

const char *file_name(const char *path)
{
    const char *name = path;
    for (; *path; path++)
        if (*path == '/')
            name = path + 1;
    return name;
}

bool has_soname(const char *path, const char *soname)
{
    const char *rest = after(file_name(path), soname);
    return rest && (!*rest || (*rest == '.' && rest[-1] >= '0' && rest[-1] <= '9'));
}

const struct library *library_named(const char *path)
{
    const char *name = file_name(path);
    for (size_t nth = 0; nth < sizeof LIBRARIES / sizeof *LIBRARIES; nth++)
        if (has_soname(name, LIBRARIES[nth].name))
            return &LIBRARIES[nth];
    return NULL;
}
