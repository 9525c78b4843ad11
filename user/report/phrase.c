#include "report/phrase.h"

#include "base/function_name.h"
#include "report/report.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define THREAD_NAME_COLUMNS 20
#define FUNCTION_COLUMNS 40
#define SERVICE_COLUMNS 32
#define DOTS "..."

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

void phrase_function(struct phrase *phrase, const char *name, uint32_t max_columns)
{
    phrase_add(phrase, "%s", text_function(name, max_columns).text);
}

static bool fits(const char *name, uint32_t columns)
{
    return strlen(name) < sizeof(struct shown_name) / 2 &&
           text_name(name, UINT16_MAX).columns <= columns;
}

/* The longest end of `text` that begins at a `separator` and fits; NULL if none does. */
static const char *fitting_end(const char *text, char separator, uint32_t columns)
{
    const char *end = strchr(text, separator);
    while (end && !fits(end, columns))
        end = strchr(end + 1, separator);
    return end;
}

void phrase_path(struct phrase *phrase, const char *path, uint32_t max_columns)
{
    const char *end =
        fits(path, max_columns)
            ? NULL
            : fitting_end(path, '/', (uint32_t)sub_or_zero(max_columns, strlen(DOTS)));
    phrase_add(phrase, "%s", end ? DOTS : "");
    phrase_name(phrase, end ? end : path, max_columns);
}

/* A server puts what it is doing last. */
void phrase_label(struct phrase *phrase, struct report_task task, uint32_t max_columns)
{
    const char *label = task.title && task.goes_by_title ? task.title : task.name;
    const size_t first_bytes = strcspn(label, " ");
    const char *end =
        label != task.title || fits(label, max_columns)
            ? NULL
            : fitting_end(label, ' ',
                          (uint32_t)sub_or_zero(max_columns, first_bytes + strlen(" " DOTS)));
    struct phrase short_label = {0};
    if (end)
        phrase_add(&short_label, "%.*s " DOTS "%s", (int)first_bytes, label, end);
    phrase_name(phrase, end ? short_label.text : label, max_columns);
}

void phrase_service(struct phrase *phrase, struct report_task task)
{
    if (!task.shows_service)
        return;
    phrase_add(phrase, ", ");
    phrase_path(phrase, service_name(task.service), SERVICE_COLUMNS);
}

void phrase_task(struct phrase *phrase, struct report_task task)
{
    phrase_label(phrase, task,
                 task.title && task.goes_by_title ? TITLE_COLUMNS : THREAD_NAME_COLUMNS);
    phrase_add(phrase, " (%" PRIu32, task.tid);
    phrase_service(phrase, task);
    phrase_add(phrase, ")");
}

void phrase_place(struct phrase *phrase, const struct report_place *place)
{
    if (place->work)
        phrase_add(phrase, " in %s", text_name(place->work, FUNCTION_COLUMNS).text);
    else if (place->function && !(place->syscall && place->function->flags & FUNCTION_UNNAMED))
        phrase_add(phrase, "%s in %s", place->is_inferred ? " probably" : "",
                   text_function(place->function->name, FUNCTION_COLUMNS).text);
    else if (place->syscall)
        phrase_add(phrase, " in %s", place->syscall);
}

void phrase_moment(struct phrase *phrase, const struct report *report, uint64_t at_ns)
{
    const uint64_t since_start_ns = sub_or_zero(at_ns, report->window.start_ns);
    const struct wall_text wall = wall_clock_time(&report->wall_clock, at_ns);
    phrase_add(phrase, "%s%s+%" PRIu64 ".%03" PRIu64 " s%s", wall.text, *wall.text ? " (" : "",
               since_start_ns / NS_PER_S, since_start_ns % NS_PER_S / NS_PER_MS,
               *wall.text ? ")" : "");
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
