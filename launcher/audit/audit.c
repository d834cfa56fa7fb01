/* The loader module that pmrun names in LD_AUDIT (see rtld-audit(7)).
 *
 * It answers the loader's search for a library of MPICH, Open MPI or the standard ABI with pmrt's, ahead of RPATH and
 * also for dlopen. */
#include "module.h"

#include <fcntl.h>
#include <sys/uio.h>

/* Where this file is, relative to the directory of the libraries. */
static const char MODULE[] = "pmrt/audit.so";
static const char OPEN_MPI_SONAME[] = "libmpi.so.40";
/* A shell's status for a program that was found but cannot run. */
enum { CANNOT_EXECUTE = 126 };

size_t page_size;

/* The directory of the libraries, to which the name of one is appended. */
static char replacement[PATH_MAX];
static size_t directory_length;
static const char *program = "the program";
static bool keeps_its_mpi;
/* Whether this is the first of several ranks, which Open MPI could not bring together. */
static bool open_mpi_would_be_alone;
static bool has_open_mpi_face;
static bool libraries_loaded;

static void find_libraries(const char *modules)
{
    const size_t tail = sizeof MODULE - 1;
    while (*modules) {
        size_t length = span(modules, ':');
        if (length > tail && length < PATH_MAX - NAME_MAX && after(modules + length - tail, MODULE)) {
            for (directory_length = 0; directory_length < length - tail; directory_length++)
                replacement[directory_length] = modules[directory_length];
            return;
        }
        modules += length + (modules[length] == ':');
    }
}

/* glibc hands main's arguments to constructors. */
__attribute__((constructor)) static void start(int argc, char **argv, char **environment)
{
    bool is_first = false, is_only = false, has_pmix = false;
    if (argc > 0)
        program = argv[0];
    remember_start(argv, environment);
    for (; *environment; environment++) {
        const char *variable = *environment, *modules = after(variable, "LD_AUDIT=");
        if (modules)
            find_libraries(modules);
        /* Open MPI's mpirun sets the second for its ranks, and pmrun takes it away from its own. */
        keeps_its_mpi |= after(variable, "PMRT_KEEP_MPI=") || after(variable, "OMPI_COMMAND=");
        has_pmix |= after(variable, "PMIX_NAMESPACE=") != NULL;
        is_first |= equal(variable, "PMI_RANK=0");
        is_only |= equal(variable, "PMI_SIZE=1");
    }
    for (const ElfW(auxv_t) *entry = (void *)(environment + 1); entry->a_type != AT_NULL; entry++)
        if (entry->a_type == AT_PAGESZ)
            page_size = entry->a_un.a_val;
    /* This command describes Open MPI, through the insides of its library. */
    bool is_ompi_info = equal(file_name(program), "ompi_info");
    keeps_its_mpi |= is_ompi_info;
    open_mpi_would_be_alone = is_first && !is_only && !has_pmix && !is_ompi_info;
}

static struct iovec piece(const char *text)
{
    return (struct iovec){.iov_base = (void *)text, .iov_len = span(text, 0)};
}

static void say(const char *const pieces[])
{
    static struct iovec line[8];
    size_t count = 0;
    line[count++] = piece("pmrun: ");
    line[count++] = piece(program);
    line[count++] = piece(" ");
    while (*pieces && count < sizeof line / sizeof *line - 1)
        line[count++] = piece(*pieces++);
    line[count++] = piece("\n");
    system_call(SYS_writev, 2, (long)line, (long)count, 0);
}

void stop(const char *const pieces[])
{
    say(pieces);
    for (;;)
        system_call(SYS_exit_group, CANNOT_EXECUTE, 0, 0, 0);
}

static void refuse_old_open_mpi(const char *path)
{
    if (!keeps_its_mpi && has_soname(path, "libmpi.so.20"))
        stop((const char *[]){"is linked to Open MPI 2 (libmpi.so.20), whose ABI pmrt does not have. "
                              "Rebuild it with pmrt's mpicc.", NULL});
}

/* Whether the links at this path end at Open MPI's library. */
static bool leads_to_open_mpi(const char *path)
{
    static char link[] = "/proc/self/fd/0123456789", target[PATH_MAX];
    long file = system_call(SYS_openat, AT_FDCWD, (long)path, O_PATH | O_CLOEXEC, 0);
    if (file < 0)
        return false;
    *append_number(link + sizeof "/proc/self/fd/" - 1, (size_t)file) = 0;
    long length = system_call(SYS_readlinkat, AT_FDCWD, (long)link, (long)target, sizeof target - 1);
    system_call(SYS_close, file, 0, 0, 0);
    target[length > 0 ? length : 0] = 0;
    return has_soname(target, OPEN_MPI_SONAME);
}

unsigned int la_version(unsigned int offered)
{
    return offered < LAV_CURRENT ? offered : LAV_CURRENT;
}

char *la_objsearch(const char *name, __attribute__((unused)) uintptr_t *cookie, unsigned int stage)
{
    /* A later search may be a dlopen that only probes, so that one is judged by what it finds. */
    if (!libraries_loaded)
        refuse_old_open_mpi(name);
    const struct library *library = stage == LA_SER_ORIG ? library_named(name) : NULL;
    if (!library || !library->ours || !directory_length || keeps_its_mpi)
        return (char *)name;
    /* This name is every MPI's. A path tells whose is meant, and so does what the process has loaded already. */
    if (equal(library->name, "libmpi.so") && (file_name(name) == name ? has_open_mpi_face : leads_to_open_mpi(name)))
        library = library_named(OPEN_MPI_SONAME);
    has_open_mpi_face |= library->face == OPEN_MPI;
    *append(replacement + directory_length, library->ours) = 0;
    return replacement;
}

/* Once the start-up libraries are all there, constructors may run, and the program cannot start over. */
void la_activity(__attribute__((unused)) uintptr_t *cookie, unsigned int flag)
{
    libraries_loaded |= flag == LA_ACT_CONSISTENT;
}

unsigned int la_objopen(struct link_map *object, Lmid_t space, __attribute__((unused)) uintptr_t *cookie)
{
    refuse_old_open_mpi(object->l_name);
    if (keeps_its_mpi && open_mpi_would_be_alone && has_soname(object->l_name, OPEN_MPI_SONAME))
        say((const char *[]){"keeps Open MPI, which needs its own mpirun to form a job: each rank is alone in its "
                             "MPI_COMM_WORLD. Without --keep-mpi they run as one job on pmrt.", NULL});
    if (space != LM_ID_BASE)
        return 0;
    if (!libraries_loaded)
        make_room_for_thread_storage(object);
    if (!keeps_its_mpi)
        keep_faces_apart(object, !libraries_loaded);
    return 0;
}
