/*
 * An event is a header word, which has mostly occurred before, and a time, whose upper bytes are
 * those of two words earlier. Only those two kinds of match are sought. The format is RFC 1951's.
 */
#include "output/fxt/word_deflate.h"

#include "base/alloc.h"
#include "base/map.h"
#include "output/fxt/huffman.h"

#include <string.h>

#define WORD_BYTES 8
#define EVENT_WORDS 2
#define WINDOW_WORDS 4096
#define MATCH_MIN_BYTES 3
#define MATCH_MAX_BYTES (2 * WORD_BYTES - 1)
#define HASH_SLOTS 8192
#define END_OF_BLOCK 256
#define LENGTH_SYMBOLS 286
#define DISTANCE_SYMBOLS 30
/* Below it, the tables would cost more than they save. */
#define MIN_BYTES (32 * KIB)
/* Calls need fewer literals and matches than this, for every 100 bytes. */
#define MAX_TOKEN_PERCENT 22

/* A literal's value, or else END_OF_BLOCK + the length, with the distance in words above. */
typedef uint32_t token;
#define DISTANCE_SHIFT 16

struct word_deflater {
    uint16_t last_seen[HASH_SLOTS];                           /* a word's index */
    uint32_t head_counts[END_OF_BLOCK + MATCH_MAX_BYTES + 1]; /* by a token's two halves */
    uint32_t distance_counts[WINDOW_WORDS + 1];
    struct huffman_code heads[END_OF_BLOCK + MATCH_MAX_BYTES + 1]; /* with their extra bits */
    struct huffman_code distances[WINDOW_WORDS + 1];
    token tokens[];
};

struct bit_writer {
    uint8_t *next;
    uint64_t bits;
    uint32_t count;
};

static size_t token_limit(size_t size_bytes)
{
    return size_bytes * MAX_TOKEN_PERCENT / 100;
}

struct word_deflater *word_deflater_new(size_t max_bytes)
{
    return xmalloc(sizeof(struct word_deflater) +
                   (token_limit(max_bytes) + 4 * (size_t)WORD_BYTES) * sizeof(token));
}

void word_deflater_free(struct word_deflater *deflater)
{
    free(deflater);
}

static token match(size_t length_bytes, size_t distance_words)
{
    return (token)(END_OF_BLOCK + length_bytes + (distance_words << DISTANCE_SHIFT));
}

static token *add_literals(token *next, uint64_t word, size_t count)
{
    next[0] = (uint8_t)word;
    next[1] = (uint8_t)(word >> 8);
    for (size_t i = 2; UNLIKELY(i < count); i++)
        next[i] = (uint8_t)(word >> 8 * i);
    return next + count;
}

/* At most 7. */
static size_t same_upper_bytes(uint64_t differences)
{
    return (size_t)__builtin_clzll(differences | 1) / 8;
}

/* Gives the number of tokens, or 0 if they would be too many. */
static size_t find_matches(struct word_deflater *deflater, const uint64_t *words, size_t count)
{
    token *next = deflater->tokens;
    const token *const limit = next + token_limit(count * WORD_BYTES);
    size_t open_bytes = 0; /* of the match that ends the word before, if any */
    memset(deflater->last_seen, 0, sizeof(deflater->last_seen));
    for (size_t i = 0; i < EVENT_WORDS; i++)
        next = add_literals(next, words[i], WORD_BYTES);
    for (size_t i = EVENT_WORDS; i < count; i++) {
        const uint64_t word = words[i];
        if (UNLIKELY(next > limit))
            return 0;
        uint16_t *slot = &deflater->last_seen[hash_u64(word ^ word >> 40) % HASH_SLOTS];
        const size_t seen = *slot;
        *slot = (uint16_t)i;
        if (words[seen] == word && i - seen <= WINDOW_WORDS && seen) {
            /* One match covers both if the bytes before are the same there too. */
            const uint64_t differences = words[seen - 1] ^ words[i - 1];
            const size_t joined_bytes =
                same_upper_bytes(differences) >= open_bytes ? open_bytes : 0;
            next -= joined_bytes != 0;
            *next++ = match(joined_bytes + WORD_BYTES, i - seen);
            open_bytes = 0;
            continue;
        }
        open_bytes = same_upper_bytes(word ^ words[i - EVENT_WORDS]);
        open_bytes = open_bytes < MATCH_MIN_BYTES ? 0 : open_bytes;
        next = add_literals(next, word, WORD_BYTES - open_bytes);
        *next = match(open_bytes, EVENT_WORDS);
        next += open_bytes != 0;
    }
    *next++ = END_OF_BLOCK;
    return (size_t)(next - deflater->tokens);
}

struct symbol_bits {
    uint32_t symbol;
    struct huffman_code extra;
};

/* Each power of two is cut into 2^`kept_bits` symbols, and extra bits tell the rest. */
static struct symbol_bits split(uint32_t value, uint32_t kept_bits)
{
    const uint32_t width =
        (uint32_t)sub_or_zero(31 - (uint32_t)__builtin_clz(value | 1), kept_bits);
    return (struct symbol_bits){(width << kept_bits) + (value >> width),
                                {value & ((1U << width) - 1), width}};
}

static struct symbol_bits head_symbol(uint32_t head)
{
    if (head < END_OF_BLOCK + MATCH_MIN_BYTES)
        return (struct symbol_bits){.symbol = head};
    struct symbol_bits length = split(head - END_OF_BLOCK - MATCH_MIN_BYTES, 2);
    length.symbol += END_OF_BLOCK + 1;
    return length;
}

static struct symbol_bits distance_symbol(uint32_t distance_words)
{
    return split(distance_words * WORD_BYTES - 1, 1);
}

/* Makes `codes` for the values that occur, and `by_symbol` for the block's header. */
static void make_codes(const uint32_t *counts, uint32_t first, uint32_t end,
                       struct symbol_bits (*symbol_of)(uint32_t value), struct huffman_code *codes,
                       struct huffman_code *by_symbol, size_t symbols)
{
    uint32_t symbol_counts[HUFFMAN_MAX_SYMBOLS] = {0};
    for (uint32_t value = first; value < end; value++)
        if (counts[value])
            symbol_counts[symbol_of(value).symbol] += counts[value];
    huffman_build(symbol_counts, symbols, by_symbol);
    for (uint32_t value = first; value < end; value++) {
        if (!counts[value])
            continue;
        const struct symbol_bits parts = symbol_of(value);
        const struct huffman_code code = by_symbol[parts.symbol];
        codes[value] = (struct huffman_code){code.bits | parts.extra.bits << code.width,
                                             code.width + parts.extra.width};
    }
}

/* At most 56 bits. Stores a whole word, of which the next call overwrites the rest. */
static inline void put_bits(struct bit_writer *out, uint64_t bits, uint32_t width)
{
    out->bits |= bits << out->count;
    out->count += width;
    memcpy(out->next, &out->bits, sizeof(out->bits));
    out->next += out->count / 8;
    out->bits >>= out->count & ~7U;
    out->count %= 8;
}

/* Each code's width is written plainly, in four bits. */
static void put_header(struct bit_writer *out, const struct huffman_code *codes, size_t count)
{
    enum {
        DYNAMIC_BLOCK = 2,
        REPEAT_SYMBOLS = 3,
        WIDTH_SYMBOLS = 16
    };
    put_bits(out, DYNAMIC_BLOCK << 1, 3);
    put_bits(out, LENGTH_SYMBOLS - 257, 5);
    put_bits(out, DISTANCE_SYMBOLS - 1, 5);
    put_bits(out, REPEAT_SYMBOLS + WIDTH_SYMBOLS - 4, 4);
    for (int i = 0; i < REPEAT_SYMBOLS + WIDTH_SYMBOLS; i++)
        put_bits(out, i < REPEAT_SYMBOLS ? 0 : 4, 3);
    for (size_t i = 0; i < count; i++)
        put_bits(out, huffman_reverse(codes[i].width, 4), 4);
}

/* An empty stored block. */
static void put_byte_boundary(struct bit_writer *out)
{
    put_bits(out, 0, 3);
    put_bits(out, 0, -out->count % 8);
    put_bits(out, UINT32_C(0xffff0000), 32);
}

size_t word_deflate(struct word_deflater *deflater, const uint8_t *in, size_t size_bytes,
                    uint8_t *out)
{
    if (size_bytes < MIN_BYTES || size_bytes % WORD_BYTES)
        return 0;
    const size_t count = find_matches(deflater, (const uint64_t *)in, size_bytes / WORD_BYTES);
    if (!count)
        return 0;
    const token *const end = deflater->tokens + count;
    memset(deflater->head_counts, 0, sizeof(deflater->head_counts));
    memset(deflater->distance_counts, 0, sizeof(deflater->distance_counts));
    for (const token *next = deflater->tokens; next < end; next++) {
        deflater->head_counts[(uint16_t)*next]++;
        deflater->distance_counts[*next >> DISTANCE_SHIFT]++;
    }
    struct huffman_code by_symbol[LENGTH_SYMBOLS + DISTANCE_SYMBOLS];
    make_codes(deflater->head_counts, 0, ARRAY_SIZE(deflater->heads), head_symbol, deflater->heads,
               by_symbol, LENGTH_SYMBOLS);
    make_codes(deflater->distance_counts, 1, ARRAY_SIZE(deflater->distances), distance_symbol,
               deflater->distances, by_symbol + LENGTH_SYMBOLS, DISTANCE_SYMBOLS);
    deflater->distances[0] = (struct huffman_code){0};

    struct bit_writer writer = {.next = out};
    put_header(&writer, by_symbol, ARRAY_SIZE(by_symbol));
    for (const token *next = deflater->tokens; next < end; next++) {
        const struct huffman_code head = deflater->heads[(uint16_t)*next];
        const struct huffman_code distance = deflater->distances[*next >> DISTANCE_SHIFT];
        put_bits(&writer, head.bits | (uint64_t)distance.bits << head.width,
                 head.width + distance.width);
    }
    put_byte_boundary(&writer);
    return (size_t)(writer.next - out);
}
