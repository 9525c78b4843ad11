/* The format is in the Linux Standard Base, under "Exception Frames". */
#include "symbols/elf/eh_frame.h"

#include <dwarf.h>

#define FORMAT_MASK 0x0f
#define LETTER_LIMIT 16

struct eh_frame_reader eh_frame_begin(const void *section, size_t size_bytes, uint64_t address,
                                      bool is_64_bit)
{
    return (struct eh_frame_reader){.section = section,
                                    .section_address = address,
                                    .is_64_bit = is_64_bit,
                                    .rest = cursor_over(section, size_bytes)};
}

static struct cursor take_entry(struct cursor *section)
{
    const uint32_t length = cursor_u32(section);
    return cursor_take(section, length == UINT32_MAX ? cursor_u64(section) : length);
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
    struct cursor cie = take_entry(&section);
    if (cursor_u32(&cie) != 0)
        return unreadable;
    const uint8_t version = cursor_u8(&cie);
    if (!cursor_left(&cie) || !memchr(cie.next, 0, min_u64(cursor_left(&cie), LETTER_LIMIT)))
        return unreadable;
    const char *letters = cursor_string(&cie);
    struct eh_frame_common common = {.encoding = DW_EH_PE_absptr, .entries_have_data = *letters};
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
        struct cursor fde = take_entry(&reader->rest);
        if (!cursor_left(&fde)) /* the terminator */
            return false;
        const uint8_t *start = fde.next;
        const uint32_t back_to_cie = cursor_u32(&fde);
        if (!back_to_cie || back_to_cie > (size_t)(start - reader->section))
            continue;
        if (reader->cie != start - back_to_cie) {
            reader->cie = start - back_to_cie;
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
