#include "runtimes/v8/code.h"

#include "base/cursor.h"

#define WORD_BYTES sizeof(uint64_t)
#define PAGE_BYTES 4096
#define CODE_ALIGNMENT 32
#define MAX_CODE_BYTES (512 * KIB)
#define CODE_KIND_MASK 15
#define PROLOGUE_WITHIN_BYTES 128
#define MAX_INLININGS 1024
#define MAX_DEOPTIMIZATION_HEAD 10
#define WEAK_TAG 2

/* An entry of V8's table of inlinings. */
struct inlining_position {
    uint64_t call;   /* a source position */
    int32_t literal; /* its function's index; -1 for the code's own */
    uint32_t padding;
};

/* A source position has a flag, 30 bits of offset in its script, and then the inlining. */
static uint32_t inlining_of(uint64_t source_position)
{
    return source_position >> 31 & UINT16_MAX;
}

static bool read_deoptimization_data(struct v8_heap *heap, uint64_t data, struct v8_code *code)
{
    const struct v8_layout *layout = &heap->layout;
    const size_t id = layout->optimization_id_index;
    uint64_t head[MAX_DEOPTIMIZATION_HEAD];
    uint32_t length;
    if (!v8_read_array_length(heap, data, &length) || length < id + 3 ||
        !v8_read(heap, data - 1 + V8_ARRAY_DATA, head, (id + 3) * WORD_BYTES))
        return false;
    code->optimization_id = head[id];
    code->shared =
        layout->wraps_shared ? v8_read_field(heap, head[id + 1], V8_WRAPPED_SHARED) : head[id + 1];
    code->inlinings = head[id + 2];
    code->literals = head[layout->literals_index];
    return v8_is_pointer(code->shared);
}

bool v8_code_read(struct v8_heap *heap, uint64_t start, struct v8_code *code)
{
    const struct v8_layout *layout = &heap->layout;
    const uint64_t stream = start - layout->stream_header_bytes + 1;
    struct v8_object object;
    if (!v8_read_typed(heap, stream, layout->types.stream, &object))
        return false;
    if (layout->code_stream &&
        (!v8_read_typed(heap, v8_word(&object, V8_STREAM_CODE), layout->types.code, &object) ||
         v8_word(&object, layout->code_stream) != stream))
        return false;
    *code = (struct v8_code){.start = start, .size_bytes = v8_u32(&object, layout->code_size)};
    const uint32_t kind = v8_u32(&object, layout->code_flags) & CODE_KIND_MASK;
    const uint64_t data = v8_word(&object, layout->code_data);
    if (kind == layout->types.baseline_kind) {
        code->kind = V8_CODE_BASELINE;
        code->bytecode = data;
    } else if (kind > layout->types.baseline_kind && read_deoptimization_data(heap, data, code)) {
        code->kind = V8_CODE_OPTIMIZED;
        code->positions = v8_word(&object, layout->code_data + WORD_BYTES);
    }
    return code->size_bytes && code->size_bytes <= MAX_CODE_BYTES;
}

/* Searches backwards for an object's map, at each place where instructions could follow it. */
bool v8_code_find(struct v8_heap *heap, uint64_t address, struct v8_code *code)
{
    const uint64_t header_bytes = heap->layout.stream_header_bytes;
    const uint64_t lowest = max_u64(sub_or_zero(address, MAX_CODE_BYTES), PAGE_BYTES);
    uint64_t page[PAGE_BYTES / WORD_BYTES], page_address = 0;
    for (uint64_t start = address - address % CODE_ALIGNMENT; start > lowest + header_bytes;
         start -= CODE_ALIGNMENT) {
        const uint64_t header = start - header_bytes;
        if (header - header % PAGE_BYTES != page_address) {
            page_address = header - header % PAGE_BYTES;
            if (!v8_read(heap, page_address, page, sizeof(page)))
                return false;
        }
        const uint64_t map = page[header % PAGE_BYTES / WORD_BYTES];
        uint16_t type;
        if (v8_is_pointer(map) && v8_read_type(heap, map, &type) &&
            type == heap->layout.types.stream)
            return v8_code_read(heap, start, code) && address - start < code->size_bytes;
    }
    return false;
}

uint32_t v8_code_prologue(struct v8_heap *heap, const struct v8_code *code)
{
    static const uint8_t push_rbp_mov_rbp_rsp[] = {0x55, 0x48, 0x89, 0xe5};
    uint8_t bytes[PROLOGUE_WITHIN_BYTES];
    const size_t size_bytes = min_u64(code->size_bytes, sizeof(bytes));
    const uint8_t *found =
        v8_read(heap, code->start, bytes, size_bytes)
            ? memmem(bytes, size_bytes, push_rbp_mov_rbp_rsp, sizeof(push_rbp_mov_rbp_rsp))
            : NULL;
    return found ? (uint32_t)(found - bytes) : V8_NO_PROLOGUE;
}

static bool read_inlinings(struct v8_heap *heap, const struct v8_code *code,
                           struct v8_inlined_calls *calls)
{
    struct inlining_position table[MAX_INLININGS];
    uint32_t size_bytes, literal_count;
    *vec_add(&calls->inlinings) = (struct v8_inlining){code->shared, 0};
    if (!v8_read_array_length(heap, code->inlinings, &size_bytes) || size_bytes > sizeof(table) ||
        !v8_read(heap, code->inlinings - 1 + V8_ARRAY_DATA, table, size_bytes) ||
        !v8_read_array_length(heap, code->literals, &literal_count))
        return false;
    for (size_t i = 0; i < size_bytes / sizeof(*table); i++) {
        const uint32_t caller = inlining_of(table[i].call), literal = (uint32_t)table[i].literal;
        if (caller > i || (table[i].literal != -1 && literal >= literal_count))
            return false;
        const uint64_t shared =
            table[i].literal == -1
                ? code->shared
                : v8_read_field(heap, code->literals, V8_ARRAY_DATA + literal * WORD_BYTES);
        *vec_add(&calls->inlinings) = (struct v8_inlining){shared & ~(uint64_t)WEAK_TAG, caller};
    }
    return true;
}

static uint64_t next_zigzag(struct cursor *cursor)
{
    const uint64_t value = cursor_varint(cursor);
    return value >> 1 ^ -(value & 1);
}

/* An offset's difference comes with flags: in its sign, or from V8 14 on in its two low bits. */
static uint64_t next_offset_step(struct cursor *cursor, const struct v8_layout *layout)
{
    if (layout->has_position_flags)
        return cursor_varint(cursor) >> 2;
    const uint64_t step = next_zigzag(cursor);
    return (int64_t)step < 0 ? ~step : step;
}

/* The table has pairs of differences: of the offset in the code, and of the source position. */
static bool parse_positions(struct cursor cursor, const struct v8_code *code,
                            const struct v8_layout *layout, struct v8_inlined_calls *calls)
{
    uint64_t offset = 0, position = 0;
    uint32_t last = 0;
    while (cursor_left(&cursor)) {
        offset += next_offset_step(&cursor, layout);
        position += next_zigzag(&cursor);
        const uint32_t inlining = inlining_of(position);
        if (cursor.failed || offset > code->size_bytes || inlining >= calls->inlinings.count)
            return false;
        if (inlining != last)
            *vec_add(&calls->ranges) = (struct v8_inlined_range){offset, inlining};
        last = inlining;
    }
    return true;
}

bool v8_inlined_calls_read(struct v8_heap *heap, const struct v8_code *code,
                           struct v8_inlined_calls *calls)
{
    uint32_t size_bytes;
    if (!read_inlinings(heap, code, calls))
        return false;
    if (calls->inlinings.count == 1)
        return true;
    if (!v8_read_array_length(heap, code->positions, &size_bytes) || size_bytes > MAX_CODE_BYTES)
        return false;
    uint8_t *bytes = xmalloc(size_bytes + 1);
    const bool is_read =
        v8_read(heap, code->positions - 1 + V8_ARRAY_DATA, bytes, size_bytes) &&
        parse_positions(cursor_over(bytes, size_bytes), code, &heap->layout, calls);
    free(bytes);
    return is_read;
}

uint32_t v8_inlining_at(const struct v8_inlined_calls *calls, uint64_t offset)
{
    const size_t count = vec_count_up_to(&calls->ranges, offset, offset);
    return count ? calls->ranges.items[count - 1].inlining : 0;
}

void v8_inlined_calls_fini(struct v8_inlined_calls *calls)
{
    vec_fini(&calls->inlinings);
    vec_fini(&calls->ranges);
}
