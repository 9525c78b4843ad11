#include "report/phrase.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define THREAD_NAME_COLUMNS 20
#define FUNCTION_COLUMNS 40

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

void phrase_task(struct phrase *phrase, struct report_task task)
{
    phrase_name(phrase, task.name, THREAD_NAME_COLUMNS);
    phrase_add(phrase, " (%" PRIu32 ")", task.tid);
}

void phrase_place(struct phrase *phrase, const struct report_place *place)
{
    if (place->work)
        phrase_add(phrase, " in %s", text_name(place->work, FUNCTION_COLUMNS).text);
    else if (place->function && !(place->syscall && place->function->flags & FUNCTION_UNNAMED))
        phrase_add(phrase, "%s in %s", place->is_inferred ? " probably" : "",
                   text_name(place->function->name, FUNCTION_COLUMNS).text);
    else if (place->syscall)
        phrase_add(phrase, " in %s", place->syscall);
}

void phrase_time(struct phrase *phrase, uint64_t since_start_ns)
{
    phrase_add(phrase, "+%" PRIu64 ".%03" PRIu64 " s", since_start_ns / NS_PER_S,
               since_start_ns % NS_PER_S / NS_PER_MS);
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
