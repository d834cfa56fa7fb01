/* Reads what an ELF object says of itself. */
#include "module.h"

#include <fcntl.h>

ElfW(Xword) dynamic_entry(const struct link_map *object, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

void *dynamic_table(const struct link_map *object, ElfW(Sxword) tag)
{
    ElfW(Addr) table = dynamic_entry(object, tag);
    /* The loader adds the base itself where the dynamic section is writable. */
    return (void *)(table && table < object->l_addr ? object->l_addr + table : table);
}

size_t read_segments(const struct link_map *object, ElfW(Phdr) segments[MOST_SEGMENTS])
{
    static ElfW(Ehdr) header;
    const char *path = *object->l_name ? object->l_name : "/proc/self/exe";
    long file = system_call(SYS_openat, AT_FDCWD, (long)path, O_RDONLY | O_CLOEXEC, 0), length = 0;
    if (file < 0)
        return 0;
    if (system_call(SYS_pread64, file, (long)&header, sizeof header, 0) == sizeof header)
        length = system_call(SYS_pread64, file, (long)segments, MOST_SEGMENTS * sizeof *segments, (long)header.e_phoff);
    system_call(SYS_close, file, 0, 0, 0);
    size_t count = length > 0 ? (size_t)length / sizeof *segments : 0;
    return count < header.e_phnum ? count : header.e_phnum;
}

/* Through the GNU hash table: four words, a Bloom filter, the buckets, and for each symbol its hash, whose lowest bit
 * marks the end of a bucket. */
const ElfW(Sym) *exported_function(const struct link_map *object, const char *name)
{
    const struct {
        Elf32_Word buckets, first_symbol, filter_length, filter_shift;
        ElfW(Addr) filter[];
    } *table = dynamic_table(object, DT_GNU_HASH);
    if (!table || !table->buckets)
        return NULL;
    const ElfW(Sym) *symbols = dynamic_table(object, DT_SYMTAB);
    const char *names = dynamic_table(object, DT_STRTAB);
    const Elf32_Word *buckets = (const void *)(table->filter + table->filter_length), *hashes = buckets + table->buckets;
    Elf32_Word hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = 33 * hash + (unsigned char)*letter;
    for (Elf32_Word nth = buckets[hash % table->buckets]; nth != STN_UNDEF; nth++) {
        const ElfW(Sym) *symbol = &symbols[nth];
        bool is_function = ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_shndx != SHN_UNDEF;
        if (is_function && equal(names + symbol->st_name, name))
            return symbol;
        if (hashes[nth - table->first_symbol] & 1)
            break;
    }
    return NULL;
}
