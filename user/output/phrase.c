#include "output/phrase.h"

#include "analysis/frames.h"
#include "analysis/window.h"
#include "arch/x86_64/syscall.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define THREAD_NAME_COLUMNS 20
#define FUNCTION_COLUMNS 40
#define LIBRARY_COLUMNS 24

void phrase_add(struct phrase *phrase, const char *format, ...)
{
    const size_t length = strlen(phrase->text), room = sizeof(phrase->text) - length;
    va_list args;
    va_start(args, format);
    if ((size_t)vsnprintf(phrase->text + length, room, format, args) >= room)
        phrase->text[length] = '\0';
    va_end(args);
}

void phrase_name(struct phrase *phrase, const char *name, uint32_t max_columns)
{
    phrase_add(phrase, "%s", text_name(name, max_columns).text);
}

void phrase_thread(struct phrase *phrase, const struct thread *thread)
{
    phrase_name(phrase, thread->name, THREAD_NAME_COLUMNS);
    phrase_add(phrase, " (%" PRIu32 ")", thread->tid);
}

void phrase_function(struct phrase *phrase, const struct stack *stack)
{
    if (stack)
        phrase_add(phrase, " in %s", text_name(frames_own_name(stack), FUNCTION_COLUMNS).text);
}

static bool has_own_frame(const struct stack *stack)
{
    return stack && !function_is_runtime(frames_own(stack)->function);
}

/* In a stripped program, _start has no name. */
static bool is_before_main(const struct stack *stack)
{
    return !has_own_frame(stack) || strcmp(frames_own_name(stack), "_start") == 0 ||
           strstr(stack->function->name, "__libc_start_") == stack->function->name;
}

static void add_frame(struct phrase *frames, const char *name, uint32_t max_columns)
{
    phrase_add(frames, "%s%s", *frames->text ? " < " : "", text_name(name, max_columns).text);
}

/* Of the library's frames only the one that was called matters, and none of those before main. */
void phrase_stack(struct phrase *phrase, const struct syscall *call, const struct stack *stack,
                  uint32_t max_columns)
{
    struct phrase frames = {0};
    char scratch[SYSCALL_NAME_BYTES];
    if (call)
        add_frame(&frames, syscall_name(call->abi, call->number, scratch), LIBRARY_COLUMNS);
    const struct stack *own = frames_own(stack);
    const bool is_program = has_own_frame(stack);
    while (stack != own && stack->caller != own)
        stack = stack->caller;
    if (stack != own && !(stack->function->flags & FUNCTION_UNNAMED) &&
        !(call && strstr(stack->function->name, frames.text)))
        add_frame(&frames, stack->function->name, LIBRARY_COLUMNS);
    if (own)
        add_frame(&frames, own->function->name,
                  (uint32_t)max_u64(sub_or_zero(max_columns, phrase_columns(&frames) + 3), 16));
    for (stack = own ? own->caller : NULL; stack; stack = stack->caller) {
        if (is_program && is_before_main(stack))
            break;
        struct phrase longer = frames;
        add_frame(&longer, stack->function->name, FUNCTION_COLUMNS);
        if (phrase_columns(&longer) > max_columns)
            break;
        frames = longer;
    }
    phrase_add(phrase, "%s", frames.text);
}

void phrase_count(struct phrase *phrase, uint64_t count, const char *noun)
{
    phrase_add(phrase, "%s %s%s", text_count(count).text, noun, count == 1 ? "" : "s");
}

void phrase_percent(struct phrase *phrase, uint64_t part, uint64_t whole)
{
    const uint64_t percent = (scale_u64(200, part, whole) + 1) / 2;
    if (percent)
        phrase_add(phrase, "%" PRIu64 "%%", percent);
    else
        phrase_add(phrase, "<1%%");
}

uint32_t phrase_columns(const struct phrase *phrase)
{
    return text_name(phrase->text, UINT16_MAX).columns;
}
