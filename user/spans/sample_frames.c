#include "spans/sample_frames.h"

static void add_levels(struct sample_frames *frames, const struct stack *sample)
{
    if (!sample)
        return;
    frames->levels.count += sample->depth;
    vec_reserve(&frames->levels, frames->levels.count);
    for (size_t level = frames->levels.count; sample; sample = sample->caller)
        frames->levels.items[--level] = sample->function;
}

static void load(struct sample_frames *frames, const struct stack *user, const struct stack *kernel)
{
    frames->levels.count = 0;
    add_levels(frames, user);
    frames->user_levels = frames->levels.count;
    add_levels(frames, kernel);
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

/* `user_levels` or more if it is not there. */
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
                                                  .category = SPAN_SAMPLE});
}

void sample_frames_show(struct sample_frames *frames, const struct showing *showing)
{
    load(frames, showing->user, showing->kernel);
    show_levels(frames, frames->levels.count, showing->only_ends);
}

void sample_frames_end(struct sample_frames *frames)
{
    end_from(frames->stack, count_fixed(frames->stack));
}

void sample_frames_show_callers(struct sample_frames *frames, const struct function *function,
                                const struct stack *inside)
{
    struct span_stack *stack = frames->stack;
    size_t index = count_fixed(stack);
    load(frames, inside, NULL);
    const size_t level = find_level(frames, first_free_level(frames, index), function);
    if (level < frames->user_levels) {
        show_levels(frames, level, false);
        return;
    }
    while (index < stack->open.count && stack->open.items[index].begin.function != function)
        index++;
    end_from(stack, index);
}
