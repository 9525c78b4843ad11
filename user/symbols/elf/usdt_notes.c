#include "symbols/elf/usdt_notes.h"

#include "base/cursor.h"

#define NOTE_TYPE_STAPSDT 3
/* Those of the mark, of the section .stapsdt.base, and of the semaphore. */
#define ADDRESSES_BYTES (3 * sizeof(uint64_t))

void usdt_names_read(const struct elf_file *file, struct usdt_names *names)
{
    const struct elf_section notes = elf_read_section(elf_find_section(file, ".note.stapsdt"));
    if (!notes.data || !file->is_64_bit)
        return;
    GElf_Nhdr header;
    size_t owner_at = 0, body_at = 0;
    for (size_t at = 0; (at = gelf_getnote(notes.data, at, &header, &owner_at, &body_at));) {
        struct cursor all = cursor_over(notes.data->d_buf, notes.data->d_size);
        cursor_bytes(&all, body_at);
        struct cursor body = cursor_take(&all, header.n_descsz);
        cursor_bytes(&body, ADDRESSES_BYTES);
        const char *provider = cursor_string(&body);
        const char *name = cursor_string(&body);
        if (header.n_type == NOTE_TYPE_STAPSDT && !body.failed)
            *vec_add(&names->list) = (struct usdt_name){provider, name};
    }
}
