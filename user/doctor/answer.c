#include "doctor/answer.h"

#include "trace/event.h"
#include "trace/span.h"

#include <errno.h>
#include <inttypes.h>

#define THREAD_LIMIT 64
#define STEP_LIMIT 32768 /* of a thread; the judge may try each as the start of each stretch */

struct answer_parser {
    struct answer *answer;
    struct answer_step next; /* what the lines so far say of the next step */
    const char *open_calls[SPAN_DEPTH_LIMIT];
};

static bool add_step(struct answer_parser *parser, struct answer_thread *thread, bool is_syscall,
                     uint64_t depth, const char *name)
{
    if (depth >= SPAN_DEPTH_LIMIT || thread->steps.count == STEP_LIMIT || !*name ||
        name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")])
        return false;
    struct answer_step *step = vec_add(&thread->steps);
    *step = parser->next;
    step->name = parser->open_calls[depth] = name;
    step->caller = depth ? parser->open_calls[depth - 1] : NULL;
    step->depth = (uint32_t)depth;
    step->is_syscall = is_syscall;
    return true;
}

static void add_time(struct answer_parser *parser, struct answer_thread *thread, uint64_t time_ns)
{
    for (size_t i = thread->steps.count; i-- && thread->steps.items[i].before_ns == UINT64_MAX;)
        thread->steps.items[i].before_ns = time_ns;
    parser->next.after_ns = time_ns;
}

static bool parse_thread_line(struct answer_parser *parser, const char *word, uint64_t number,
                              const char *name)
{
    struct answer_thread *thread = vec_last(&parser->answer->threads);
    if (strcmp(word, "call") == 0 || strcmp(word, "syscall") == 0)
        return add_step(parser, thread, *word == 's', number, name);
    if (strcmp(word, "time") == 0 && number < INT64_MAX)
        add_time(parser, thread, number);
    else if (strcmp(word, "cpu") == 0 && number < CPU_LIMIT)
        parser->next.cpu = (uint16_t)number;
    else if (strcmp(word, "required") == 0 || strcmp(word, "optional") == 0)
        parser->next.is_required = *word == 'r';
    else if (strcmp(word, "trigger") == 0)
        thread->steps_before_trigger = thread->steps.count;
    else
        return false;
    return true;
}

/* A word, and then perhaps a number and a name. */
static bool parse_line(struct answer_parser *parser, char *line)
{
    struct answer *answer = parser->answer;
    line[strcspn(line, "\r")] = '\0';
    const char *word = strsep(&line, " ");
    const char *digits = line ? strsep(&line, " ") : "";
    const uint64_t number = strtoull(digits, NULL, 10);
    if (digits[strspn(digits, "0123456789")])
        return false;
    if (strcmp(word, "wraps") == 0) {
        answer->wraps = true;
    } else if (strcmp(word, "foreign") == 0) {
        answer->foreign_addresses = number;
    } else if (strcmp(word, "thread") == 0 && answer->threads.count < THREAD_LIMIT) {
        *vec_add(&answer->threads) = (struct answer_thread){.tid = (uint32_t)number};
        parser->next = (struct answer_step){.before_ns = UINT64_MAX, .line = parser->next.line};
    } else if (*word) {
        return answer->threads.count && parse_thread_line(parser, word, number, line ? line : "");
    }
    return true;
}

int answer_parse(struct answer *answer, const struct buffer *text, const char *name,
                 struct error *error)
{
    *answer = (struct answer){0};
    struct answer_parser parser = {.answer = answer};
    char *rest =
        arena_text(&answer->names, text->count ? (const char *)text->items : "", text->count);
    while (rest) {
        parser.next.line++;
        if (!parse_line(&parser, strsep(&rest, "\n")))
            return error_set(error, EINVAL,
                             "line %" PRIu32 " of %s is not understood; if the bundle is from a "
                             "later hybridtrace, replay it with that",
                             parser.next.line, name);
    }
    if (!answer->threads.count)
        return error_set(error, EINVAL, "%s has no thread; get the bundle again", name);
    return 0;
}

void answer_fini(struct answer *answer)
{
    vec_foreach(thread, &answer->threads)
        vec_fini(&thread->steps);
    vec_fini(&answer->threads);
    arena_fini(&answer->names);
}
