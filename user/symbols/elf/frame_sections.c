#include "symbols/elf/frame_sections.h"

#include <dwarf.h>

#define FRAMES_LIMIT_BYTES (256 * MIB)

/* As .eh_frame_hdr gives it, in the one encoding that linkers use; or 0. */
static uint64_t frames_address(const struct elf_file *file)
{
    struct {
        uint8_t version;
        uint8_t encodings[3];
        int32_t distance;
    } head;
    GElf_Phdr segment;
    for (int i = 0; elf_program_header(file, i, &segment); i++)
        if (segment.p_type == PT_GNU_EH_FRAME &&
            elf_file_read(file, segment.p_offset, &head, sizeof(head)) &&
            head.encodings[0] == (DW_EH_PE_pcrel | DW_EH_PE_sdata4))
            return segment.p_vaddr + sizeof(head) - sizeof(head.distance) + (uint64_t)head.distance;
    return 0;
}

struct eh_frame_reader elf_eh_frame(const struct elf_file *file, struct arena *memory)
{
    const struct elf_section section = elf_read_section(elf_find_section(file, ".eh_frame"));
    if (section.data)
        return eh_frame_begin(section.data->d_buf, section.data->d_size, section.header.sh_addr,
                              file->is_64_bit);
    /* Its size is not known, so the rest of its segment is read. */
    const uint64_t address = frames_address(file);
    uint64_t offset = 0;
    const size_t size_bytes =
        address ? min_u64(elf_bytes_at_address(file, address, &offset), FRAMES_LIMIT_BYTES) : 0;
    void *copy = size_bytes ? arena_alloc(memory, size_bytes) : NULL;
    const bool was_read = copy && elf_file_read(file, offset, copy, size_bytes);
    return eh_frame_begin(was_read ? copy : NULL, size_bytes, address, file->is_64_bit);
}

struct eh_frame_reader elf_debug_frame(const struct elf_file *file)
{
    /* Go's says nothing of the frame pointer, or of where a goroutine's stack begins. */
    Elf_Scn *section =
        elf_find_section(file, ".go.buildinfo") ? NULL : elf_find_section(file, ".debug_frame");
    GElf_Chdr compression;
    if (section && gelf_getchdr(section, &compression) &&
        (compression.ch_size > FRAMES_LIMIT_BYTES || elf_compress(section, 0, 0) < 0))
        section = NULL;
    const Elf_Data *data = elf_read_section(section).data;
    struct eh_frame_reader reader =
        eh_frame_begin(data ? data->d_buf : NULL, data ? data->d_size : 0, 0, file->is_64_bit);
    reader.is_debug_frame = true;
    return reader;
}
