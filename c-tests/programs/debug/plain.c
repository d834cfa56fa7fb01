/* A program to debug that uses no MPI. */
#include <stdio.h>

int main(void) {
    int answer = 42;
    printf("the answer is %d\n", answer);
    return 0;
}
