/* What libmpi.so.40 has beside the functions and objects that come from the binding table. */
#define _GNU_SOURCE
#include <mpi.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

#define UNUSED __attribute__((unused))
#define ALIAS(name, target) extern __typeof__(target) name __attribute__((alias(#target)));

/* The loader has filled in where each object is, in this library or as a copy in the executable. */
__attribute__((visibility("hidden"))) extern const struct object {
    intptr_t address, handle;
} predefined_objects[];

void pmrt_ompi_predefine(intptr_t address, intptr_t handle);

__attribute__((constructor)) static void predefine(void)
{
    for (const struct object *object = predefined_objects; object->address; object++)
        pmrt_ompi_predefine(object->address, object->handle);
}

/* Fortran's special addresses. A Fortran object has these as common blocks, which then replace ours. The linker
 * prefers initialized data to a common block, and complains if that is smaller or less aligned. */
#define COMMON(name, count) __attribute__((section(".data"), aligned(32))) MPI_Fint mpi_fortran_##name##_[count];
COMMON(bottom, 1)
COMMON(in_place, 1)
COMMON(argv_null, 1)
COMMON(argvs_null, 1)
COMMON(errcodes_ignore, 1)
COMMON(status_ignore, MPI_F_STATUS_SIZE)
COMMON(statuses_ignore, MPI_F_STATUS_SIZE)
COMMON(unweighted, 1)
COMMON(weights_empty, 1)

MPI_Fint *MPI_F_STATUS_IGNORE = mpi_fortran_status_ignore_;
MPI_Fint *MPI_F_STATUSES_IGNORE = mpi_fortran_statuses_ignore_;
MPI_F08_status *MPI_F08_STATUS_IGNORE = (void *)mpi_fortran_status_ignore_;
MPI_F08_status *MPI_F08_STATUSES_IGNORE = (void *)mpi_fortran_statuses_ignore_;

/* The predefined callbacks of attributes. All handles are pointers, so one function serves each kind of object. */
#define FOR_EACH_KIND(name) \
    ALIAS(OMPI_C_MPI_COMM_##name, OMPI_C_MPI_##name) \
    ALIAS(OMPI_C_MPI_TYPE_##name, OMPI_C_MPI_##name) \
    ALIAS(OMPI_C_MPI_WIN_##name, OMPI_C_MPI_##name)

int OMPI_C_MPI_DUP_FN(UNUSED MPI_Comm object, UNUSED int keyval, UNUSED void *state, void *value, void *copy, int *kept)
{
    *(void **)copy = value;
    *kept = 1;
    return MPI_SUCCESS;
}
FOR_EACH_KIND(DUP_FN)

int OMPI_C_MPI_NULL_COPY_FN(UNUSED MPI_Comm object, UNUSED int keyval, UNUSED void *state, UNUSED void *value,
                            UNUSED void *copy, int *kept)
{
    *kept = 0;
    return MPI_SUCCESS;
}
FOR_EACH_KIND(NULL_COPY_FN)

int OMPI_C_MPI_NULL_DELETE_FN(UNUSED MPI_Comm object, UNUSED int keyval, UNUSED void *value, UNUSED void *state)
{
    return MPI_SUCCESS;
}
FOR_EACH_KIND(NULL_DELETE_FN)

int pmrt_ompi_MPII_Op_set_cxx_callback(MPI_Op op, MPI_User_function *callback);

/* MPI::Op::Init calls this from within the program, since it is inline. */
void ompi_op_set_cxx_callback(MPI_Op op, MPI_User_function *callback)
{
    pmrt_ompi_MPII_Op_set_cxx_callback(op, callback);
}

enum { AFFINITY_STRING_MAX = 1024 };

/* Three texts for people: where the launcher bound the rank, where it is bound now, and what there is. */
int OMPI_Affinity_str(UNUSED int format, char *at_start, char *now, char *all)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return MPI_ERR_OTHER;
    int used = snprintf(now, AFFINITY_STRING_MAX, "CPUs");
    for (int cpu = 0; cpu < CPU_SETSIZE && used < AFFINITY_STRING_MAX; cpu++)
        if (CPU_ISSET(cpu, &allowed))
            used += snprintf(now + used, (size_t)(AFFINITY_STRING_MAX - used), " %d", cpu);
    snprintf(at_start, AFFINITY_STRING_MAX, "Open MPI did not bind this process");
    snprintf(all, AFFINITY_STRING_MAX, "%ld CPUs", sysconf(_SC_NPROCESSORS_ONLN));
    return MPI_SUCCESS;
}
