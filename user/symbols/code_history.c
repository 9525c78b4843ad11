/*
 * A patch holds the bytes from before and after it. So a byte is the new one of the last patch up
 * to the asked time, or else the old one of the first patch after it, and it does not matter when
 * the rest of the code was copied.
 */
#include "symbols/code_history.h"

#include <string.h>

#define TRAP_OPCODE 0xcc

struct patched_copy {
    struct patched_copy *next; /* with the same key */
    uint64_t offset;
    uint64_t start_ns;
    size_t size_bytes;
    uint8_t bytes[];
};

static const uint8_t *keep_bytes(struct code_history *history, const uint8_t *bytes,
                                 size_t size_bytes)
{
    return size_bytes ? memcpy(arena_alloc(&history->memory, size_bytes), bytes, size_bytes) : NULL;
}

static uint64_t patch_bytes(const struct code_patch *patch)
{
    return max_u64(patch->old_bytes, patch->new_bytes);
}

void code_history_patch(struct code_history *history, const struct code_patch *patch)
{
    if (patch->offset + patch_bytes(patch) <= patch->offset)
        return;
    struct code_patch *kept = vec_add(&history->patches);
    *kept = *patch;
    kept->old_code = keep_bytes(history, patch->old_code, patch->old_bytes);
    kept->new_code = keep_bytes(history, patch->new_code, patch->new_bytes);
    history->longest_patch_bytes = max_u64(history->longest_patch_bytes, patch_bytes(patch));
    history->is_settled = false;
}

void code_history_load(struct code_history *history, const struct code_load *load)
{
    if (load->offset + load->size_bytes <= load->offset)
        return;
    *vec_add(&history->transients) = (struct transient){
        .symbol = {load->offset, load->offset + load->size_bytes,
                   arena_text(&history->memory, load->name, strlen(load->name)),
                   .flags = SYMBOL_VERBATIM},
        .start_ns = load->is_unload ? 0 : load->time_ns,
        .end_ns = load->is_unload ? load->time_ns : UINT64_MAX,
        .copied_ns = load->copied_ns,
        .code = load->code ? keep_bytes(history, load->code, load->size_bytes) : NULL};
    history->is_settled = false;
}

void code_history_fini(struct code_history *history)
{
    vec_fini(&history->patches);
    vec_fini(&history->transients);
    map_fini(&history->copies);
    arena_fini(&history->memory);
}

static int compare_patch_times(const void *left, const void *right)
{
    const struct code_patch *a = left;
    const struct code_patch *b = right;
    return compare_u64(a->time_ns, b->time_ns);
}

static int compare_patches(const void *left, const void *right)
{
    const struct code_patch *a = left;
    const struct code_patch *b = right;
    return a->offset == b->offset ? compare_patch_times(a, b) : compare_u64(a->offset, b->offset);
}

static int compare_transients(const void *left, const void *right)
{
    const struct transient *a = left;
    const struct transient *b = right;
    if (a->symbol.start != b->symbol.start)
        return compare_u64(a->symbol.start, b->symbol.start);
    return compare_u64(a->start_ns ? a->start_ns : a->end_ns,
                       b->start_ns ? b->start_ns : b->end_ns);
}

/* Joins each unloading to its loading. */
static void settle(struct code_history *history)
{
    vec_sort(&history->patches, compare_patches);
    vec_sort(&history->transients, compare_transients);
    size_t kept = 0;
    vec_foreach(next, &history->transients) {
        struct transient *last = kept ? &history->transients.items[kept - 1] : NULL;
        if (last && last->symbol.start == next->symbol.start) {
            if (last->end_ns == UINT64_MAX && !next->start_ns) {
                last->end_ns = next->end_ns;
                if (last->copied_ns >= last->end_ns) /* copied after the unload, so not its code */
                    last->code = NULL;
                continue;
            }
            if (next->start_ns)
                last->end_ns = min_u64(last->end_ns, next->start_ns);
            else
                next->start_ns = last->end_ns;
        }
        history->transients.items[kept++] = *next;
    }
    history->transients.count = kept;
    history->is_settled = true;
}

static bool is_loaded(const struct transient *transient, uint64_t at_ns)
{
    return transient->start_ns <= at_ns && at_ns < transient->end_ns;
}

struct transient *code_history_transient(struct code_history *history, uint64_t offset,
                                         uint64_t at_ns)
{
    if (!history->is_settled)
        settle(history);
    vec_foreach(transient, &history->transients)
        if (transient->symbol.start <= offset && offset < transient->symbol.end &&
            is_loaded(transient, at_ns))
            return transient;
    return NULL;
}

static void split_at(struct code_version *version, uint64_t change_ns, uint64_t at_ns)
{
    if (change_ns <= at_ns)
        version->start_ns = max_u64(version->start_ns, change_ns);
    else
        version->end_ns = min_u64(version->end_ns, change_ns);
}

void code_history_narrow(const struct code_history *history, uint64_t offset, uint64_t at_ns,
                         struct code_version *version)
{
    struct function_range *range = &version->range;
    vec_foreach(transient, &history->transients) {
        const struct symbol *symbol = &transient->symbol;
        if (symbol->end <= range->start_offset || range->end_offset <= symbol->start)
            continue;
        split_at(version, transient->start_ns, at_ns);
        split_at(version, transient->end_ns, at_ns);
        if (!is_loaded(transient, at_ns))
            continue;
        if (symbol->start > offset) {
            range->end_offset = symbol->start;
        } else if (symbol->end <= offset) {
            range->start_offset = symbol->end;
            range->is_cold_part = true;
        }
    }
}

static void lay_over(struct patched_copy *copy, uint64_t offset, const uint8_t *code,
                     size_t size_bytes)
{
    const uint64_t start = max_u64(offset, copy->offset);
    const uint64_t end = min_u64(offset + size_bytes, copy->offset + copy->size_bytes);
    if (start < end)
        memcpy(copy->bytes + (start - copy->offset), code + (start - offset), end - start);
}

/* `patches` are in time order. */
static void apply_patches(struct patched_copy *copy, const struct code_patch *patches, size_t count)
{
    for (size_t i = count; i-- && patches[i].time_ns > copy->start_ns;)
        lay_over(copy, patches[i].offset, patches[i].old_code, patches[i].old_bytes);
    for (size_t i = 0; i < count && patches[i].time_ns <= copy->start_ns; i++)
        lay_over(copy, patches[i].offset, patches[i].new_code, patches[i].new_bytes);
}

static const uint8_t *patched_code(struct code_history *history, const struct code_version *version,
                                   size_t size_bytes, struct code_patch *patches, size_t count)
{
    const uint64_t offset = version->range.start_offset;
    const uint64_t key = hash_keyed(offset) ^ version->start_ns;
    struct patched_copy *first = map_get_pointer(&history->copies, key);
    for (const struct patched_copy *copy = first; copy; copy = copy->next)
        if (copy->offset == offset && copy->size_bytes == size_bytes)
            return copy->bytes;

    struct patched_copy *copy = arena_alloc(&history->memory, sizeof(*copy) + size_bytes);
    *copy = (struct patched_copy){first, offset, version->start_ns, size_bytes};
    memset(copy->bytes, TRAP_OPCODE, size_bytes);
    if (version->code)
        lay_over(copy, offset, version->code, version->code_bytes);
    qsort(patches, count, sizeof(*patches), compare_patch_times);
    apply_patches(copy, patches, count);
    map_set_pointer(&history->copies, key, copy);
    return copy->bytes;
}

void code_history_replay(struct code_history *history, uint64_t at_ns, size_t size_bytes,
                         struct code_version *version)
{
    const uint64_t start = version->range.start_offset;
    VEC(struct code_patch) found = {0};
    /* The kernel's trampolines and probe slots are known from their patches alone. */
    bool has_code = version->code != NULL;
    for (size_t i = vec_count_up_to(&history->patches, offset,
                                    sub_or_zero(start, history->longest_patch_bytes));
         i < history->patches.count && history->patches.items[i].offset < start + size_bytes; i++) {
        const struct code_patch *patch = &history->patches.items[i];
        if (patch->offset + patch_bytes(patch) <= start)
            continue;
        *vec_add(&found) = *patch;
        split_at(version, patch->time_ns, at_ns);
        has_code |= !patch->old_bytes || !patch->new_bytes;
    }
    if (found.count && has_code) {
        version->code = patched_code(history, version, size_bytes, found.items, found.count);
        version->code_bytes = size_bytes;
    }
    vec_fini(&found);
}
