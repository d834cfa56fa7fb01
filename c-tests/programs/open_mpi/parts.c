/* Calls two builds of part.c in turn. A library is linked in, or named by an argument: LOCAL or GLOBAL, and its path. */
#include <dlfcn.h>

#include "check.h"

typedef void part(int is_last);
__attribute__((weak)) part first, second;

int main(int argc, char **argv) {
    part *parts[] = {first, second};
    for (int nth = 0, at = 1; nth < 2; nth++) {
        if (!parts[nth]) {
            CHECK(at + 1 < argc);
            void *library = dlopen(argv[at + 1], RTLD_LAZY | (strcmp(argv[at], "GLOBAL") ? RTLD_LOCAL : RTLD_GLOBAL));
            if (!library) FAIL("%s", dlerror());
            parts[nth] = (part *)dlsym(library, nth ? "second" : "first");
            at += 2;
        }
        parts[nth](0);
    }
    parts[0](1);
    return 0;
}
