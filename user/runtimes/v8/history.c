#include "runtimes/v8/history.h"

#include "trace/clock.h"

#define MAX_CODES 16384
#define MAX_CODE_TABLE_BYTES (32 * MIB)
#define MAX_BYTECODES 65536
#define MAX_MISSES 4096
#define MISS_BYTES 256
#define LATELY_NS NS_PER_S
#define QUICK_REUSE_NS (250 * NS_PER_MS)
#define WARY_NS (10 * NS_PER_S)

struct known_bytecode {
    struct v8_sighting seen;
    uint64_t shared;
    uint64_t function_id;
    struct location name;
};

void v8_history_init(struct v8_history *history, struct v8_heap heap, struct managed_names *names)
{
    *history = (struct v8_history){.heap = heap, .names = names};
}

static size_t table_bytes(const struct v8_inlined_calls *calls)
{
    return calls->inlinings.count * (sizeof(struct v8_inlining) + sizeof(struct location)) +
           calls->ranges.count * sizeof(struct v8_inlined_range);
}

static void forget_names(struct v8_history *history, struct v8_known_code *known)
{
    history->code_bytes -= table_bytes(&known->calls);
    v8_inlined_calls_fini(&known->calls);
    free(known->names);
    known->names = NULL;
}

static void forget_codes(struct v8_history *history)
{
    vec_foreach(known, &history->codes)
        forget_names(history, known);
    vec_fini(&history->codes);
}

static void forget_bytecodes(struct v8_history *history)
{
    map_fini(&history->bytecodes);
    arena_fini(&history->arena);
}

void v8_history_fini(struct v8_history *history)
{
    forget_codes(history);
    forget_bytecodes(history);
    map_fini(&history->misses);
    v8_scripts_fini(&history->scripts);
    v8_heap_fini(&history->heap);
}

bool v8_sighting_covers(const struct v8_sighting *seen, uint64_t time_ns)
{
    return seen->first_ns <= time_ns && time_ns <= seen->last_ns;
}

/* Whether the slots of the frame can be a witness. */
static bool trusts_slots(const struct v8_history *history, const struct v8_sighting *seen,
                         const struct v8_frame *frame)
{
    return (!seen->is_eval && frame->time_ns >= history->wary_until_ns) ||
           v8_sighting_covers(seen, frame->time_ns);
}

static bool was_seen_with(const struct v8_history *history, const struct v8_sighting *seen,
                          const struct v8_frame *frame)
{
    return frame->closure && frame->closure == seen->closure &&
           frame->time_ns < seen->last_ns + LATELY_NS && trusts_slots(history, seen, frame);
}

static bool confirm(const struct v8_history *history, struct v8_sighting *seen,
                    const struct v8_frame *frame)
{
    if (!trusts_slots(history, seen, frame))
        return false;
    seen->first_ns = min_u64(seen->first_ns, frame->time_ns);
    seen->closure = frame->closure;
    return true;
}

static void note_reuse(struct v8_history *history, const struct v8_sighting *old, uint64_t now_ns)
{
    if (now_ns < old->last_ns + QUICK_REUSE_NS)
        history->wary_until_ns = now_ns + WARY_NS;
}

static bool read_shared(struct v8_history *history, uint64_t pointer, struct v8_object *shared)
{
    return v8_read_typed(&history->heap, pointer, history->heap.layout.types.shared, shared);
}

/* A closure that was moved keeps this field until its old place is reused. */
static uint64_t shared_of_closure(struct v8_history *history, const struct v8_frame *frame)
{
    return v8_read_field(&history->heap, frame->closure, history->heap.layout.function_shared);
}

static struct location name_of(struct v8_history *history, const struct v8_object *shared,
                               bool *is_eval)
{
    struct v8_function function;
    if (!v8_function_read(&history->heap, &history->scripts, shared, &function))
        return (struct location){0};
    *is_eval |= !*function.script;
    return managed_names_add(history->names, function.name, function.script, function.line);
}

/* ---- Compiled code ---- */

static bool is_same_code(const struct v8_code *a, const struct v8_code *b)
{
    return a->kind == b->kind && a->size_bytes == b->size_bytes &&
           a->optimization_id == b->optimization_id;
}

static bool has_not_moved(struct v8_history *history, const struct v8_code *code)
{
    struct v8_code now;
    return v8_code_read(&history->heap, code->start, &now) && is_same_code(code, &now) &&
           now.shared == code->shared && now.literals == code->literals &&
           now.inlinings == code->inlinings && now.positions == code->positions;
}

static void read_names(struct v8_history *history, struct v8_known_code *known)
{
    struct v8_inlined_calls *calls = &known->calls;
    forget_names(history, known);
    known->prologue = v8_code_prologue(&history->heap, &known->code);
    known->is_complete = v8_inlined_calls_read(&history->heap, &known->code, calls);
    if (!known->is_complete)
        calls->ranges.count = 0;
    history->code_bytes += table_bytes(calls);
    known->names = xcalloc(calls->inlinings.count, sizeof(*known->names));
    for (size_t i = 0; i < calls->inlinings.count; i++) {
        struct v8_object shared;
        if (read_shared(history, calls->inlinings.items[i].shared, &shared))
            known->names[i] = name_of(history, &shared, &known->seen.is_eval);
        known->is_complete &= known->names[i].module != 0;
    }
    if (has_not_moved(history, &known->code))
        return;
    memset(known->names, 0, calls->inlinings.count * sizeof(*known->names));
    known->is_complete = false;
}

/* How many codes start at or before that address. */
static size_t count_up_to(const struct v8_history *history, uint64_t address)
{
    return vec_count_up_to(&history->codes, code.start, address);
}

static uint64_t end_of(const struct v8_code *code)
{
    return code->start + code->size_bytes;
}

/* It takes the place of all that it overlaps. */
static struct v8_known_code *add_code(struct v8_history *history, const struct v8_code *code)
{
    if (history->codes.count >= MAX_CODES || history->code_bytes >= MAX_CODE_TABLE_BYTES)
        forget_codes(history);
    vec_reserve(&history->codes, history->codes.count + 1);
    struct v8_known_code *all = history->codes.items;
    const size_t end = count_up_to(history, end_of(code) - 1);
    size_t first = end;
    const uint64_t now_ns = clock_now_ns();
    while (first && end_of(&all[first - 1].code) > code->start) {
        forget_names(history, &all[--first]);
        note_reuse(history, &all[first].seen, now_ns);
    }
    memmove(&all[first + 1], &all[end], (history->codes.count - end) * sizeof(*all));
    history->codes.count = history->codes.count + 1 - (end - first);
    all[first] = (struct v8_known_code){.code = *code, .seen.first_ns = now_ns};
    return &all[first];
}

struct v8_known_code *v8_history_code(struct v8_history *history, uint64_t address,
                                      uint64_t time_ns)
{
    const size_t count = count_up_to(history, address);
    struct v8_known_code *known = count ? &history->codes.items[count - 1] : NULL;
    if (known && address >= end_of(&known->code))
        known = NULL;
    if ((known && time_ns <= known->seen.last_ns) ||
        time_ns < map_get(&history->misses, address / MISS_BYTES))
        return known;

    const uint64_t now_ns = clock_now_ns();
    struct v8_code code;
    if (known && v8_code_read(&history->heap, known->code.start, &code) &&
        is_same_code(&code, &known->code)) {
        known->code = code;
    } else if (v8_code_find(&history->heap, address, &code)) {
        known = add_code(history, &code);
    } else {
        if (history->misses.count >= MAX_MISSES)
            map_clear(&history->misses);
        map_set(&history->misses, address / MISS_BYTES, now_ns);
        return known;
    }
    known->seen.last_ns = now_ns;
    if (code.kind == V8_CODE_OPTIMIZED && !known->is_complete)
        read_names(history, known);
    return known;
}

bool v8_history_frame_runs(struct v8_history *history, const struct v8_frame *frame,
                           struct v8_known_code *known)
{
    if (was_seen_with(history, &known->seen, frame))
        return true;
    return frame->time_ns <= known->seen.last_ns &&
           shared_of_closure(history, frame) == known->code.shared &&
           confirm(history, &known->seen, frame);
}

/* ---- Bytecode ---- */

static void look_again(struct v8_history *history, struct known_bytecode *known, uint64_t bytecode)
{
    const uint64_t now_ns = clock_now_ns();
    struct v8_object shared;
    if (read_shared(history, known->shared, &shared) &&
        v8_function_has_bytecode(&history->heap, &shared, bytecode) &&
        v8_function_id(&history->heap, &shared) == known->function_id)
        known->seen.last_ns = now_ns;
}

/* NULL unless that function has the frame's bytecode. */
static struct known_bytecode *learn(struct v8_history *history, const struct v8_frame *frame,
                                    uint64_t pointer)
{
    const uint64_t now_ns = clock_now_ns();
    struct v8_object shared;
    if (!read_shared(history, pointer, &shared) ||
        !v8_function_has_bytecode(&history->heap, &shared, frame->bytecode))
        return NULL;
    const uint64_t id = v8_function_id(&history->heap, &shared);
    struct known_bytecode *known = map_get_pointer(&history->bytecodes, frame->bytecode);
    if (!known || known->function_id != id || known->shared != pointer) {
        struct v8_sighting seen = {.first_ns = clock_now_ns()};
        if (known && known->function_id != id)
            note_reuse(history, &known->seen, now_ns);
        const struct location name =
            id ? name_of(history, &shared, &seen.is_eval) : (struct location){0};
        if (!name.module)
            return NULL;
        if (!known && history->bytecodes.count >= MAX_BYTECODES)
            forget_bytecodes(history);
        known = known ? known : arena_alloc(&history->arena, sizeof(*known));
        *known = (struct known_bytecode){seen, pointer, id, name};
        map_set_pointer(&history->bytecodes, frame->bytecode, known);
    }
    known->seen.last_ns = now_ns;
    return confirm(history, &known->seen, frame) ? known : NULL;
}

static const struct known_bytecode *find_bytecode(struct v8_history *history,
                                                  const struct v8_frame *frame, bool is_interpreted)
{
    struct known_bytecode *known = map_get_pointer(&history->bytecodes, frame->bytecode);
    if (known && frame->time_ns > known->seen.last_ns)
        look_again(history, known, frame->bytecode);
    if (known && v8_sighting_covers(&known->seen, frame->time_ns) &&
        (is_interpreted || was_seen_with(history, &known->seen, frame)))
        return known;
    const struct known_bytecode *found = learn(history, frame, shared_of_closure(history, frame));
    for (size_t i = 0; i < ARRAY_SIZE(frame->feedback) && is_interpreted && !found; i++)
        found = learn(history, frame,
                      v8_read_field(&history->heap, frame->feedback[i], V8_FEEDBACK_VECTOR_SHARED));
    if (found)
        return found;
    known = map_get_pointer(&history->bytecodes, frame->bytecode); /* it may have been forgotten */
    return known && was_seen_with(history, &known->seen, frame) ? known : NULL;
}

bool v8_history_interpreted(struct v8_history *history, const struct v8_frame *frame,
                            bool is_interpreted, struct location *name)
{
    const struct known_bytecode *known =
        v8_is_pointer(frame->bytecode) ? find_bytecode(history, frame, is_interpreted) : NULL;
    if (known)
        *name = known->name;
    return known;
}

bool v8_history_is_builtin(struct v8_history *history, const struct v8_frame *frame)
{
    struct v8_object shared;
    return read_shared(history, shared_of_closure(history, frame), &shared) &&
           !v8_function_id(&history->heap, &shared);
}
