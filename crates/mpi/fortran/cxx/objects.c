/* The predefined objects, and the few methods that are not inline. */
#include "classes.h"

#include <stdio.h>
#include <stdlib.h>

/* Each source that includes Open MPI's mpi.h defines these tables, with all the virtual methods. */
#define DECLARE_TABLE(length, name) extern const void *const _ZTVN3MPI##length##name##E[] __attribute__((weak));
CLASSES(DECLARE_TABLE)

static void hidden_method(void)
{
    fputs("pmrt: a virtual method of an MPI:: object was called, but the program does not export its MPI:: classes. "
          "Build it without -fvisibility=hidden, or use MPI's C interface.\n",
          stderr);
    abort();
}

struct object object_of(enum class class, void *handle)
{
#define TABLE(length, name) _ZTVN3MPI##length##name##E,
    static const void *const *const tables[] = {CLASSES(TABLE)};
    /* A table starts with an offset and the type's description, and an object points past those. */
    enum { FIRST = 2, MOST = 80 };
    static void (*const hidden[MOST])(void) = {[FIRST ... MOST - 1] = hidden_method};
    return (struct object){tables[class] ? (const void *)&tables[class][FIRST] : &hidden[FIRST], handle};
}

struct object communicator(MPI_Comm comm)
{
    int inter = false, topology = MPI_UNDEFINED;
    if (comm != MPI_COMM_NULL && !PMPI_Comm_test_inter(comm, &inter) && !inter)
        PMPI_Topo_test(comm, &topology);
    return object_of(inter ? Intercomm : topology == MPI_CART ? Cartcomm : topology == MPI_GRAPH ? Graphcomm : Intracomm,
                     comm);
}

/* The class, the length of the name, the name, and the handle if C's name differs. */
#define SAME(class, length, name) OBJECT(class, length, name, MPI_##name)
#define OBJECTS \
    SAME(Datatype, 4, CHAR) SAME(Datatype, 5, SHORT) SAME(Datatype, 3, INT) SAME(Datatype, 4, LONG) \
    SAME(Datatype, 11, SIGNED_CHAR) SAME(Datatype, 13, UNSIGNED_CHAR) SAME(Datatype, 14, UNSIGNED_SHORT) \
    SAME(Datatype, 8, UNSIGNED) SAME(Datatype, 13, UNSIGNED_LONG) SAME(Datatype, 5, FLOAT) \
    SAME(Datatype, 6, DOUBLE) SAME(Datatype, 11, LONG_DOUBLE) SAME(Datatype, 4, BYTE) SAME(Datatype, 6, PACKED) \
    SAME(Datatype, 5, WCHAR) SAME(Datatype, 9, FLOAT_INT) SAME(Datatype, 10, DOUBLE_INT) \
    SAME(Datatype, 8, LONG_INT) SAME(Datatype, 9, SHORT_INT) SAME(Datatype, 15, LONG_DOUBLE_INT) \
    SAME(Datatype, 7, INTEGER) SAME(Datatype, 4, REAL) SAME(Datatype, 16, DOUBLE_PRECISION) \
    SAME(Datatype, 7, LOGICAL) SAME(Datatype, 9, CHARACTER) SAME(Datatype, 8, INTEGER1) \
    SAME(Datatype, 8, INTEGER2) SAME(Datatype, 8, INTEGER4) SAME(Datatype, 5, REAL2) SAME(Datatype, 5, REAL4) \
    SAME(Datatype, 5, REAL8) SAME(Datatype, 9, LONG_LONG) SAME(Datatype, 13, LONG_LONG_INT) \
    SAME(Datatype, 18, UNSIGNED_LONG_LONG) SAME(Datatype, 13, DATATYPE_NULL) SAME(Op, 3, MAX) SAME(Op, 3, MIN) \
    SAME(Op, 3, SUM) SAME(Op, 4, PROD) SAME(Op, 6, MAXLOC) SAME(Op, 6, MINLOC) SAME(Op, 4, BAND) SAME(Op, 3, BOR) \
    SAME(Op, 4, BXOR) SAME(Op, 4, LAND) SAME(Op, 3, LOR) SAME(Op, 4, LXOR) SAME(Op, 7, REPLACE) \
    SAME(Op, 7, OP_NULL) SAME(Errhandler, 16, ERRORS_ARE_FATAL) SAME(Errhandler, 13, ERRORS_RETURN) \
    SAME(Errhandler, 15, ERRHANDLER_NULL) SAME(Intracomm, 10, COMM_WORLD) SAME(Intracomm, 9, COMM_SELF) \
    SAME(Comm_Null, 9, COMM_NULL) SAME(Group, 10, GROUP_NULL) SAME(Group, 11, GROUP_EMPTY) SAME(Win, 8, WIN_NULL) \
    SAME(Info, 9, INFO_NULL) SAME(Request, 12, REQUEST_NULL) SAME(File, 9, FILE_NULL) \
    OBJECT(Datatype, 6, TWOINT, MPI_2INT) OBJECT(Datatype, 7, TWOREAL, MPI_2REAL) \
    OBJECT(Datatype, 19, TWODOUBLE_PRECISION, MPI_2DOUBLE_PRECISION) \
    OBJECT(Datatype, 10, TWOINTEGER, MPI_2INTEGER) OBJECT(Datatype, 9, F_COMPLEX, MPI_COMPLEX) \
    OBJECT(Datatype, 16, F_DOUBLE_COMPLEX, MPI_DOUBLE_COMPLEX) OBJECT(Datatype, 4, BOOL, MPI_CXX_BOOL) \
    OBJECT(Datatype, 7, COMPLEX, MPI_CXX_FLOAT_COMPLEX) \
    OBJECT(Datatype, 14, DOUBLE_COMPLEX, MPI_CXX_DOUBLE_COMPLEX) \
    OBJECT(Datatype, 19, LONG_DOUBLE_COMPLEX, MPI_CXX_LONG_DOUBLE_COMPLEX) \
    OBJECT(Errhandler, 23, ERRORS_THROW_EXCEPTIONS, &ompi_mpi_errors_throw_exceptions)

#define OBJECT(class, length, name, handle) struct object _ZN3MPI##length##name##E;
OBJECTS
#undef OBJECT

__attribute__((constructor)) static void make_objects(void)
{
#define OBJECT(class, length, name, handle) _ZN3MPI##length##name##E = object_of(class, handle);
    OBJECTS
}

void *const bottom IN_MPI("6BOTTOME") = MPI_BOTTOM;
void *const in_place IN_MPI("8IN_PLACEE") = MPI_IN_PLACE;
const char **argv_null IN_MPI("9ARGV_NULLE");
const char ***argvs_null IN_MPI("10ARGVS_NULLE");
const char version[] IN_MPI("26ompi_libcxx_version_stringE") = "4.1.4";

/* A constructor has two names: for a whole object, and for the base of another. */
#define CONSTRUCTORS(variant)                                                                            \
    void _ZN3MPI4Comm##variant##Ev(struct object *self) { *self = object_of(Comm, MPI_COMM_NULL); }      \
    void _ZN3MPI4Comm##variant##ERKNS_9Comm_NullE(struct object *self, const struct object *other)       \
    {                                                                                                    \
        *self = object_of(Comm, other->handle);                                                          \
    }
CONSTRUCTORS(C1)
CONSTRUCTORS(C2)

#define ENDS(mangled, type, call)                  \
    void _ZN3MPI##mangled(struct object *self)     \
    {                                              \
        type handle = self->handle;                \
        call(&handle);                             \
        self->handle = handle;                     \
    }
ENDS(8Datatype4FreeEv, MPI_Datatype, MPI_Type_free)
ENDS(3Win4FreeEv, MPI_Win, MPI_Win_free)
ENDS(4File5CloseEv, MPI_File, MPI_File_close)
