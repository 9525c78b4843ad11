#include "symbols/elf/mini_debug.h"

#include <lzma.h>

#define IMAGE_LIMIT_BYTES (256 * MIB)
/* Enough for the dictionary of `xz -9`. */
#define DECODER_LIMIT_BYTES (80 * MIB)

struct elf_file *mini_debug_open(const struct elf_file *file)
{
    const Elf_Data *packed = elf_read_section(elf_find_section(file, ".gnu_debugdata")).data;
    lzma_stream stream = LZMA_STREAM_INIT;
    if (!packed || lzma_stream_decoder(&stream, DECODER_LIMIT_BYTES, 0) != LZMA_OK)
        return NULL;
    stream.next_in = packed->d_buf;
    stream.avail_in = packed->d_size;
    struct buffer image = {0};
    lzma_ret status = LZMA_OK;
    while (status == LZMA_OK && image.count < IMAGE_LIMIT_BYTES) {
        stream.avail_out = 64 * KIB;
        stream.next_out = buffer_room(&image, stream.avail_out);
        status = lzma_code(&stream, LZMA_FINISH);
        image.count = stream.total_out;
    }
    lzma_end(&stream);
    if (status == LZMA_STREAM_END)
        return elf_file_from_memory(image.items, image.count);
    vec_fini(&image);
    return NULL;
}
