#include "runtimes/reader.h"

#include <limits.h>

#define PAGE_BYTES 4096

const struct runtime_reader *const runtime_reader_table[RUNTIMES] = {
#define RUNTIME(tag, folder) &folder##_reader,
#include "runtimes/table.inc"
#undef RUNTIME
};

bool target_read(const struct target_memory *memory, uint64_t address, void *out, size_t size_bytes)
{
    if (address >= PAGE_BYTES && address + size_bytes >= address &&
        memory->read(memory->context, address, out, size_bytes))
        return true;
    memset(out, 0, size_bytes);
    return false;
}

uint64_t target_u64(const struct target_memory *memory, uint64_t address)
{
    uint64_t value;
    target_read(memory, address, &value, sizeof(value));
    return value;
}

uint32_t target_u32(const struct target_memory *memory, uint64_t address)
{
    uint32_t value;
    target_read(memory, address, &value, sizeof(value));
    return value;
}

/* Page by page, as the text may end just before one that is not mapped. */
bool target_string(const struct target_memory *memory, uint64_t address, char *out, size_t capacity)
{
    for (size_t done = 0, size_bytes; done < capacity; done += size_bytes) {
        size_bytes = min_u64(capacity - done, PAGE_BYTES - (address + done) % PAGE_BYTES);
        if (!target_read(memory, address + done, out + done, size_bytes))
            break;
        if (memchr(out + done, 0, size_bytes))
            return true;
    }
    out[0] = '\0';
    return false;
}

void runtime_each_symbol(const struct runtime_file *file, const char *section,
                         bool (*visit)(void *context, const struct runtime_symbol *symbol),
                         void *context)
{
    const struct elf_section entries = elf_read_section(elf_find_section(file->elf, section));
    const Elf_Data *strings =
        entries.data ? elf_read_section(elf_getscn(file->elf->elf, entries.header.sh_link)).data
                     : NULL;
    const char *last_nul = strings ? memrchr(strings->d_buf, 0, strings->d_size) : NULL;
    GElf_Sym entry;
    for (int i = 0; last_nul && i < INT_MAX && gelf_getsym(entries.data, i, &entry); i++) {
        const char *names = strings->d_buf;
        if (entry.st_shndx == SHN_UNDEF || entry.st_name >= (size_t)(last_nul - names))
            continue;
        const struct runtime_symbol symbol = {names + entry.st_name, entry.st_value + file->bias,
                                              entry.st_size};
        if (!visit(context, &symbol))
            return;
    }
}

struct symbol_search {
    const char *name;
    struct runtime_symbol found;
};

static bool goes_on_searching(void *context, const struct runtime_symbol *symbol)
{
    struct symbol_search *search = context;
    if (strcmp(symbol->name, search->name) == 0)
        search->found = *symbol;
    return !search->found.name;
}

struct runtime_symbol runtime_find_symbol(const struct runtime_file *file, const char *name)
{
    struct symbol_search search = {.name = name};
    runtime_each_symbol(file, ".dynsym", goes_on_searching, &search);
    if (!search.found.name)
        runtime_each_symbol(file, ".symtab", goes_on_searching, &search);
    return search.found;
}
