#include "base/gzip.h"

#include <libdeflate.h>

#define COMPRESSION_LEVEL 6

struct buffer gzip_compress(const struct buffer *plain)
{
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(COMPRESSION_LEVEL);
    if (!compressor)
        out_of_memory();
    struct buffer packed = {0};
    const size_t room_bytes = libdeflate_gzip_compress_bound(compressor, plain->count);
    uint8_t *room = buffer_room(&packed, room_bytes);
    packed.count =
        libdeflate_gzip_compress(compressor, plain->items, plain->count, room, room_bytes);
    libdeflate_free_compressor(compressor);
    return packed;
}
