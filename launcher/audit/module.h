/* What the parts of the loader module share.
 *
 * An audit module lives in a namespace of its own, where using libc would mean loading and relocating a second
 * libc in every process of the job. So it is freestanding and makes its system calls itself. */
#define _GNU_SOURCE
#include <link.h>
#include <linux/limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/syscall.h>

#pragma GCC visibility push(hidden)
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
