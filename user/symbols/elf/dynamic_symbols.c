#include "symbols/elf/dynamic_symbols.h"

#define TAG_LIMIT 1024
#define TABLE_LIMIT_BYTES (256 * MIB)
#define CHAIN_LIMIT 4096

/* Addresses as linked, or 0. */
struct dynamic_tables {
    uint64_t symbols;
    uint64_t strings;
    uint64_t strings_bytes;
    uint64_t hash;
    uint64_t gnu_hash;
};

static struct dynamic_tables find_tables(const struct elf_file *file)
{
    struct dynamic_tables tables = {0};
    GElf_Phdr segment = {0};
    for (int i = 0; segment.p_type != PT_DYNAMIC; i++)
        if (!elf_program_header(file, i, &segment))
            return tables;
    Elf64_Dyn tag;
    for (size_t i = 0; i < TAG_LIMIT &&
                       elf_file_read(file, segment.p_offset + i * sizeof(tag), &tag, sizeof(tag)) &&
                       tag.d_tag != DT_NULL;
         i++) {
        uint64_t *field = tag.d_tag == DT_SYMTAB     ? &tables.symbols
                          : tag.d_tag == DT_STRTAB   ? &tables.strings
                          : tag.d_tag == DT_STRSZ    ? &tables.strings_bytes
                          : tag.d_tag == DT_HASH     ? &tables.hash
                          : tag.d_tag == DT_GNU_HASH ? &tables.gnu_hash
                                                     : NULL;
        if (field)
            *field = tag.d_un.d_val;
    }
    return tables;
}

/* With a NUL after it; NULL unless it is all there. */
static const void *read_table(const struct elf_file *file, uint64_t address, uint64_t size_bytes,
                              struct arena *memory)
{
    uint64_t offset;
    if (!address || size_bytes > TABLE_LIMIT_BYTES ||
        size_bytes > elf_bytes_at_address(file, address, &offset))
        return NULL;
    void *table = arena_alloc(memory, size_bytes + 1);
    return elf_file_read(file, offset, table, size_bytes) ? table : NULL;
}

/* No tag gives the number. The last symbol ends the chain of the hash bucket that starts last. */
static uint64_t count_by_gnu_hash(const struct elf_file *file, uint64_t address,
                                  struct arena *memory)
{
    const struct {
        uint32_t bucket_count, first_hashed, filter_words, filter_shift;
    } *head = read_table(file, address, sizeof(*head), memory);
    if (!head)
        return 0;
    address += sizeof(*head) + head->filter_words * sizeof(uint64_t);
    const uint64_t buckets_bytes = head->bucket_count * sizeof(uint32_t);
    const uint32_t *buckets = read_table(file, address, buckets_bytes, memory);
    uint64_t last = 0;
    for (size_t i = 0; buckets && i < head->bucket_count; i++)
        last = max_u64(last, buckets[i]);
    for (size_t i = 0; last >= head->first_hashed && i < CHAIN_LIMIT; i++, last++) {
        const uint32_t *hash =
            read_table(file, address + buckets_bytes + (last - head->first_hashed) * sizeof(*hash),
                       sizeof(*hash), memory);
        if (!hash || *hash & 1)
            return hash ? last + 1 : 0;
    }
    return 0;
}

struct dynamic_symbols dynamic_symbols_read(const struct elf_file *file, struct arena *memory)
{
    if (!file->is_64_bit)
        return (struct dynamic_symbols){0};
    const struct dynamic_tables tables = find_tables(file);
    const uint32_t *counts = read_table(file, tables.hash, 2 * sizeof(*counts), memory);
    const uint64_t count = counts ? counts[1] : count_by_gnu_hash(file, tables.gnu_hash, memory);
    const struct dynamic_symbols symbols = {
        read_table(file, tables.symbols, count * sizeof(Elf64_Sym), memory), count,
        read_table(file, tables.strings, tables.strings_bytes, memory), tables.strings_bytes};
    return symbols.entries && symbols.strings ? symbols : (struct dynamic_symbols){0};
}
