/* A held edge is a word, as in a step block. */
#include "calls/call_buffer.h"

#include "calls/step_block.h"

#define PAYLOAD_MAX (UINT64_MAX >> WORD_PAYLOAD_SHIFT)
#define PACKED_BATCH 512
#define KEPT_WORDS 4096 /* a buffer with more room than this is freed when it empties */

enum held_kind {
    HELD_BEGIN = STEP_BEGIN,
    HELD_END = STEP_END,
    HELD_INFERRED = STEP_INFERRED,
    HELD_GAP,
    HELD_GAP_END,
    HELD_AWAY,
    HELD_AWAY_END,
    HELD_PTWRITE, /* the next word is the value */
    HELD_DELAY,   /* no edge: the payload is nanoseconds */
};

static const struct span_edge EDGES[] = {
    [HELD_BEGIN] = {.kind = EDGE_BEGIN, .category = SPAN_CALL},
    [HELD_END] = {.kind = EDGE_END, .category = SPAN_CALL},
    [HELD_INFERRED] = {.kind = EDGE_BEGIN, .category = SPAN_CALL, .flags = EDGE_INFERRED},
    [HELD_GAP] = {.kind = EDGE_BEGIN, .category = SPAN_GAP},
    [HELD_GAP_END] = {.kind = EDGE_END, .category = SPAN_GAP},
    [HELD_AWAY] = {.kind = EDGE_BEGIN, .category = SPAN_KERNEL},
    [HELD_AWAY_END] = {.kind = EDGE_END, .category = SPAN_KERNEL},
    [HELD_PTWRITE] = {.kind = EDGE_MARK, .category = SPAN_CALL, .flags = EDGE_PTWRITE},
};

static void end_gap(struct call_buffer *buffer, uint64_t end_ns)
{
    if (buffer->gap_reason)
        buffer->sink.add_gap(buffer->sink.context, buffer->gap_start_ns, end_ns,
                             buffer->gap_reason);
    buffer->gap_reason = NULL;
}

static void send_words(const struct call_buffer *buffer, const uint64_t *word, size_t count,
                       uint64_t now_ns)
{
    struct span_edge edges[PACKED_BATCH];
    const uint64_t *const end = word + count;
    while (word < end) {
        struct span_edge *edge = edges;
        for (; word < end && edge < edges + ARRAY_SIZE(edges); word++) {
            const uint64_t kind = word_kind(*word);
            uint64_t payload = *word >> WORD_PAYLOAD_SHIFT;
            now_ns += *word & WORD_DELAY_MAX_NS;
            if (UNLIKELY(kind >= HELD_PTWRITE)) {
                if (kind == HELD_DELAY) {
                    now_ns += payload;
                    continue;
                }
                payload = *++word;
            }
            *edge = EDGES[kind];
            edge->time_ns = now_ns;
            edge->value = payload;
            edge++;
        }
        buffer->sink.add_calls(buffer->sink.context, edges, (size_t)(edge - edges));
    }
}

static void release(struct call_buffer *buffer)
{
    if (!buffer->held.count)
        return;
    while (buffer->callers.count) {
        struct span_edge caller = EDGES[HELD_INFERRED];
        caller.time_ns = buffer->first_ns;
        caller.function = buffer->callers.items[--buffer->callers.count];
        buffer->sink.add_calls(buffer->sink.context, &caller, 1);
    }
    send_words(buffer, buffer->held.items, buffer->held.count, buffer->first_ns);
    *buffer->budget_edges += buffer->charged;
    buffer->held.count = buffer->charged = buffer->kernel_base = 0;
    if (buffer->held.capacity > KEPT_WORDS)
        vec_fini(&buffer->held);
}

static void hold(struct call_buffer *buffer, enum held_kind kind, const void *payload,
                 uint64_t time_ns)
{
    end_gap(buffer, time_ns);
    if (!buffer->held.count)
        buffer->first_ns = buffer->last_ns = time_ns;
    uint64_t delay_ns = sub_or_zero(time_ns, buffer->last_ns);
    buffer->last_ns += delay_ns;
    while (delay_ns > WORD_DELAY_MAX_NS) {
        const uint64_t part_ns = min_u64(delay_ns, PAYLOAD_MAX);
        *vec_add(&buffer->held) = word_of(HELD_DELAY, part_ns, 0);
        delay_ns -= part_ns;
    }
    *vec_add(&buffer->held) = word_of(kind, (uintptr_t)payload, delay_ns);
}

static void add_kernel_caller(struct call_buffer *buffer, const struct step *step)
{
    hold(buffer, HELD_INFERRED, step->function, step->time_ns);
    /* Moving much for each of many callers would take quadratic time. */
    const size_t moved = buffer->held.count - buffer->kernel_base;
    if (!buffer->kernel_base || moved > 1 << 16)
        return;

    *vec_last(&buffer->held) = word_of(HELD_DELAY, 0, *vec_last(&buffer->held) & WORD_DELAY_MAX_NS);
    vec_reserve(&buffer->held, buffer->held.count + 1);
    uint64_t *base = buffer->held.items + buffer->kernel_base;
    memmove(base + 1, base, moved * sizeof(*base));
    *base = word_of(HELD_INFERRED, (uintptr_t)step->function, 0);
    buffer->held.count++;
}

static void end_absence(struct call_buffer *buffer, uint64_t end_ns)
{
    const struct step *absence = &buffer->absence;
    const bool is_gap = absence->kind == STEP_LOST;
    if (buffer->is_absent && (is_gap || end_ns > absence->time_ns)) {
        const char *text = absence->reason ? absence->reason
                                           : away_label(&buffer->labels, absence->time_ns, end_ns);
        hold(buffer, is_gap ? HELD_GAP : HELD_AWAY, text, absence->time_ns);
        hold(buffer, is_gap ? HELD_GAP_END : HELD_AWAY_END, NULL, end_ns);
    }
    buffer->is_absent = false;
}

static bool is_lost(const struct call_buffer *buffer)
{
    return buffer->is_absent && buffer->absence.kind == STEP_LOST;
}

static void add_step(struct call_buffer *buffer, const struct step *step)
{
    switch (step->kind) {
    case STEP_CALLER:
        if (buffer->released || !buffer->held.count)
            hold(buffer, HELD_INFERRED, step->function, step->time_ns);
        else
            *vec_add(&buffer->callers) = step->function;
        break;
    case STEP_KERNEL_BASE:
        hold(buffer, HELD_DELAY, NULL, step->time_ns);
        buffer->kernel_base = buffer->released ? 0 : buffer->held.count;
        break;
    case STEP_KERNEL_CALLER:
        add_kernel_caller(buffer, step);
        break;
    case STEP_PTWRITE:
        hold(buffer, HELD_PTWRITE, NULL, step->time_ns);
        *vec_add(&buffer->held) = step->value;
        break;
    case STEP_FREQUENCY:
        buffer->sink.set_frequency(buffer->sink.context, step->time_ns, step->value);
        break;
    case STEP_RELEASE:
        buffer->released |= buffer->held.count > 0;
        break;
    case STEP_CLOSE:
        release(buffer);
        if (is_lost(buffer)) {
            buffer->gap_reason = buffer->absence.reason;
            buffer->gap_start_ns = buffer->absence.time_ns;
        }
        buffer->released = buffer->is_absent = false;
        buffer->sink.end_calls(buffer->sink.context);
        break;
    case STEP_GAP:
        if (step->reason != buffer->gap_reason) {
            end_gap(buffer, step->time_ns);
            buffer->gap_reason = step->reason;
            buffer->gap_start_ns = step->time_ns;
        }
        break;
    case STEP_LOST:
    case STEP_AWAY:
        buffer->absence = *step;
        buffer->is_absent = true;
        break;
    case STEP_BACK:
        end_absence(buffer, step->time_ns);
        break;
    case STEP_END:
        /* Calls that do not outlast a gap end where it began. */
        hold(buffer, HELD_END, NULL, is_lost(buffer) ? buffer->absence.time_ns : step->time_ns);
        break;
    default:
        hold(buffer, (enum held_kind)step->kind, step->function, step->time_ns);
    }
}

static void settle_budget(struct call_buffer *buffer)
{
    const size_t owed = buffer->held.count - buffer->charged;
    buffer->released |= owed > *buffer->budget_edges;
    if (buffer->released) {
        release(buffer);
    } else {
        *buffer->budget_edges -= owed;
        buffer->charged += owed;
    }
}

static void add_words(struct call_buffer *buffer, const struct step_block *block)
{
    uint64_t now_ns = block->head.time_ns;
    if (UNLIKELY(is_lost(buffer) || buffer->last_ns != now_ns)) {
        for (const uint64_t *word = block->words; word < block->words + block->count; word++)
            add_step(buffer,
                     &(struct step){now_ns += *word & WORD_DELAY_MAX_NS,
                                    .value = *word >> WORD_PAYLOAD_SHIFT, word_kind(*word)});
    } else if (buffer->released) {
        release(buffer);
        send_words(buffer, block->words, block->count, now_ns);
    } else {
        vec_reserve(&buffer->held, buffer->held.count + block->count);
        memcpy(vec_last(&buffer->held) + 1, block->words, block->count * sizeof(*block->words));
        buffer->held.count += block->count;
        buffer->last_ns = block->last_ns;
    }
}

void call_buffer_add(struct call_buffer *buffer, const struct buffer *built)
{
    for (size_t offset = 0; offset < built->count;) {
        const struct step_block *block = (const struct step_block *)(built->items + offset);
        add_step(buffer, &block->head);
        if (block->count)
            add_words(buffer, block);
        settle_budget(buffer);
        offset += sizeof(*block) + block->count * sizeof(*block->words);
    }
}

void call_buffer_fini(struct call_buffer *buffer)
{
    release(buffer);
    end_gap(buffer, buffer->labels.thread->end_ns);
    vec_fini(&buffer->held);
    vec_fini(&buffer->callers);
}
