/* A check that does not hold. */
#include "check.h"

int main(void) {
    CHECK_EQ(1 + 1, 3);
    return 0;
}
