#include "spans/sample_frames.h"

#include <string.h>

static void add_levels(struct sample_frames *frames, const struct stack *sample)
{
    if (!sample)
        return;
    frames->levels.count += sample->depth;
    vec_reserve(&frames->levels, frames->levels.count);
    for (size_t level = frames->levels.count; sample; sample = sample->caller)
        frames->levels.items[--level] = sample->function;
}

/* Whether it only passes a syscall or an interrupt on. What it calls says the same, and more. */
static bool is_kernel_entry(const struct function *function)
{
    static const char *const prefixes[] = {
        "entry_SYS", "do_syscall_",   "x64_sys_call", "__x64_sys_",           "__se_sys_",
        "__ia32_",   "ia32_sys_call", "do_int80_",    "do_fast_syscall_",     "__do_fast_syscall_",
        "asm_exc_",  "asm_sysvec_",   "asm_int80_",   "asm_common_interrupt",
    };
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
        if (*function->name == *prefixes[i] &&
            strncmp(function->name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

/* They would add up to four rows to every wait. The innermost frame stays, whatever it is. */
static void drop_kernel_entry(struct sample_frames *frames)
{
    const struct function **levels = frames->levels.items;
    size_t from = frames->user_levels, to = from;
    while (from + 1 < frames->levels.count && is_kernel_entry(levels[from]))
        from++;
    while (from < frames->levels.count)
        levels[to++] = levels[from++];
    frames->levels.count = to;
}

static void load(struct sample_frames *frames, const struct stack_change *change)
{
    frames->levels.count = 0;
    frames->is_partial = change->is_partial;
    if (change->is_partial) {
        if (!frames->missing_callers)
            frames->missing_callers = function_table_add(
                frames->functions, &(struct function){.name = "[outer frames missing]"});
        *vec_add(&frames->levels) = frames->missing_callers;
    }
    frames->inferred_levels =
        change->inferred_depth ? frames->levels.count + change->inferred_depth : 0;
    add_levels(frames, change->user);
    frames->user_levels = frames->levels.count;
    add_levels(frames, change->kernel);
    drop_kernel_entry(frames);
}

/* How many open spans lie below the sampled frames that may change. */
static size_t count_fixed(const struct span_stack *stack)
{
    size_t count = stack->open.count;
    while (count && stack->open.items[count - 1].begin.category == SPAN_SAMPLE)
        count--;
    return count;
}

static void end_from(struct span_stack *stack, size_t index)
{
    while (stack->open.count > index)
        span_stack_end(stack, SPAN_SAMPLE);
}

/* The first user level from `level` on that has the function; else `user_levels` or more. */
static size_t find_level(const struct sample_frames *frames, size_t level,
                         const struct function *function)
{
    while (level < frames->user_levels && frames->levels.items[level] != function)
        level++;
    return level;
}

/* The first level of the sample that belongs above the fixed spans. */
static size_t first_free_level(const struct sample_frames *frames, size_t fixed_count)
{
    size_t level = 0;
    for (size_t i = 0; i < fixed_count && level < frames->user_levels; i++) {
        const struct span_edge *begin = &frames->stack->open.items[i].begin;
        if (begin->category == SPAN_SAMPLE)
            level += begin->function == frames->levels.items[level];
        else if (begin->category == SPAN_PROBE)
            level = min_u64(find_level(frames, level, begin->function) + 1, frames->user_levels);
        else if (begin->category == SPAN_SYSCALL)
            level = frames->user_levels;
    }
    return level;
}

static uint8_t flags_of(const struct sample_frames *frames, size_t level)
{
    return (uint8_t)((level < frames->inferred_levels ? EDGE_STACK_INFERRED : 0) |
                     (frames->is_partial && level < frames->user_levels ? EDGE_STACK_PARTIAL : 0));
}

static void show_levels(struct sample_frames *frames, size_t depth, bool only_ends)
{
    struct span_stack *stack = frames->stack;
    size_t index = count_fixed(stack);
    size_t level = first_free_level(frames, index);
    for (; index < stack->open.count && level < depth; index++, level++)
        if (stack->open.items[index].begin.function != frames->levels.items[level])
            break;
    end_from(stack, index);
    for (; !only_ends && level < depth; level++)
        span_stack_push(stack, (struct span_edge){.function = frames->levels.items[level],
                                                  .kind = EDGE_BEGIN,
                                                  .category = SPAN_SAMPLE,
                                                  .flags = flags_of(frames, level)});
}

void sample_frames_show(struct sample_frames *frames, const struct stack_change *change)
{
    load(frames, change);
    show_levels(frames, frames->levels.count, change->only_ends);
}

void sample_frames_end(struct sample_frames *frames)
{
    end_from(frames->stack, count_fixed(frames->stack));
}

void sample_frames_show_callers(struct sample_frames *frames, const struct function *function,
                                const struct stack_change *inside)
{
    if (inside) {
        load(frames, inside);
        frames->inferred_levels = ALL_INFERRED;
        const size_t level =
            find_level(frames, first_free_level(frames, count_fixed(frames->stack)), function);
        if (level < frames->user_levels) {
            show_levels(frames, level, false);
            return;
        }
    }
    sample_frames_end(frames);
}
