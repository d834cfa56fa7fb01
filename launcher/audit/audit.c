/* The loader module that pmrun names in LD_AUDIT (see rtld-audit(7)).
 *
 * It answers the loader's search for an MPICH-ABI library with pmrt's, ahead of RPATH and also for dlopen, and it
 * stops a program that loads Open MPI, whose ABI is another. */
#include "module.h"

#include <sys/uio.h>

/* Where this file is, relative to the directory of the libraries. */
static const char MODULE[] = "pmrt/audit.so";
/* A shell's status for a program that was found but cannot run. */
enum { CANNOT_EXECUTE = 126 };

static char mpich_face[PATH_MAX];
static char standard_face[PATH_MAX];
static char fortran_layer[PATH_MAX];
static const char *program = "the program";
static bool keeps_its_mpi;
static bool libraries_loaded;
static bool main_started;

static const char *file_name(const char *path)
{
    const char *name = path;
    for (; *path; path++)
        if (*path == '/')
            name = path + 1;
    return name;
}

static bool is_named(const char *path, const char *name)
{
    const char *rest = after(file_name(path), name);
    return rest && !*rest;
}

/* Also true of the fully versioned file, such as libmpi.so.12.4.0. */
static bool has_soname(const char *path, const char *soname)
{
    const char *rest = after(file_name(path), soname);
    return rest && (!*rest || *rest == '.');
}

static void join(char path[PATH_MAX], const char *directory, size_t length, const char *name)
{
    if (length + span(name, 0) >= PATH_MAX)
        return;
    while (length--)
        *path++ = *directory++;
    while ((*path++ = *name++))
        ;
}

static void find_libraries(const char *modules)
{
    const size_t tail = sizeof MODULE - 1;
    while (*modules) {
        size_t length = span(modules, ':');
        if (length > tail && after(modules + length - tail, MODULE)) {
            join(mpich_face, modules, length - tail, "libpmrt.so");
            join(standard_face, modules, length - tail, "libmpi_abi.so.1");
            join(fortran_layer, modules, length - tail, "libpmrt-fortran.so");
            return;
        }
        modules += length + (modules[length] == ':');
    }
}

/* glibc hands main's arguments to constructors. */
__attribute__((constructor)) static void start(int argc, char **argv, char **environment)
{
    if (argc > 0)
        program = argv[0];
    remember_start(argv, environment);
    for (; *environment; environment++) {
        const char *modules = after(*environment, "LD_AUDIT=");
        if (modules)
            find_libraries(modules);
        keeps_its_mpi |= after(*environment, "PMRT_KEEP_MPI=") != NULL;
    }
}

static struct iovec piece(const char *text)
{
    return (struct iovec){.iov_base = (void *)text, .iov_len = span(text, 0)};
}

static void refuse_open_mpi(const char *path)
{
    if (!has_soname(path, "libmpi.so.40") && !has_soname(path, "libmpi.so.20"))
        return;
    struct iovec message[] = {
        piece("pmrun: "),
        piece(program),
        piece(" is linked to Open MPI ("),
        piece(file_name(path)),
        piece("), whose ABI pmrt does not have. Rebuild it with pmrt's mpicc, or use its MPICH build.\n"),
    };
    system_call(SYS_writev, 2, (long)message, sizeof message / sizeof *message, 0);
    system_call(SYS_exit_group, CANNOT_EXECUTE, 0, 0, 0);
}

unsigned int la_version(unsigned int offered)
{
    return offered < LAV_CURRENT ? offered : LAV_CURRENT;
}

void la_preinit(__attribute__((unused)) uintptr_t *cookie)
{
    main_started = true;
}

char *la_objsearch(const char *name, __attribute__((unused)) uintptr_t *cookie, unsigned int stage)
{
    if (stage != LA_SER_ORIG || !*mpich_face || keeps_its_mpi)
        return (char *)name;
    /* libpmrt.so too: the ranks must speak the same version as the pmrun that started them. */
    if (has_soname(name, "libmpi.so.12") || has_soname(name, "libmpich.so.12") || is_named(name, "libmpi.so") ||
        is_named(name, "libmpich.so") || is_named(name, "libpmrt.so"))
        return mpich_face;
    if (has_soname(name, "libmpi_abi.so.1") || is_named(name, "libmpi_abi.so"))
        return standard_face;
    if (is_named(name, "libpmrt-fortran.so"))
        return fortran_layer;
    /* A later search may be a dlopen that only probes, so that one is judged by what it finds. */
    if (!main_started)
        refuse_open_mpi(name);
    return (char *)name;
}

/* Once the start-up libraries are all there, constructors may run, and the program cannot start over. */
void la_activity(__attribute__((unused)) uintptr_t *cookie, unsigned int flag)
{
    libraries_loaded |= flag == LA_ACT_CONSISTENT;
}

unsigned int la_objopen(struct link_map *object, Lmid_t space, __attribute__((unused)) uintptr_t *cookie)
{
    refuse_open_mpi(object->l_name);
    if (space == LM_ID_BASE && !libraries_loaded)
        make_room_for_thread_storage(object);
    return 0;
}
