/* The predefined callbacks, and the calling of those Fortran procedures whose arguments differ from C's.
 *
 * Reduction operators and error handlers take addresses in C too, and need nothing here. */
#include "layer.h"

typedef void copy_procedure(int *object, int *keyval, void *state, void *value, void *copy, int *flag, int *ierror);
typedef void delete_procedure(int *object, int *keyval, void *value, void *state, int *ierror);

/* `type` is the integer that the procedures take values and extra state as. */
#define KEYVAL_PROXIES(name, handle, c2f, type)                                                                    \
    static int copy_##name(copy_procedure *procedure, handle object, int keyval, MPI_Aint state,                   \
                           UNUSED enum value_kind kind, MPI_Aint value, MPI_Aint *copy, int *flag)                 \
    {                                                                                                              \
        int code = MPI_SUCCESS;                                                                                    \
        type made = (type)*copy;                                                                                   \
        procedure(&(int){c2f(object)}, &keyval, &(type){(type)state}, &(type){(type)value}, &made, flag, &code);   \
        *copy = made;                                                                                              \
        return code;                                                                                               \
    }                                                                                                              \
    static int delete_##name(delete_procedure *procedure, handle object, int keyval, UNUSED enum value_kind kind,  \
                             MPI_Aint value, MPI_Aint state)                                                       \
    {                                                                                                              \
        int code = MPI_SUCCESS;                                                                                    \
        procedure(&(int){c2f(object)}, &keyval, &(type){(type)value}, &(type){(type)state}, &code);                \
        return code;                                                                                               \
    }                                                                                                              \
    void name##_keyval_in_fortran(int keyval) { MPII_Keyval_set_proxy(keyval, copy_##name, delete_##name); }

KEYVAL_PROXIES(Comm, MPI_Comm, PMPI_Comm_c2f, MPI_Aint)
KEYVAL_PROXIES(Type, MPI_Datatype, PMPI_Type_c2f, MPI_Aint)
KEYVAL_PROXIES(Win, MPI_Win, PMPI_Win_c2f, MPI_Aint)
KEYVAL_PROXIES(narrow, MPI_Comm, PMPI_Comm_c2f, int)

#define DUP_FN(name, type)                                                                                    \
    void name##_(UNUSED int *object, UNUSED int *keyval, UNUSED void *state, type *value, type *copy, int *flag, \
                 int *ierror)                                                                                 \
    {                                                                                                         \
        *copy = *value;                                                                                       \
        *flag = true;                                                                                         \
        *ierror = MPI_SUCCESS;                                                                                \
    }                                                                                                         \
    SPELLINGS(name)

DUP_FN(mpi_dup_fn, int)
DUP_FN(mpi_comm_dup_fn, MPI_Aint)
SYNONYM(mpi_type_dup_fn, mpi_comm_dup_fn)
SYNONYM(mpi_win_dup_fn, mpi_comm_dup_fn)

void mpi_null_copy_fn_(UNUSED int *object, UNUSED int *keyval, UNUSED void *state, UNUSED void *value,
                       UNUSED void *copy, int *flag, int *ierror)
{
    *flag = false;
    *ierror = MPI_SUCCESS;
}
SPELLINGS(mpi_null_copy_fn)
SYNONYM(mpi_comm_null_copy_fn, mpi_null_copy_fn)
SYNONYM(mpi_type_null_copy_fn, mpi_null_copy_fn)
SYNONYM(mpi_win_null_copy_fn, mpi_null_copy_fn)

void mpi_null_delete_fn_(UNUSED int *object, UNUSED int *keyval, UNUSED void *value, UNUSED void *state, int *ierror)
{
    *ierror = MPI_SUCCESS;
}
SPELLINGS(mpi_null_delete_fn)
SYNONYM(mpi_comm_null_delete_fn, mpi_null_delete_fn)
SYNONYM(mpi_type_null_delete_fn, mpi_null_delete_fn)
SYNONYM(mpi_win_null_delete_fn, mpi_null_delete_fn)

typedef void conversion_procedure(void *user, int *datatype, void *count, void *file, MPI_Offset *position,
                                  MPI_Aint *state, int *ierror);
typedef void extent_procedure(int *datatype, MPI_Aint *extent, MPI_Aint *state, int *ierror);

/* It is known by its address, and never called. */
void mpi_conversion_fn_null_(void) {}
SPELLINGS(mpi_conversion_fn_null)
SYNONYM(mpi_conversion_fn_null_c, mpi_conversion_fn_null)

#ifdef OPEN_MPI
/* Open MPI's mpi_f08 has the predefined callbacks as procedures of a module. */
#define IN_MODULE(name) ALIAS(__mpi_f08_callbacks_MOD_##name, name##_)
#define OF_OBJECT(object) \
    IN_MODULE(mpi_##object##_dup_fn) IN_MODULE(mpi_##object##_null_copy_fn) IN_MODULE(mpi_##object##_null_delete_fn)
OF_OBJECT(comm)
OF_OBJECT(type)
OF_OBJECT(win)
IN_MODULE(mpi_conversion_fn_null)
#endif

/* In a program that is not position-independent, each name has an address of its own. */
static bool is_null_conversion(void *function)
{
    void (*const names[])(void) = {
        mpi_conversion_fn_null,   mpi_conversion_fn_null_,   mpi_conversion_fn_null__,
        mpi_conversion_fn_null_c, mpi_conversion_fn_null_c_, mpi_conversion_fn_null_c__,
#ifdef OPEN_MPI
        __mpi_f08_callbacks_MOD_mpi_conversion_fn_null,
#endif
    };
    for (size_t at = 0; at < sizeof names / sizeof *names; at++)
        if (function == (void *)names[at])
            return true;
    return false;
}

/* The extra state of a data representation, which lasts as long as the process. */
struct datarep {
    conversion_procedure *read, *write;
    extent_procedure *extent;
    MPI_Aint state;
};

static int ask_extent(MPI_Datatype datatype, MPI_Aint *extent, void *extra)
{
    struct datarep *datarep = extra;
    int code = MPI_SUCCESS;
    datarep->extent(&(int){PMPI_Type_c2f(datatype)}, extent, &datarep->state, &code);
    return code;
}

#define CONVERSION(direction, twin, count_type)                                                               \
    static int on_##direction##twin(void *user, MPI_Datatype datatype, count_type count, void *file,          \
                                    MPI_Offset position, void *extra)                                         \
    {                                                                                                         \
        struct datarep *datarep = extra;                                                                      \
        int code = MPI_SUCCESS;                                                                               \
        MPI_Fint in_fortran = PMPI_Type_c2f(datatype);                                                        \
        datarep->direction(user, &in_fortran, &count, file, &position, &datarep->state, &code);               \
        return code;                                                                                          \
    }

#define REGISTRATION(twin, count_type)                                                                        \
    CONVERSION(read, twin, count_type)                                                                        \
    CONVERSION(write, twin, count_type)                                                                       \
    int register_datarep##twin(__typeof__(MPI_Register_datarep##twin) *in_c, const char *name, void *read,    \
                               void *write, void *extent, const MPI_Aint *state)                              \
    {                                                                                                         \
        struct datarep *datarep = malloc(sizeof *datarep);                                                    \
        if (!datarep) {                                                                                       \
            PMPI_File_call_errhandler(MPI_FILE_NULL, MPI_ERR_NO_MEM);                                         \
            return MPI_ERR_NO_MEM;                                                                            \
        }                                                                                                     \
        *datarep = (struct datarep){read, write, extent, *state};                                             \
        int code = in_c(name, is_null_conversion(read) ? NULL : on_read##twin,                                \
                        is_null_conversion(write) ? NULL : on_write##twin, ask_extent, datarep);              \
        if (code != MPI_SUCCESS)                                                                              \
            free(datarep);                                                                                    \
        return code;                                                                                          \
    }

REGISTRATION(, int)
REGISTRATION(_c, MPI_Count)
