#include "symbols/lines/dwarf_image.h"

#include <libdeflate.h>

#define IMAGE_LIMIT_BYTES (1024 * MIB)

static const char *const section_names[] = {
    ".debug_info",     ".debug_abbrev",      ".debug_line", ".debug_line_str", ".debug_str",
    ".debug_rnglists", ".debug_str_offsets", ".debug_addr", ".debug_ranges"};

/* The start of the image. The names are section 1, and the contents follow. */
struct image_head {
    Elf64_Ehdr header;
    Elf64_Shdr sections[2 + ARRAY_SIZE(section_names)];
    char names[ARRAY_SIZE(section_names) * 24];
};

/* A section as it lies in the file. */
struct stored_section {
    uint64_t offset;
    uint64_t stored_bytes;
    uint64_t size_bytes;
    bool is_deflated;
};

static struct stored_section find_stored(const struct elf_file *file, const char *name)
{
    GElf_Shdr header;
    Elf64_Chdr compression;
    if (!gelf_getshdr(elf_find_section(file, name), &header) || header.sh_size > file->size_bytes)
        return (struct stored_section){0};
    if (!(header.sh_flags & SHF_COMPRESSED))
        return (struct stored_section){header.sh_offset, header.sh_size, header.sh_size, false};
    if (header.sh_size < sizeof(compression) ||
        !elf_file_read(file, header.sh_offset, &compression, sizeof(compression)) ||
        compression.ch_type != ELFCOMPRESS_ZLIB)
        return (struct stored_section){0};
    return (struct stored_section){header.sh_offset + sizeof(compression),
                                   header.sh_size - sizeof(compression), compression.ch_size, true};
}

bool dwarf_is_deflated(const struct elf_file *file)
{
    return file->is_64_bit && find_stored(file, ".debug_info").is_deflated;
}

static bool read_stored(const struct elf_file *file, const struct stored_section *section,
                        uint8_t *out)
{
    if (!section->is_deflated)
        return elf_file_read(file, section->offset, out, section->size_bytes);
    uint8_t *stored = xmalloc(section->stored_bytes);
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    const bool done = inflater &&
                      elf_file_read(file, section->offset, stored, section->stored_bytes) &&
                      libdeflate_zlib_decompress(inflater, stored, section->stored_bytes, out,
                                                 section->size_bytes, NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(inflater);
    free(stored);
    return done;
}

/* Gives the size of the whole image; 0 if that is too large. */
static uint64_t lay_out(const struct elf_file *file, struct image_head *head,
                        struct stored_section *stored)
{
    gelf_getehdr(file->elf, &head->header);
    head->header.e_phoff = head->header.e_phnum = 0;
    head->header.e_shoff = offsetof(struct image_head, sections);
    head->header.e_shnum = ARRAY_SIZE(head->sections);
    head->header.e_shstrndx = 1;
    head->sections[1] = (Elf64_Shdr){.sh_type = SHT_STRTAB,
                                     .sh_offset = offsetof(struct image_head, names),
                                     .sh_size = sizeof(head->names)};
    uint64_t size_bytes = sizeof(*head);
    char *name = head->names + 1;
    for (size_t i = 0; i < ARRAY_SIZE(section_names); i++) {
        stored[i] = find_stored(file, section_names[i]);
        if (stored[i].size_bytes > IMAGE_LIMIT_BYTES - size_bytes)
            return 0;
        head->sections[2 + i] = (Elf64_Shdr){.sh_name = (uint32_t)(name - head->names),
                                             .sh_type = SHT_PROGBITS,
                                             .sh_offset = size_bytes,
                                             .sh_size = stored[i].size_bytes};
        name = stpcpy(name, section_names[i]) + 1;
        size_bytes += stored[i].size_bytes;
    }
    return size_bytes;
}

struct elf_file *dwarf_image_inflate(const struct elf_file *file)
{
    struct image_head head = {0};
    struct stored_section stored[ARRAY_SIZE(section_names)];
    const uint64_t size_bytes = lay_out(file, &head, stored);
    uint8_t *image = size_bytes ? malloc(size_bytes) : NULL; /* lines are not worth an exit */
    if (!image)
        return NULL;
    memcpy(image, &head, sizeof(head));
    for (size_t i = 0; i < ARRAY_SIZE(stored); i++) {
        if (!read_stored(file, &stored[i], image + head.sections[2 + i].sh_offset)) {
            free(image);
            return NULL;
        }
    }
    return elf_file_from_memory(image, size_bytes);
}
