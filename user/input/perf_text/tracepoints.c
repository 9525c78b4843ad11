#include "input/perf_text/tracepoints.h"

#define DEFAULT_PRIORITY 120

/* Of "key=value". A name may hold blanks, so it ends where the key after it starts. */
struct task_keys {
    const char *name;
    const char *id;
    const char *priority; /* may be NULL */
};

static void take_priority(struct text_span *text, struct tracepoint_task *task)
{
    int64_t priority;
    task->priority = (int16_t)(text_take_signed(text, &priority) ? priority : DEFAULT_PRIORITY);
}

/* Inlined, so that the keys are constants. */
static inline __attribute__((always_inline)) bool take_keyed_task(struct text_span *text,
                                                                  struct task_keys keys,
                                                                  struct tracepoint_task *task,
                                                                  char *room)
{
    struct text_span rest = *text, name;
    if (!text_take(&rest, keys.name) || !text_take_until(&rest, keys.id, &name) ||
        !text_take_id(&rest, &task->tid) || (keys.priority && !text_take(&rest, keys.priority)))
        return false;
    take_priority(&rest, task);
    task->name = text_copy(name, room, TASK_NAME_BYTES);
    text_skip_blanks(&rest);
    *text = rest;
    return true;
}

/* "name:tid [priority]", from perf's plugin for the scheduler. */
static bool take_short_task(struct text_span *text, struct tracepoint_task *task, char *room)
{
    for (const char *colon = text->next; (colon = memchr(colon, ':', (size_t)(text->end - colon)));
         colon++) {
        struct text_span rest = {colon + 1, text->end};
        if (!text_take_id(&rest, &task->tid) || !text_take(&rest, " ["))
            continue;
        take_priority(&rest, task);
        if (!text_take(&rest, "]"))
            continue;
        task->name = text_copy((struct text_span){text->next, colon}, room, TASK_NAME_BYTES);
        text_skip_blanks(&rest);
        *text = rest;
        return true;
    }
    return false;
}

static bool take_subject(struct text_span *text, struct text_tracepoint *parsed)
{
    return take_keyed_task(text, (struct task_keys){"comm=", " pid=", " prio="},
                           &parsed->point.subject, parsed->subject_name) ||
           take_short_task(text, &parsed->point.subject, parsed->subject_name);
}

/* A number is what perf prints if it cannot follow the kernel's format. */
static enum thread_state state_of(struct text_span text)
{
    uint64_t bits;
    char letters[16];
    if (text_take(&text, "0x") ? text_take_hex(&text, &bits) : text_take_decimal(&text, &bits))
        return tracepoint_state_of_bits(bits);
    return tracepoint_state_of_letters(text_copy(text, letters, sizeof(letters)));
}

static bool parse_switch(struct text_span text, struct text_tracepoint *parsed)
{
    struct tracepoint *point = &parsed->point;
    if (!take_keyed_task(&text, (struct task_keys){"prev_comm=", " prev_pid=", " prev_prio="},
                         &point->subject, parsed->subject_name) &&
        !take_short_task(&text, &point->subject, parsed->subject_name))
        return false;
    text_take(&text, "prev_state=");
    point->state = state_of(text_take_word(&text));
    text_take(&text, "==> ");
    return take_keyed_task(&text, (struct task_keys){"next_comm=", " next_pid=", " next_prio="},
                           &point->other, parsed->other_name) ||
           take_short_task(&text, &point->other, parsed->other_name);
}

static inline bool take_number_after(struct text_span *text, const char *key, uint32_t *number)
{
    struct text_span skipped;
    return text_take_until(text, key, &skipped) && text_take_id(text, number);
}

static bool parse_exec(struct text_span text, struct text_tracepoint *parsed)
{
    struct text_span path;
    if (!text_take(&text, "filename=") || !text_take_until(&text, " pid=", &path))
        return false;
    const char *slash = memrchr(path.next, '/', text_length(path));
    path.next = slash ? slash + 1 : path.next;
    parsed->point.subject.name = text_copy(path, parsed->subject_name, TASK_NAME_BYTES);
    return text_take_id(&text, &parsed->point.subject.tid) &&
           take_number_after(&text, " old_pid=", &parsed->point.other.tid);
}

static bool parse_rename(struct text_span text, struct text_tracepoint *parsed)
{
    struct text_span name;
    if (!text_take(&text, "pid=") || !text_take_id(&text, &parsed->point.subject.tid))
        parsed->point.subject.tid = TID_UNKNOWN;
    if (!text_take_until(&text, " newcomm=", &name) ||
        !text_take_until(&text, " oom_score_adj=", &name))
        return false;
    parsed->point.subject.name = text_copy(name, parsed->subject_name, TASK_NAME_BYTES);
    return true;
}

/* "NR 12 (0, 7ffc02918a2c, 0, 37f, 0, 0)" */
static bool parse_raw_enter(struct text_span text, struct tracepoint *point)
{
    if (!take_number_after(&text, "NR ", &point->number) || !text_take(&text, " ("))
        return false;
    for (size_t i = 0; i < SYSCALL_ARGS; i++)
        if (!text_take_hex(&text, &point->args[i]) || !text_take(&text, ", "))
            return false;
    return true;
}

/* "fd: 0x00000003, buf: 0x7ffc02918a2c". An argument that is shown in words stays 0. */
static void parse_named_enter(struct text_span text, struct tracepoint *point)
{
    struct text_span skipped;
    for (size_t i = 0; i < SYSCALL_ARGS && text_take_until(&text, ": ", &skipped); i++) {
        if (text_take(&text, "0x"))
            text_take_hex(&text, &point->args[i]);
        if (text_take(&text, " \""))
            text_take_until(&text, "\", ", &skipped);
    }
}

static bool parse_named_exit(struct text_span text, struct tracepoint *point)
{
    uint64_t result;
    if (!text_take(&text, "0x") || !text_take_hex(&text, &result))
        return false;
    point->result = (int64_t)result;
    return true;
}

bool text_parse_tracepoint(struct text_span fields, struct text_tracepoint *parsed)
{
    struct tracepoint *point = &parsed->point;
    switch (point->kind) {
    case TRACEPOINT_SWITCH:
        return parse_switch(fields, parsed);
    case TRACEPOINT_WAKING:
    case TRACEPOINT_WAKEUP:
    case TRACEPOINT_WAKEUP_NEW:
        return take_subject(&fields, parsed) &&
               (take_number_after(&fields, "target_cpu=", &point->target_cpu) ||
                take_number_after(&fields, "CPU:", &point->target_cpu));
    case TRACEPOINT_MIGRATE:
        return take_subject(&fields, parsed) &&
               take_number_after(&fields, "dest_cpu=", &point->target_cpu);
    case TRACEPOINT_FORK:
        return take_keyed_task(&fields, (struct task_keys){"comm=", " pid=", NULL}, &point->other,
                               parsed->other_name) &&
               take_keyed_task(&fields, (struct task_keys){"child_comm=", " child_pid=", NULL},
                               &point->subject, parsed->subject_name);
    case TRACEPOINT_EXEC:
        return parse_exec(fields, parsed);
    case TRACEPOINT_EXIT:
        return take_subject(&fields, parsed);
    case TRACEPOINT_RENAME:
        return parse_rename(fields, parsed);
    case TRACEPOINT_RAW_ENTER:
        return parse_raw_enter(fields, point);
    case TRACEPOINT_RAW_EXIT:
        return take_number_after(&fields, "NR ", &point->number) && text_take(&fields, " = ") &&
               text_take_signed(&fields, &point->result);
    case TRACEPOINT_NAMED_ENTER:
        parse_named_enter(fields, point);
        return true;
    case TRACEPOINT_NAMED_EXIT:
        return parse_named_exit(fields, point);
    case TRACEPOINT_OTHER:
        break;
    }
    return true;
}
