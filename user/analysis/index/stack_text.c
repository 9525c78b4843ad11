#include "analysis/index/stack_text.h"

#include "base/function_name.h"
#include "runtimes/frames.h"

#include <string.h>

#define FUNCTION_COLUMNS 40
#define LIBRARY_COLUMNS 24
#define LEAST_OWN_COLUMNS 24

static void add_frame(struct phrase *frames, const char *name, uint32_t max_columns)
{
    phrase_add(frames, "%s%s", *frames->text ? " < " : "", text_function(name, max_columns).text);
}

static bool is_named(const struct stack *frame)
{
    return !(frame->function->flags & FUNCTION_UNNAMED);
}

/* Of a library's frames only the one that was called matters. Others without names become "?". */
static void add_inner_frames(struct phrase *frames, const struct report_place *place,
                             const struct stack *own)
{
    const struct stack *entry = NULL;
    bool has_unnamed = false;
    for (const struct stack *frame = place->stack; frame != own; frame = frame->caller) {
        if (!function_is_runtime(frame->function) && !is_named(frame))
            has_unnamed = true;
        else if (!has_unnamed)
            entry = frame;
    }
    if (entry && is_named(entry) &&
        !(place->syscall && strstr(entry->function->name, place->syscall)))
        add_frame(frames, entry->function->name, LIBRARY_COLUMNS);
    if (has_unnamed)
        add_frame(frames, "?", 1);
}

static void add_outer_frames(struct phrase *frames, const struct stack *own, uint32_t max_columns)
{
    const bool is_program = !function_is_runtime(own->function);
    const struct stack *last = own;
    for (const struct stack *frame = own->caller; frame; last = frame, frame = frame->caller) {
        if (is_program && frames_are_startup(frame))
            break;
        if (!is_named(frame) && !is_named(last) && is_named(own))
            continue;
        /* Templates and iterators put a dozen frames between two of the program's. */
        if (is_program && function_is_runtime(frame->function) && frame->caller &&
            function_is_runtime(frame->caller->function))
            continue;
        struct phrase longer = *frames;
        add_frame(&longer, is_named(frame) || !is_named(own) ? frame->function->name : "?",
                  FUNCTION_COLUMNS);
        if (phrase_columns(&longer) > max_columns)
            break;
        *frames = longer;
    }
}

void phrase_stack(struct phrase *phrase, const struct report_place *place, uint32_t max_columns)
{
    const char *mark = place->is_inferred  ? " (a guess from a nearby sample)"
                       : place->is_partial ? " (partial stack)"
                                           : "";
    const uint32_t columns = (uint32_t)sub_or_zero(max_columns, strlen(mark));
    const struct stack *own = frames_own(place->stack);
    struct phrase frames = {0};
    if (place->syscall && !place->is_inferred)
        add_frame(&frames, place->syscall, LIBRARY_COLUMNS);
    if (own) {
        add_inner_frames(&frames, place, own);
        add_frame(&frames, own->function->name,
                  (uint32_t)max_u64(sub_or_zero(columns, phrase_columns(&frames) + 3),
                                    LEAST_OWN_COLUMNS));
        add_outer_frames(&frames, own, columns);
    }
    phrase_add(phrase, "%s%s", frames.text, mark);
}
