/* The classes of Open MPI's C++ interface, as the Itanium C++ ABI lays them out.
 *
 * Nearly all of that interface is inline, and so part of each program. libmpi_cxx.so.40 has the rest: the
 * predefined objects, and the calling of callbacks. It is written in C, so that pmrt builds without a C++ compiler. */
#ifndef PMRT_CXX_CLASSES_H
#define PMRT_CXX_CLASSES_H

#include <mpi.h>
#include <stdbool.h>

#define UNUSED __attribute__((unused))
/* The name that C++ gives to something in the namespace MPI. */
#define IN_MPI(mangled) __asm__("_ZN3MPI" mangled)

/* Every class but Status. */
struct object {
    const void *methods;
    void *handle;
};

#define CLASSES(X)                                                                                        \
    X(8, Cartcomm) X(4, Comm) X(9, Comm_Null) X(8, Datatype) X(10, Errhandler) X(4, File) X(9, Graphcomm) \
    X(5, Group) X(4, Info) X(9, Intercomm) X(9, Intracomm) X(2, Op) X(7, Request) X(6, Status) X(3, Win)

#define ENUMERATOR(length, name) name,
enum class { CLASSES(ENUMERATOR) };

#pragma GCC visibility push(hidden)

struct object object_of(enum class class, void *handle);
/* An object of the class that the communicator is of. */
struct object communicator(MPI_Comm comm);

#pragma GCC visibility pop

#endif
