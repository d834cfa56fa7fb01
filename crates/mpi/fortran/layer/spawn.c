/* The commands and arguments of MPI_Comm_spawn and MPI_Comm_spawn_multiple, in C's terms. */
#include "layer.h"

#include <stdio.h>
#include <string.h>

bool is_root(int root, int handle)
{
    MPI_Comm comm = PMPI_Comm_f2c(handle);
    int rank;
    return comm != MPI_COMM_NULL && !PMPI_Comm_rank(comm, &rank) && rank == root;
}

/* C would take a null pointer for no arguments, and start the program without them. */
static void *zeroed(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory) {
        fputs("pmrt: there is no memory for the arguments of a program to spawn\n", stderr);
        PMPI_Abort(MPI_COMM_WORLD, 1);
    }
    return memory;
}

/* Drops the blanks around a word, and gives its length. */
static size_t trim(const char **word, size_t length)
{
    for (; length > 0 && **word == ' '; length--)
        ++*word;
    while (length > 0 && (*word)[length - 1] == ' ')
        length--;
    return length;
}

/* One allocation holds the pointers, a null one, and the text. */
static char **words_in_c(const char *first, size_t length, size_t stride, size_t count)
{
    char **words = zeroed((count + 1) * sizeof *words + count * (length + 1));
    char *text = (char *)(words + count + 1);
    for (size_t at = 0; at < count; at++) {
        const char *word = first + at * stride;
        size_t used = trim(&word, length);
        words[at] = memcpy(text + at * (length + 1), word, used);
    }
    return words;
}

static char **until_blank(const char *first, size_t length, size_t stride)
{
    size_t count = 0;
    for (const char *word = first; trim(&word, length) > 0; word = first + count * stride)
        count++;
    return words_in_c(first, length, stride, count);
}

char **commands_in_c(const char *commands, size_t length, int count)
{
    return words_in_c(commands, length, length, count > 0 ? count : 0);
}

char **arguments_in_c(const char *argv, size_t length)
{
    return is_argv_null(argv) ? NULL : until_blank(argv, length, length);
}

/* The program is the first subscript, so its arguments lie `count` words apart. */
char ***lists_in_c(const char *argvs, size_t length, int count)
{
    if (is_argv_null(argvs) || count < 1)
        return NULL;
    char ***lists = zeroed(((size_t)count + 1) * sizeof *lists);
    for (int program = 0; program < count; program++)
        lists[program] = until_blank(argvs + program * length, length, count * length);
    return lists;
}

void free_lists(char ****lists)
{
    for (char ***list = *lists; list && *list; list++)
        free(*list);
    free(*lists);
}
