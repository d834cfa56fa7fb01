/* A library with more thread-local storage than the loader's surplus, or with -DPROGRAM one that uses it. */
enum { BYTES = 100000 };

#ifndef PROGRAM
__thread char storage[BYTES] = {[BYTES - 1] = 42};

int last_byte(void) { return storage[BYTES - 1]; }
#else
#include <stdio.h>

extern __thread char storage[BYTES];
int last_byte(void);

int main(int argc, char **argv) {
    printf("%d %s\n", PROGRAM, argv[argc - 1]);
    return 0;
}
#endif
