/* The calling of operators, attribute functions, generalized requests and data representations in C++. */
#include "classes.h"

#include <stdlib.h>

typedef void user_function(const void *in, void *inout, int count, const struct object *datatype);

void ompi_mpi_cxx_op_intercept(void *in, void *inout, int *count, MPI_Datatype *datatype, user_function *function)
{
    struct object object = object_of(Datatype, *datatype);
    function(in, inout, *count, &object);
}

/* With this, libmpi.so.40 hands a keyval's functions to the proxies. */
void MPII_Keyval_set_proxy(int keyval, void *copy, void *delete);

typedef int c_copy(void *handle, int keyval, void *state, void *value, void *copy, int *flag);
typedef int c_delete(void *handle, int keyval, void *value, void *state);
typedef int cxx_copy(const struct object *object, int keyval, void *state, void *value, void *copy, bool *flag);
typedef int cxx_delete(struct object *object, int keyval, void *value, void *state);

static int copy_in_c(c_copy *function, void *handle, int keyval, void *state, UNUSED int language, void *value,
                     void *copy, int *flag)
{
    return function(handle, keyval, state, value, copy, flag);
}

static int delete_in_c(c_delete *function, void *handle, int keyval, UNUSED int language, void *value, void *state)
{
    return function(handle, keyval, value, state);
}

/* Each of a keyval's two functions is given either in C or in C++. */
#define KEYVALS(name, object_from_handle, mangled)                                                                   \
    static int copy_##name(cxx_copy *function, void *handle, int keyval, void *state, UNUSED int language,           \
                           void *value, void *copy, int *flag)                                                       \
    {                                                                                                                \
        struct object object = object_from_handle;                                                                   \
        bool kept = false;                                                                                           \
        int code = function(&object, keyval, state, value, copy, &kept);                                             \
        *flag = kept;                                                                                                \
        return code;                                                                                                 \
    }                                                                                                                \
    static int delete_##name(cxx_delete *function, void *handle, int keyval, UNUSED int language, void *value,       \
                             void *state)                                                                            \
    {                                                                                                                \
        struct object object = object_from_handle;                                                                   \
        return function(&object, keyval, value, state);                                                              \
    }                                                                                                                \
    int create_keyval_##name(void *, void *, void *, void *, void *, int *) IN_MPI(mangled);                         \
    int create_keyval_##name(void *copy_c, void *delete_c, void *copy, void *delete, void *state, int *keyval)       \
    {                                                                                                                \
        int code = MPI_##name##_create_keyval(copy ? copy : copy_c, delete ? delete : delete_c, keyval, state);      \
        if (code == MPI_SUCCESS)                                                                                     \
            MPII_Keyval_set_proxy(*keyval, copy ? (void *)copy_##name : (void *)copy_in_c,                           \
                                  delete ? (void *)delete_##name : (void *)delete_in_c);                             \
        return code;                                                                                                 \
    }

KEYVALS(Comm, communicator(handle),
        "4Comm16do_create_keyvalEPFiP19ompi_communicator_tiPvS3_S3_PiEPFiS2_iS3_S3_EPFiRKS0_iS3_S3_S3_RbEPFiRS0_iS3_S3_ES3_Ri")
KEYVALS(Type, object_of(Datatype, handle),
        "8Datatype16do_create_keyvalEPFiP15ompi_datatype_tiPvS3_S3_PiEPFiS2_iS3_S3_EPFiRKS0_iS3_PKvS3_RbEPFiRS0_iS3_S3_ES3_Ri")
KEYVALS(Win, object_of(Win, handle),
        "3Win16do_create_keyvalEPFiP10ompi_win_tiPvS3_S3_PiEPFiS2_iS3_S3_EPFiRKS0_iS3_S3_S3_RbEPFiRS0_iS3_S3_ES3_Ri")

struct status {
    const void *methods;
    MPI_Status status;
};

/* MPI::Grequest::Start makes this with `new`. */
struct grequest {
    void *state;
    int (*query)(void *state, struct status *status);
    int (*free)(void *state);
    int (*cancel)(void *state, bool complete);
};
__attribute__((weak)) void operator_delete(void *) __asm__("_ZdlPv");

int ompi_mpi_cxx_grequest_query_fn_intercept(struct grequest *request, MPI_Status *status)
{
    struct status object = {object_of(Status, NULL).methods, *status};
    int code = request->query(request->state, &object);
    *status = object.status;
    return code;
}

int ompi_mpi_cxx_grequest_free_fn_intercept(struct grequest *request)
{
    int code = request->free(request->state);
    operator_delete(request);
    return code;
}

int ompi_mpi_cxx_grequest_cancel_fn_intercept(struct grequest *request, int complete)
{
    return request->cancel(request->state, complete);
}

typedef void cxx_conversion(void *user, struct object *datatype, int count, void *file, MPI_Offset position, void *state);
typedef void cxx_extent(const struct object *datatype, MPI_Aint *extent, void *state);

struct conversion {
    void *function;
    bool in_cxx;
};

/* It lasts as long as the process. */
struct datarep {
    struct conversion read, write;
    cxx_extent *extent;
    void *state;
};

#define CONVERSION(direction)                                                                                       \
    static int on_##direction(void *user, MPI_Datatype datatype, int count, void *file, MPI_Offset position,        \
                              void *extra)                                                                          \
    {                                                                                                               \
        const struct datarep *datarep = extra;                                                                      \
        if (!datarep->direction.in_cxx)                                                                             \
            return ((MPI_Datarep_conversion_function *)datarep->direction.function)(user, datatype, count, file,    \
                                                                                    position, datarep->state);      \
        struct object object = object_of(Datatype, datatype);                                                       \
        ((cxx_conversion *)datarep->direction.function)(user, &object, count, file, position, datarep->state);      \
        return MPI_SUCCESS;                                                                                         \
    }
CONVERSION(read)
CONVERSION(write)

static int ask_extent(MPI_Datatype datatype, MPI_Aint *extent, void *extra)
{
    const struct datarep *datarep = extra;
    struct object object = object_of(Datatype, datatype);
    datarep->extent(&object, extent, datarep->state);
    return MPI_SUCCESS;
}

static void register_datarep(const char *name, struct datarep given)
{
    struct datarep *datarep = malloc(sizeof *datarep);
    if (!datarep) {
        PMPI_File_call_errhandler(MPI_FILE_NULL, MPI_ERR_NO_MEM);
        return;
    }
    *datarep = given;
    if (MPI_Register_datarep(name, given.read.function ? on_read : NULL, given.write.function ? on_write : NULL,
                             ask_extent, datarep))
        free(datarep);
}

#define OVERLOAD(parameters, read_in_cxx, write_in_cxx)                                                       \
    void _ZN3MPI16Register_datarepEPKc##parameters(const char *name, void *read, void *write,                 \
                                                   cxx_extent *extent, void *state)                           \
    {                                                                                                         \
        register_datarep(name, (struct datarep){{read, read_in_cxx}, {write, write_in_cxx}, extent, state});  \
    }
OVERLOAD(PFiPvP15ompi_datatype_tiS2_xS2_ES6_PFvRKNS_8DatatypeERlS2_ES2_, false, false)
OVERLOAD(PFiPvP15ompi_datatype_tiS2_xS2_EPFvS2_RNS_8DatatypeEiS2_xS2_EPFvRKS7_RlS2_ES2_, false, true)
OVERLOAD(PFvPvRNS_8DatatypeEiS2_xS2_EPFiS2_P15ompi_datatype_tiS2_xS2_EPFvRKS3_RlS2_ES2_, true, false)
OVERLOAD(PFvPvRNS_8DatatypeEiS2_xS2_ES6_PFvRKS3_RlS2_ES2_, true, true)
