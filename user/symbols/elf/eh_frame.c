/* The format is in the Linux Standard Base, under "Exception Frames", and DWARF 5, 6.4.1. */
#include "symbols/elf/eh_frame.h"

#include <dwarf.h>

#define FORMAT_MASK 0x0f
#define LETTER_LIMIT 16
#define IS_CIE UINT64_MAX

struct eh_frame_reader eh_frame_begin(const void *section, size_t size_bytes, uint64_t address,
                                      bool is_64_bit)
{
    return (struct eh_frame_reader){.section = section,
                                    .section_address = address,
                                    .is_64_bit = is_64_bit,
                                    .rest = cursor_over(section, size_bytes)};
}

/* Gives what follows the entry's id. `cie_offset` is where in the section its CIE is, or IS_CIE. */
static struct cursor take_entry(const struct eh_frame_reader *reader, struct cursor *section,
                                uint64_t *cie_offset)
{
    const uint32_t length = cursor_u32(section);
    struct cursor entry = cursor_take(section, length == UINT32_MAX ? cursor_u64(section) : length);
    const uint64_t here = (uintptr_t)entry.next - (uintptr_t)reader->section;
    const bool is_long = reader->is_debug_frame && length == UINT32_MAX;
    const uint64_t id = is_long ? cursor_u64(&entry) : cursor_u32(&entry);
    if (reader->is_debug_frame)
        *cie_offset = id == UINT32_MAX ? IS_CIE : id;
    else
        *cie_offset = id ? here - id : IS_CIE;
    return entry;
}

static uint64_t read_value(const struct eh_frame_reader *reader, struct cursor *entry,
                           uint8_t encoding)
{
    switch (encoding & FORMAT_MASK) {
    case DW_EH_PE_absptr:
        return reader->is_64_bit ? cursor_u64(entry) : cursor_u32(entry);
    case DW_EH_PE_uleb128:
        return cursor_varint(entry);
    case DW_EH_PE_udata4:
        return cursor_u32(entry);
    case DW_EH_PE_sdata4:
        return (uint64_t)(int32_t)cursor_u32(entry);
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return cursor_u64(entry);
    default:
        cursor_fail(entry);
        return 0;
    }
}

static void read_letters(const struct eh_frame_reader *reader, const char *letters,
                         struct cursor *data, struct eh_frame_common *common)
{
    for (; *letters && !data->failed; letters++) {
        if (*letters == 'R')
            common->encoding = cursor_u8(data);
        else if (*letters == 'P')
            read_value(reader, data, cursor_u8(data));
        else if (*letters == 'L')
            cursor_u8(data);
        else if (*letters == 'S')
            common->is_signal_frame = true;
    }
}

/* Its encoding is DW_EH_PE_omit if it cannot be read. */
static struct eh_frame_common read_common(const struct eh_frame_reader *reader,
                                          const uint8_t *start)
{
    const struct eh_frame_common unreadable = {.encoding = DW_EH_PE_omit};
    struct cursor section = cursor_over(start, (size_t)(reader->rest.end - start));
    uint64_t cie_offset;
    struct cursor cie = take_entry(reader, &section, &cie_offset);
    if (cie_offset != IS_CIE)
        return unreadable;
    const uint8_t version = cursor_u8(&cie);
    if (!cursor_left(&cie) || !memchr(cie.next, 0, min_u64(cursor_left(&cie), LETTER_LIMIT)))
        return unreadable;
    const char *letters = cursor_string(&cie);
    struct eh_frame_common common = {.encoding = DW_EH_PE_absptr, .entries_have_data = *letters};
    if (version >= 4)
        cursor_u16(&cie); /* the sizes of an address and of a segment selector */
    common.code_alignment = cursor_varint(&cie);
    common.data_alignment = cursor_signed_varint(&cie);
    common.return_register = version == 1 ? cursor_u8(&cie) : cursor_varint(&cie);
    if (*letters) {
        struct cursor data = cursor_take(&cie, cursor_varint(&cie));
        read_letters(reader, letters + 1, &data, &common);
        if (*letters != 'z' || data.failed)
            return unreadable;
    }
    common.program = cie;
    return cie.failed ? unreadable : common;
}

bool eh_frame_next(struct eh_frame_reader *reader, struct eh_frame_entry *entry)
{
    const struct eh_frame_common *common = &reader->common;
    while (cursor_left(&reader->rest)) {
        entry->start = reader->rest.next;
        uint64_t cie_offset;
        struct cursor fde = take_entry(reader, &reader->rest, &cie_offset);
        if (fde.failed) /* the terminator */
            return false;
        if (cie_offset >= (size_t)(reader->rest.end - reader->section))
            continue;
        if (reader->cie != reader->section + cie_offset) {
            reader->cie = reader->section + cie_offset;
            reader->common = read_common(reader, reader->cie);
        }
        const uint64_t here = reader->section_address + (uint64_t)(fde.next - reader->section);
        const int base = common->encoding & ~FORMAT_MASK;
        entry->address =
            read_value(reader, &fde, common->encoding) + (base == DW_EH_PE_pcrel ? here : 0);
        entry->size_bytes = read_value(reader, &fde, common->encoding);
        if (common->entries_have_data)
            cursor_bytes(&fde, cursor_varint(&fde));
        entry->program = fde;
        if (!fde.failed && (base == DW_EH_PE_pcrel || base == DW_EH_PE_absptr))
            return true;
    }
    return false;
}
