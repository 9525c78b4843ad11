#include "tests/support/model_text.h"

#include "tests/support/unit.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct line {
    char text[1024];
};

static PRINTF_LIKE(2, 3) void add_word(struct line *line, const char *format, ...)
{
    size_t length = strlen(line->text);
    assert_true(length < sizeof(line->text) - 2);
    if (length)
        line->text[length++] = ' ';
    va_list args;
    va_start(args, format);
    vsnprintf(line->text + length, sizeof(line->text) - length, format, args);
    va_end(args);
}

static const char *state_word(const struct interval *interval)
{
    static const char *const words[] = {"-", "run", "wait", "S", "D", "I", "T", "t", "P", "frozen"};
    if (interval->flags & INTERVAL_LOST)
        return "lost";
    return interval->flags & INTERVAL_PREEMPTED ? "preempted" : words[interval->state];
}

void assert_states(const struct thread *thread, const char *expected)
{
    struct line line = {""};
    vec_foreach(interval, &thread->intervals)
        add_word(&line, "%" PRIu64 " %s%s", interval->start_ns, state_word(interval),
                 interval->flags & INTERVAL_OPEN_START ? "?" : "");
    add_word(&line, "%" PRIu64 "%s", thread->end_ns, thread->died ? " dead" : "");
    assert_string_equal(line.text, expected);
}

void assert_syscalls(const struct thread *thread, const char *expected)
{
    struct line line = {""};
    vec_foreach(call, &thread->syscalls) {
        char result[24] = "?";
        if (!(call->flags & SYSCALL_UNFINISHED))
            snprintf(result, sizeof(result), "%" PRId64, call->result);
        add_word(&line, "%" PRIu32 ":%s%" PRIu64 "-%" PRIu64 "=%s", call->number,
                 call->flags & SYSCALL_OPEN_START ? "?" : "", call->start_ns, call->end_ns, result);
    }
    assert_string_equal(line.text, expected);
}

void assert_sched_slices(const struct model *model, uint16_t cpu, const char *expected)
{
    struct line line = {""};
    assert_true(cpu < model->cpus.count);
    vec_foreach(slice, &model->cpus.items[cpu].slices) {
        if (slice->thread == THREAD_NONE)
            add_word(&line, "%" PRIu64 ":-", slice->start_ns);
        else
            add_word(&line, "%" PRIu64 ":%" PRIu32, slice->start_ns,
                     model->threads.items[slice->thread].tid);
    }
    assert_string_equal(line.text, expected);
}
