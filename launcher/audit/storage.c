/* Makes up for what an audit module does to thread-local storage.
 *
 * With such a module, glibc sizes the static block before it has seen the program's libraries. They must then fit
 * into a surplus of under 2 KiB, which jemalloc and ThreadSanitizer, for two, do not. A large surplus for everybody
 * would come out of every thread's stack. So a program that needs more is started over with just that, before any of
 * its code has run. */
#include "module.h"

#include <fcntl.h>

#if defined(__x86_64__)
enum { STATIC_REFERENCE = R_X86_64_TPOFF64 };
#else
enum { STATIC_REFERENCE = R_AARCH64_TLS_TPREL };
#endif

static const char TUNABLES[] = "GLIBC_TUNABLES=";
static const char SURPLUS[] = "glibc.rtld.optional_static_tls=";
/* The default of that tunable. Up to this much may go to start-up libraries, and as much stays for dlopen. */
enum { SPARE = 512 };

static char **arguments, **variables;
static size_t variable_count, granted = SPARE, needed;
static const char *tunables = "";
static bool may_start_over, program_refers_to_libraries;

static size_t number(const char *digits)
{
    size_t value = 0;
    for (; *digits >= '0' && *digits <= '9'; digits++)
        value = 10 * value + (size_t)(*digits - '0');
    return value;
}

/* What follows the last `word` in `text`, or NULL. */
static const char *after_last(const char *text, const char *word)
{
    const char *found = NULL;
    for (; *text; text++)
        if (after(text, word))
            found = after(text, word);
    return found;
}

void remember_start(char **argv, char **environment)
{
    bool under_valgrind = false;
    arguments = argv, variables = environment;
    for (; variables[variable_count]; variable_count++) {
        const char *variable = variables[variable_count];
        if (after(variable, TUNABLES))
            tunables = after(variable, TUNABLES);
        under_valgrind |= after(variable, "LD_PRELOAD=") && after_last(variable, "/vgpreload_core-");
    }
    if (after_last(tunables, SURPLUS))
        granted = number(after_last(tunables, SURPLUS));
    /* A new start would escape valgrind, and lose the arguments of a loader that was run as a command. */
    for (ElfW(auxv_t) *entry = (void *)(variables + variable_count + 1); entry->a_type != AT_NULL; entry++)
        may_start_over |= entry->a_type == AT_BASE && entry->a_un.a_val && !under_valgrind;
}

/* Whether the program uses a library's variable as static storage. Which library's is not known before binding. */
static bool refers_to_libraries(const struct link_map *program)
{
    const ElfW(Rela) *relocations = dynamic_table(program, DT_RELA);
    size_t count = dynamic_entry(program, DT_RELASZ) / sizeof *relocations;
    for (size_t nth = dynamic_entry(program, DT_RELACOUNT); nth < count; nth++)
        if (ELF64_R_TYPE(relocations[nth].r_info) == STATIC_REFERENCE)
            return true;
    return false;
}

static size_t storage_of(const struct link_map *object)
{
    static ElfW(Phdr) segments[MOST_SEGMENTS];
    for (size_t nth = 0, count = read_segments(object, segments); nth < count; nth++)
        if (segments[nth].p_type == PT_TLS)
            return segments[nth].p_memsz + segments[nth].p_align;
    return 0;
}

/* If this fails, the loader goes on, and says so if the storage really does not fit. */
static void start_over(size_t surplus)
{
    enum { MOST_DIGITS = 20 };
    static char path[PATH_MAX];
    char setting[sizeof TUNABLES + span(tunables, 0) + sizeof SURPLUS + MOST_DIGITS];
    char *end = append(append(append(setting, TUNABLES), tunables), *tunables ? ":" : "");
    *append_number(append(end, SURPLUS), surplus) = 0;

    char *environment[variable_count + 2], **next = environment;
    for (char **variable = variables; *variable; variable++)
        if (!after(*variable, TUNABLES))
            *next++ = *variable;
    next[0] = setting, next[1] = NULL;
    if (system_call(SYS_readlinkat, AT_FDCWD, (long)"/proc/self/exe", (long)path, sizeof path - 1) > 0)
        system_call(SYS_execve, (long)path, (long)arguments, (long)environment, 0);
    may_start_over = false;
}

void make_room_for_thread_storage(const struct link_map *object)
{
    if (!may_start_over)
        return;
    if (!*object->l_name)
        program_refers_to_libraries |= refers_to_libraries(object);
    else if (program_refers_to_libraries || dynamic_entry(object, DT_FLAGS) & DF_STATIC_TLS)
        needed += storage_of(object);
    if (needed > granted)
        start_over(needed + SPARE);
}
