/* Error handlers that are written in C++, and MPI::ERRORS_THROW_EXCEPTIONS. */
#include "classes.h"

/* From libmpi.so.40. */
int MPII_Errhandler_set_thrower(void (*thrower)(int code));

/* From the C++ runtime, which every program that gets here has loaded. */
#define RUNTIME __attribute__((weak))
RUNTIME void *__cxa_allocate_exception(size_t size);
RUNTIME void __cxa_throw(void *exception, const void *type, void (*destructor)(void *));
RUNTIME extern const void *const _ZTVN10__cxxabiv117__class_type_infoE[];

/* Where an Open MPI without exceptions leaves the code. */
int last_error IN_MPI("9mpi_errnoE");

/* MPI::Exception, followed by the text that it points to. A copy allocates its own. */
struct exception {
    int code;
    char *text;
    int class;
    char room[MPI_MAX_ERROR_STRING];
};

static void throw_exception(int code)
{
    /* Types of one name are the same type. */
    static const void *const type[] = {&_ZTVN10__cxxabiv117__class_type_infoE[2], "N3MPI9ExceptionE"};
    last_error = code;
    struct exception *exception = __cxa_allocate_exception(sizeof *exception);
    *exception = (struct exception){.code = code, .text = exception->room};
    PMPI_Error_class(code, &exception->class);
    PMPI_Error_string(code, exception->room, &(int){0});
    __cxa_throw(exception, type, NULL);
}

/* MPI::Init calls this. */
void initialize_intercepts(void) IN_MPI("20InitializeInterceptsEv");
void initialize_intercepts(void) { MPII_Errhandler_set_thrower(throw_exception); }

/* A program may also start MPI through C. */
__attribute__((constructor)) static void start(void) { initialize_intercepts(); }

typedef void handler(struct object *object, int *code, ...);

/* Create_errhandler returns an object, and is told where to put it: in a first argument, or on Arm in x8. */
#ifdef __aarch64__
#define RETURNS_OBJECT(name, mangled)                                                                   \
    __attribute__((visibility("hidden"))) struct object *name(struct object *, handler *);              \
    __asm__(".text\n.globl _ZN3MPI" mangled "\n.type _ZN3MPI" mangled ", %function\n_ZN3MPI" mangled ":\n" \
            "mov x1, x0\nmov x0, x8\nb " #name);
#else
#define RETURNS_OBJECT(name, mangled) struct object *name(struct object *, handler *) IN_MPI(mangled);
#endif

#define ERRHANDLERS(length, class, object_from_handle)                                                          \
    int MPIX_##class##_create_errhandler_x(void (*)(MPI_##class, int, void *), void (*destructor)(void *),      \
                                           void *state, MPI_Errhandler *errhandler);                            \
    static void handle_##class(MPI_##class handle, int code, void *function)                                    \
    {                                                                                                           \
        struct object object = object_from_handle;                                                              \
        ((handler *)function)(&object, &code, NULL);                                                            \
    }                                                                                                           \
    RETURNS_OBJECT(create_for_##class, #length #class "17Create_errhandlerEPFvRS0_PizE")                        \
    struct object *create_for_##class(struct object *result, handler *function)                                 \
    {                                                                                                           \
        MPI_Errhandler errhandler = MPI_ERRHANDLER_NULL;                                                        \
        MPIX_##class##_create_errhandler_x(handle_##class, NULL, (void *)function, &errhandler);                \
        *result = object_of(Errhandler, errhandler);                                                            \
        return result;                                                                                          \
    }

ERRHANDLERS(4, Comm, communicator(handle))
ERRHANDLERS(4, File, object_of(File, handle))
ERRHANDLERS(3, Win, object_of(Win, handle))
