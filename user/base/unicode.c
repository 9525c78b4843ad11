#include "base/unicode.h"

#define HIGH_SURROGATE 0xd800U
#define LOW_SURROGATE 0xdc00U
#define SURROGATE_BITS 10
#define FIRST_PAIRED 0x10000U
#define LAST_CODE_POINT 0x10ffffU

static bool is_surrogate(uint32_t unit, uint32_t first)
{
    return (unit - first) >> SURROGATE_BITS == 0;
}

size_t unicode_to_utf8(uint32_t code_point, char *out)
{
    static const uint8_t leads[] = {[1] = 0, [2] = 0xc0, [3] = 0xe0, [4] = 0xf0};
    if (code_point > LAST_CODE_POINT || is_surrogate(code_point, HIGH_SURROGATE) ||
        is_surrogate(code_point, LOW_SURROGATE))
        return 0;
    const size_t length = code_point < 0x80           ? 1
                          : code_point < 0x800        ? 2
                          : code_point < FIRST_PAIRED ? 3
                                                      : 4;
    for (size_t i = length - 1; i > 0; i--, code_point >>= 6)
        out[i] = (char)(0x80 | (code_point & 0x3f));
    out[0] = (char)(leads[length] | code_point);
    return length;
}

static uint32_t unit_at(const uint8_t *bytes, bool is_big_endian)
{
    return (uint32_t)bytes[!is_big_endian] << 8 | bytes[is_big_endian];
}

struct utf16_progress utf16_to_utf8(const void *in, size_t in_bytes, bool is_big_endian, char *out)
{
    struct utf16_progress done = {0};
    while (in_bytes - done.read_bytes >= 2) {
        const uint8_t *next = (const uint8_t *)in + done.read_bytes;
        uint32_t code_point = unit_at(next, is_big_endian);
        const bool is_pair = is_surrogate(code_point, HIGH_SURROGATE);
        if (is_pair && in_bytes - done.read_bytes < 4)
            break;
        const uint32_t low = is_pair ? unit_at(next + 2, is_big_endian) : 0;
        if (is_surrogate(low, LOW_SURROGATE))
            code_point = FIRST_PAIRED + ((code_point - HIGH_SURROGATE) << SURROGATE_BITS) +
                         (low - LOW_SURROGATE);
        const size_t length = unicode_to_utf8(code_point, out + done.written_bytes);
        if (!length) {
            done.is_malformed = true;
            break;
        }
        done.read_bytes += is_pair ? 4 : 2;
        done.written_bytes += length;
    }
    return done;
}
