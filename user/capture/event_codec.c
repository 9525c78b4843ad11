/*
 * Both sides keep a table of slots, each holding the last event that was put in it. An event is
 * stored as a slot, a mask of what differs from the slot's event, and the differences. The encoder
 * alone chooses the slot, from the kind and the key, and every bit of the mask stands for a value
 * of a known shape, so a decoder can step over kinds and fields that it does not know.
 *
 * Times are noise next to the rest, and their low bytes more so than the high ones. Each goes in a
 * column of its own, which leaves the compressor long repeats in the others.
 */
#include "capture/event_codec.h"

#include "base/map.h"
#include "capture/event_layouts.h"

#define SLOT_BITS 8
#define SLOTS (1 << SLOT_BITS)
#define NO_KIND UINT32_MAX

#define VALUES_FULL_BYTES (512 * KIB)
#define EVENT_MAX_VALUE_BYTES \
    ((LAYOUT_MAX_FIELDS + 3) * VARINT_MAX_BYTES + EVENT_TEXT_LIMIT_BYTES + EVENT_LIST_LIMIT_BYTES)

enum change_bit {
    BIT_KIND,
    BIT_TEXT,
    BIT_LIST,
    BIT_FIRST_FIELD,
};

enum column {
    COLUMN_HEADS,
    COLUMN_VALUES,
    COLUMN_TIME_HIGH,
    COLUMN_TIME_LOW,
    COLUMNS,
};

struct encoder_slot {
    uint32_t kind;
    uint64_t values[LAYOUT_MAX_FIELDS];
};

struct event_encoder {
    const struct event_schema *schema;
    uint8_t *starts[COLUMNS]; /* each has room for a full chunk */
    uint8_t *ends[COLUMNS];
    struct chunk_header header;
    uint64_t last_ns;
    struct encoder_slot slots[SLOTS];
};

const struct event_schema event_schema = {event_layouts, EVENT_KINDS};

static ALWAYS_INLINE uint64_t field_get(const struct event *event, struct event_field field)
{
    static const uint64_t masks[] = {
        [1] = UINT8_MAX, UINT16_MAX, [4] = UINT32_MAX, [8] = UINT64_MAX};
    uint64_t value;
    memcpy(&value, (const uint8_t *)event + field.offset, sizeof(value));
    return value & masks[field.size_bytes];
}

static inline void field_set(struct event *event, struct event_field field, uint64_t value)
{
    uint8_t *member = (uint8_t *)event + field.offset;
    if (field.size_bytes == sizeof(uint64_t))
        memcpy(member, &value, sizeof(uint64_t));
    else if (field.size_bytes == sizeof(uint32_t))
        memcpy(member, &value, sizeof(uint32_t));
    else if (field.size_bytes == sizeof(uint16_t))
        memcpy(member, &value, sizeof(uint16_t));
    else if (field.size_bytes)
        *member = (uint8_t)value;
}

static inline uint64_t zigzag(uint64_t difference)
{
    return difference << 1 ^ (0 - (difference >> 63));
}

static inline uint64_t unzigzag(uint64_t value)
{
    return value >> 1 ^ (0 - (value & 1));
}

static void encoder_reset(struct event_encoder *encoder)
{
    memcpy(encoder->ends, encoder->starts, sizeof(encoder->ends));
    encoder->header = (struct chunk_header){.type = CHUNK_EVENTS, .min_ns = UINT64_MAX};
    encoder->last_ns = 0;
    for (size_t i = 0; i < SLOTS; i++)
        encoder->slots[i].kind = NO_KIND;
}

struct event_encoder *event_encoder_new(const struct event_schema *schema)
{
    struct event_encoder *encoder = xcalloc(1, sizeof(*encoder));
    encoder->schema = schema;
    encoder->starts[COLUMN_HEADS] = xmalloc(CHUNK_EVENT_LIMIT * (1 + VARINT_MAX_BYTES));
    encoder->starts[COLUMN_VALUES] = xmalloc(VALUES_FULL_BYTES + EVENT_MAX_VALUE_BYTES);
    encoder->starts[COLUMN_TIME_HIGH] = xmalloc(CHUNK_EVENT_LIMIT * VARINT_MAX_BYTES);
    encoder->starts[COLUMN_TIME_LOW] = xmalloc(CHUNK_EVENT_LIMIT);
    encoder_reset(encoder);
    return encoder;
}

void event_encoder_free(struct event_encoder *encoder)
{
    if (!encoder)
        return;
    for (size_t i = 0; i < COLUMNS; i++)
        free(encoder->starts[i]);
    free(encoder);
}

static uint8_t *put_bytes(uint8_t *out, const void *bytes, size_t size_bytes)
{
    out = put_varint(out, size_bytes);
    memcpy(out, bytes, size_bytes);
    return out + size_bytes;
}

static uint8_t *put_list(uint8_t *out, const struct event *event, const struct event_list *list)
{
    const void *items;
    memcpy(&items, (const uint8_t *)event + list->pointer_offset, sizeof(items));
    const uint64_t count =
        min_u64(field_get(event, list->count), EVENT_LIST_LIMIT_BYTES / list->item_bytes);
    return put_bytes(out, items, count * list->item_bytes);
}

/* Writes what differs from the slot's event, and gives the mask of it. */
static ALWAYS_INLINE uint64_t put_changes(uint8_t **values, struct encoder_slot *slot,
                                          const struct event_layout *layout,
                                          const struct event *event)
{
    uint8_t *out = *values;
    uint64_t mask = 0;
    if (UNLIKELY(slot->kind != event->kind)) {
        *slot = (struct encoder_slot){.kind = event->kind};
        mask |= 1 << BIT_KIND;
        out = put_varint(out, event->kind);
    }
    if (UNLIKELY(event->text)) {
        mask |= 1 << BIT_TEXT;
        out = put_bytes(out, event->text, strnlen(event->text, EVENT_TEXT_LIMIT_BYTES));
    }
    if (UNLIKELY(layout->list.item_bytes && field_get(event, layout->list.count))) {
        mask |= 1 << BIT_LIST;
        out = put_list(out, event, &layout->list);
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < LAYOUT_MAX_FIELDS; i++) {
        if (!layout->fields[i].size_bytes)
            break;
        const uint64_t value = field_get(event, layout->fields[i]);
        if (UNLIKELY(value != slot->values[i])) {
            mask |= UINT64_C(1) << (BIT_FIRST_FIELD + i);
            out = put_varint(out, zigzag(value - slot->values[i]));
            slot->values[i] = value;
        }
    }
    *values = out;
    return mask;
}

static ALWAYS_INLINE void put_fields(struct event_encoder *encoder,
                                     const struct event_layout *layout, const struct event *event)
{
    const uint64_t likeness = field_get(event, layout->key) << 8 | event->kind;
    const uint8_t slot = (uint8_t)(hash_u64(likeness) >> (64 - SLOT_BITS));
    const uint64_t mask =
        put_changes(&encoder->ends[COLUMN_VALUES], &encoder->slots[slot], layout, event);
    uint8_t *head = encoder->ends[COLUMN_HEADS];
    *head = slot;
    encoder->ends[COLUMN_HEADS] = put_varint(head + 1, mask);
}

bool event_encoder_add(struct event_encoder *encoder, const struct event *event)
{
    /* With a constant layout the compiler leaves a load and a compare for each field. */
    const bool is_own = encoder->schema == &event_schema;
    if (is_own && event->kind == EVENT_SYSCALL_ENTER)
        put_fields(encoder, &event_layouts[EVENT_SYSCALL_ENTER], event);
    else if (is_own && event->kind == EVENT_SYSCALL_EXIT)
        put_fields(encoder, &event_layouts[EVENT_SYSCALL_EXIT], event);
    else if (is_own && event->kind == EVENT_TRANSFER)
        put_fields(encoder, &event_layouts[EVENT_TRANSFER], event);
    else if (event->kind < encoder->schema->kinds)
        put_fields(encoder, &encoder->schema->layouts[event->kind], event);
    else
        return false;

    uint8_t **ends = encoder->ends;
    const uint64_t time_ns = event->time_ns;
    const uint64_t step_ns = time_ns - encoder->last_ns;
    *ends[COLUMN_TIME_LOW]++ = (uint8_t)step_ns;
    ends[COLUMN_TIME_HIGH] = put_varint(ends[COLUMN_TIME_HIGH], step_ns >> 8);
    encoder->last_ns = time_ns;
    encoder->header.min_ns = min_u64(encoder->header.min_ns, time_ns);
    encoder->header.max_ns = max_u64(encoder->header.max_ns, time_ns);

    return ++encoder->header.count == CHUNK_EVENT_LIMIT ||
           ends[COLUMN_VALUES] >= encoder->starts[COLUMN_VALUES] + VALUES_FULL_BYTES;
}

void event_encoder_take(struct event_encoder *encoder, struct chunk_packer *packer,
                        struct buffer *out)
{
    if (!encoder->header.count)
        return;
    uint32_t sizes[COLUMNS];
    struct chunk_part parts[1 + COLUMNS] = {{sizes, sizeof(sizes)}};
    for (size_t i = 0; i < COLUMNS; i++) {
        sizes[i] = (uint32_t)(encoder->ends[i] - encoder->starts[i]);
        parts[1 + i] = (struct chunk_part){encoder->starts[i], sizes[i]};
    }
    chunk_pack(packer, encoder->header, parts, ARRAY_SIZE(parts), out);
    encoder_reset(encoder);
}

struct decoder_slot {
    const struct event_layout *layout; /* NULL for an unknown kind */
    struct event event;
};

struct event_decoder {
    const struct event_schema *schema;
    struct event_batch *batch;
    struct cursor columns[COLUMNS];
    struct decoder_slot slots[SLOTS];
};

/* cursor_u8 without the copy, whose test for NULL misleads the static analyser. */
static inline uint8_t take_byte(struct cursor *column)
{
    if (LIKELY(column->next < column->end))
        return *column->next++;
    cursor_fail(column);
    return 0;
}

static struct cursor take_bytes(struct cursor *values)
{
    return cursor_take(values, cursor_varint(values));
}

static void set_kind(const struct event_decoder *decoder, struct decoder_slot *slot, uint64_t kind)
{
    memset(slot, 0, sizeof(*slot));
    slot->layout = kind < decoder->schema->kinds ? &decoder->schema->layouts[kind] : NULL;
    slot->event.kind = (uint8_t)kind;
}

static void apply_changes(struct decoder_slot *slot, uint64_t changed, struct cursor *values)
{
    for (; changed; changed &= changed - 1) {
        const int index = __builtin_ctzll(changed);
        const uint64_t difference = unzigzag(cursor_varint(values));
        if (slot->layout && index < LAYOUT_MAX_FIELDS) {
            const struct event_field field = slot->layout->fields[index];
            field_set(&slot->event, field, field_get(&slot->event, field) + difference);
        }
    }
}

static void attach_list(struct arena *arena, struct event *event, const struct event_list *list,
                        struct cursor bytes)
{
    if (!list->item_bytes)
        return;
    const void *items = arena_text(arena, (const char *)bytes.next, cursor_left(&bytes));
    memcpy((uint8_t *)event + list->pointer_offset, &items, sizeof(items));
    field_set(event, list->count, cursor_left(&bytes) / list->item_bytes);
}

static inline void decode_event(struct event_decoder *decoder, uint64_t time_ns)
{
    struct cursor *values = &decoder->columns[COLUMN_VALUES];
    struct decoder_slot *slot = &decoder->slots[take_byte(&decoder->columns[COLUMN_HEADS])];
    const uint64_t mask = cursor_varint(&decoder->columns[COLUMN_HEADS]);
    if (UNLIKELY(mask & 1 << BIT_KIND))
        set_kind(decoder, slot, cursor_varint(values));
    struct cursor text = {0}, list = {0};
    if (UNLIKELY(mask & 1 << BIT_TEXT))
        text = take_bytes(values);
    if (UNLIKELY(mask & 1 << BIT_LIST))
        list = take_bytes(values);
    apply_changes(slot, mask >> BIT_FIRST_FIELD, values);
    if (UNLIKELY(!slot->layout))
        return;

    struct event_batch *batch = decoder->batch;
    struct event *event = &batch->events.items[batch->events.count++];
    memcpy(event, &slot->event, sizeof(*event));
    event->time_ns = time_ns;
    if (UNLIKELY(text.next))
        event->text = arena_text(&batch->arena, (const char *)text.next, cursor_left(&text));
    if (UNLIKELY(list.next))
        attach_list(&batch->arena, event, &slot->layout->list, list);
}

bool event_batch_decode(struct event_batch *batch, const struct event_schema *schema,
                        const struct chunk_header *header, struct cursor payload)
{
    batch->events.count = 0;
    arena_fini(&batch->arena);
    if (header->count > CHUNK_EVENT_LIMIT)
        return false;
    vec_reserve(&batch->events, header->count);

    struct event_decoder decoder = {.schema = schema, .batch = batch};
    struct cursor sizes = cursor_take(&payload, COLUMNS * sizeof(uint32_t));
    for (size_t i = 0; i < COLUMNS; i++)
        decoder.columns[i] = cursor_take(&payload, cursor_u32(&sizes));

    bool sound = true;
    uint64_t time_ns = 0;
    for (uint32_t i = 0; i < header->count; i++) {
        time_ns += cursor_varint(&decoder.columns[COLUMN_TIME_HIGH]) << 8 |
                   take_byte(&decoder.columns[COLUMN_TIME_LOW]);
        sound &= time_ns >= header->min_ns && time_ns <= header->max_ns;
        decode_event(&decoder, time_ns);
    }
    for (size_t i = 0; i < COLUMNS; i++)
        sound &= !decoder.columns[i].failed;
    return sound;
}

void event_batch_fini(struct event_batch *batch)
{
    vec_fini(&batch->events);
    arena_fini(&batch->arena);
}
