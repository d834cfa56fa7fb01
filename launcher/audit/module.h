/* What the parts of the loader module share.
 *
 * An audit module lives in a namespace of its own, where using libc would mean loading and relocating a second
 * libc in every process of the job. So it is freestanding and makes its system calls itself. */
#define _GNU_SOURCE
#include <elf.h>
#include <link.h>
#include <linux/limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/syscall.h>

/* Of an object that needs the libraries of several ABIs, the last counts: the others' all need libpmrt.so. */
enum face { NO_FACE, MPICH, STANDARD, OPEN_MPI };

struct library {
    const char *name;
    /* What replaces it, relative to the directory of pmrt's libraries, or NULL if it works on top of pmrt. */
    const char *ours;
    enum face face;
    /* Whether it has the C functions, rather than being a layer over them. */
    bool is_base;
};

enum { MOST_SEGMENTS = 32 };

#pragma GCC visibility push(hidden)
extern size_t page_size;
/* Ends the process with a message about the program. NULL follows the last piece. */
_Noreturn void stop(const char *const pieces[]);

const char *file_name(const char *path);
/* Also true of the fully versioned file, such as libmpi.so.12.4.0 for libmpi.so.12. */
bool has_soname(const char *path, const char *soname);
/* The library of an MPI that has this name, or NULL. */
const struct library *library_named(const char *path);

/* These give 0 for an entry that the object lacks. */
ElfW(Xword) dynamic_entry(const struct link_map *object, ElfW(Sxword) tag);
void *dynamic_table(const struct link_map *object, ElfW(Sxword) tag);
/* Reads the program headers from the object's file, and returns their number. */
size_t read_segments(const struct link_map *object, ElfW(Phdr) segments[MOST_SEGMENTS]);
const ElfW(Sym) *exported_function(const struct link_map *object, const char *name);

/* For each object that is loaded, before it is relocated. */
void keep_faces_apart(const struct link_map *object, bool at_start);

void remember_start(char **argv, char **environment);
/* For each object that is loaded at start-up, the program first. It may start the program over. */
void make_room_for_thread_storage(const struct link_map *object);
#pragma GCC visibility pop

static inline long system_call(long number, long first, long second, long third, long fourth)
{
#if defined(__x86_64__)
    register long r10 __asm__("r10") = fourth;
    __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second), "d"(third), "r"(r10) : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long x8 __asm__("x8") = number;
    register long x0 __asm__("x0") = first;
    register long x1 __asm__("x1") = second;
    register long x2 __asm__("x2") = third;
    register long x3 __asm__("x3") = fourth;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
    return x0;
#else
#error "pmrt supports x86-64 and aarch64"
#endif
}

/* The length of text up to the first `stop`, or to its end. */
static inline size_t span(const char *text, char stop)
{
    size_t length = 0;
    while (text[length] && text[length] != stop)
        length++;
    return length;
}

/* What follows `prefix` in `text`, or NULL if text starts otherwise. */
static inline const char *after(const char *text, const char *prefix)
{
    while (*prefix)
        if (*text++ != *prefix++)
            return NULL;
    return text;
}

static inline bool equal(const char *text, const char *other)
{
    const char *rest = after(text, other);
    return rest && !*rest;
}

static inline char *append(char *end, const char *text)
{
    while (*text)
        *end++ = *text++;
    return end;
}

static inline char *append_number(char *end, size_t value)
{
    if (value >= 10)
        end = append_number(end, value / 10);
    *end = (char)('0' + value % 10);
    return end + 1;
}
