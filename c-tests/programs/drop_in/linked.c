/* Reaches MPI only through the library that it is linked to. */
int identify(void);

int main(void) { return identify(); }
