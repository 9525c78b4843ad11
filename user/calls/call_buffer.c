/*
 * Touching fresh memory costs more than all else that is done to a call, so a held edge is one
 * word: 48 bits of pointer, 4 of kind, and 12 for the nanoseconds since the edge before.
 */
#include "calls/call_buffer.h"

#include <string.h>

#define DELAY_BITS 12
#define DELAY_MAX_NS ((1U << DELAY_BITS) - 1)
#define PAYLOAD_SHIFT 16
#define PAYLOAD_MAX (UINT64_MAX >> PAYLOAD_SHIFT)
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

static inline uint64_t pack(uint64_t kind, uint64_t payload, uint64_t delay_ns)
{
    return payload << PAYLOAD_SHIFT | kind << DELAY_BITS | delay_ns;
}

static void end_gap(struct call_buffer *buffer, uint64_t end_ns)
{
    if (buffer->gap_reason)
        buffer->sink.add_gap(buffer->sink.context, buffer->gap_start_ns, end_ns,
                             buffer->gap_reason);
    buffer->gap_reason = NULL;
}

static void send_held(const struct call_buffer *buffer)
{
    struct span_edge edges[PACKED_BATCH];
    const uint64_t *word = buffer->held.items;
    const uint64_t *const end = word + buffer->held.count;
    uint64_t now_ns = buffer->first_ns;
    while (word < end) {
        struct span_edge *edge = edges;
        for (; word < end && edge < edges + ARRAY_SIZE(edges); word++) {
            const uint64_t kind = (uint16_t)*word >> DELAY_BITS;
            uint64_t payload = *word >> PAYLOAD_SHIFT;
            now_ns += *word & DELAY_MAX_NS;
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
    send_held(buffer);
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
    while (delay_ns > DELAY_MAX_NS) {
        const uint64_t part_ns = min_u64(delay_ns, PAYLOAD_MAX);
        *vec_add(&buffer->held) = pack(HELD_DELAY, part_ns, 0);
        delay_ns -= part_ns;
    }
    *vec_add(&buffer->held) = pack(kind, (uintptr_t)payload, delay_ns);
}

/* The fast path, for steps that need one word each. An edge must be held. Gives their number. */
static size_t hold_plain(struct call_buffer *buffer, const struct step *steps, size_t count)
{
    vec_reserve(&buffer->held, buffer->held.count + count);
    uint64_t *words = buffer->held.items + buffer->held.count;
    uint64_t last_ns = buffer->last_ns;
    size_t i = 0;
    for (; i < count && steps[i].kind <= STEP_INFERRED; i++) {
        const uint64_t delay_ns = steps[i].time_ns - last_ns;
        if (UNLIKELY(delay_ns > DELAY_MAX_NS))
            break;
        words[i] = pack(steps[i].kind, steps[i].value, delay_ns);
        last_ns = steps[i].time_ns;
    }
    buffer->held.count += i;
    buffer->last_ns = last_ns;
    return i;
}

static void add_kernel_caller(struct call_buffer *buffer, const struct step *step)
{
    hold(buffer, HELD_INFERRED, step->function, step->time_ns);
    /* Moving much for each of many callers would take quadratic time. */
    const size_t moved = buffer->held.count - buffer->kernel_base;
    if (!buffer->kernel_base || moved > 1 << 16)
        return;

    *vec_last(&buffer->held) = pack(HELD_DELAY, 0, *vec_last(&buffer->held) & DELAY_MAX_NS);
    vec_reserve(&buffer->held, buffer->held.count + 1);
    uint64_t *base = buffer->held.items + buffer->kernel_base;
    memmove(base + 1, base, moved * sizeof(*base));
    *base = pack(HELD_INFERRED, (uintptr_t)step->function, 0);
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

void call_buffer_add(struct call_buffer *buffer, const struct step *steps, size_t count)
{
    for (size_t i = 0; i < count;) {
        add_step(buffer, &steps[i++]);
        if (buffer->held.count && !is_lost(buffer))
            i += hold_plain(buffer, steps + i, min_u64(count - i, KEPT_WORDS / 4));
        settle_budget(buffer);
    }
}

void call_buffer_fini(struct call_buffer *buffer, uint64_t end_ns)
{
    release(buffer);
    end_gap(buffer, end_ns);
    vec_fini(&buffer->held);
    vec_fini(&buffer->callers);
}
