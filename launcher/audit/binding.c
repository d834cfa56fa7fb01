/* Lets the objects of one process use different ABIs.
 *
 * Every ABI has an MPI_Send, and the loader would give all objects the first that it finds. So once a process holds
 * two ABIs, each object's references are tied to the libraries of the ABI that it was linked to. That is done in the
 * object's own symbol table: the undefined symbol becomes a local one, whose value reaches over to the function. Unlike
 * la_symbind, this also covers calls that bypass the PLT, and it leaves a process with one ABI untouched. */
#include "module.h"

#include <sys/mman.h>

/* The first library with C functions. If the program starts with it, the loader finds it before any other. It then
 * needs no help, and tools can still intercept its functions. */
static const struct link_map *first_base;
static bool first_base_is_global;
static enum face first_face;
static bool is_mixed;

static enum face face_named(const char *path)
{
    const struct library *library = library_named(path);
    return library ? library->face : NO_FACE;
}

static enum face face_of(const struct link_map *object)
{
    const char *names = dynamic_table(object, DT_STRTAB);
    enum face face = face_named(object->l_name);
    for (const ElfW(Dyn) *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_NEEDED && face_named(names + entry->d_un.d_val) > face)
            face = face_named(names + entry->d_un.d_val);
    return face;
}

/* Sets the protection of the segment that holds the object's symbols: what its header says, and `added`. */
static bool protect_symbols(const struct link_map *object, long added)
{
    static ElfW(Phdr) segments[MOST_SEGMENTS];
    ElfW(Addr) symbols = (ElfW(Addr))dynamic_table(object, DT_SYMTAB);
    for (size_t nth = 0, count = read_segments(object, segments); nth < count; nth++) {
        const ElfW(Phdr) *segment = &segments[nth];
        ElfW(Addr) start = object->l_addr + segment->p_vaddr, page = start & -page_size;
        if (segment->p_type != PT_LOAD || symbols < start || symbols >= start + segment->p_memsz)
            continue;
        long protection = PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0) | added;
        return segment->p_flags & PF_W ||
               system_call(SYS_mprotect, (long)page, (long)(start + segment->p_memsz - page), protection, 0) == 0;
    }
    return false;
}

static bool is_of_mpi(const char *name)
{
    name += *name == 'P' || *name == 'p';
    return after(name, "MPI") || after(name, "mpi");
}

static void tie(const struct link_map *user, const struct link_map *library)
{
    static const ElfW(Sxword) TABLES[][2] = {{DT_RELA, DT_RELASZ}, {DT_JMPREL, DT_PLTRELSZ}};
    ElfW(Sym) *symbols = dynamic_table(user, DT_SYMTAB);
    const char *names = dynamic_table(user, DT_STRTAB);
    bool is_writable = false;
    for (size_t table = 0; table < sizeof TABLES / sizeof *TABLES; table++) {
        const ElfW(Rela) *relocations = dynamic_table(user, TABLES[table][0]);
        for (size_t nth = dynamic_entry(user, TABLES[table][1]) / sizeof *relocations; nth--;) {
            ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(relocations[nth].r_info)];
            const char *name = names + symbol->st_name;
            if (symbol->st_shndx != SHN_UNDEF || !is_of_mpi(name))
                continue;
            const ElfW(Sym) *function = exported_function(library, name);
            if (!function)
                continue;
            if (!is_writable && !(is_writable = protect_symbols(user, PROT_WRITE)))
                stop((const char *[]){"mixes two ABIs of MPI, and ", user->l_name, " cannot be bound to its own", NULL});
            symbol->st_value = library->l_addr + function->st_value - user->l_addr;
            symbol->st_shndx = function->st_shndx;
            symbol->st_info = ELF64_ST_INFO(STB_LOCAL, STT_FUNC);
            /* Last, since lazy binding in another thread goes by this. */
            __atomic_store_n(&symbol->st_other, STV_HIDDEN, __ATOMIC_RELEASE);
        }
    }
    if (is_writable)
        protect_symbols(user, 0);
}

void keep_faces_apart(const struct link_map *object, bool at_start)
{
    const struct library *named = library_named(object->l_name);
    enum face face = face_of(object);
    if (face == NO_FACE)
        return;
    if (named && named->is_base && !first_base)
        first_base = object, first_base_is_global = at_start;
    /* The other ABIs bring libpmrt.so along, behind themselves. That is no use of MPICH's. */
    if (!(named && named->is_base && face == MPICH && first_base != object)) {
        is_mixed |= first_face != NO_FACE && face != first_face;
        first_face = first_face == NO_FACE ? face : first_face;
    }
    if (!is_mixed)
        return;

    const struct link_map *head = object;
    while (head->l_prev)
        head = head->l_prev;
    for (const struct link_map *library = head; library; library = library->l_next) {
        enum face provided = face_named(library->l_name);
        if (provided == NO_FACE || (library == first_base && first_base_is_global))
            continue;
        for (const struct link_map *user = head; user; user = user->l_next)
            if (face_of(user) == provided)
                tie(user, library);
    }
}
