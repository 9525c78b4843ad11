#include "input/perf_text/records.h"

/* "(pid:tid)" */
static bool take_task(struct text_span *text, uint32_t *pid, uint32_t *tid)
{
    return text_take(text, "(") && text_take_id(text, pid) && text_take(text, ":") &&
           text_take_id(text, tid) && text_take(text, ")");
}

static bool parse_fork(struct text_span text, struct perf_record *record)
{
    record->type = PERF_RECORD_FORK;
    return take_task(&text, &record->task.pid, &record->task.tid) && text_take(&text, ":") &&
           take_task(&text, &record->task.parent_pid, &record->task.parent_tid);
}

static bool parse_exit(struct text_span text, struct perf_record *record)
{
    record->type = PERF_RECORD_EXIT;
    return take_task(&text, &record->task.pid, &record->task.tid);
}

/* " exec: name:pid/tid" */
static bool parse_comm(struct text_span text, struct perf_record *record,
                       char name[TASK_NAME_BYTES])
{
    struct text_span kind;
    if (!text_take_until(&text, ": ", &kind))
        return false;
    const char *colon = memrchr(text.next, ':', text_length(text));
    struct text_span ids = {colon ? colon + 1 : text.end, text.end};
    if (!text_take_id(&ids, &record->comm.pid) || !text_take(&ids, "/") ||
        !text_take_id(&ids, &record->comm.tid))
        return false;
    record->type = PERF_RECORD_COMM;
    record->comm.exec = text_find(kind, "exec");
    record->comm.name = text_copy((struct text_span){text.next, colon}, name, TASK_NAME_BYTES);
    return true;
}

/* "_CPU_WIDE OUT preempt  next pid/tid:     5/7" */
static bool parse_switch(struct text_span text, struct perf_record *record)
{
    const bool is_cpu_wide = text_is(text_take_word(&text), "_CPU_WIDE");
    record->type = is_cpu_wide ? PERF_RECORD_SWITCH_CPU_WIDE : PERF_RECORD_SWITCH;
    record->context_switch.out = text_take(&text, "OUT");
    if (!record->context_switch.out && !text_take(&text, "IN"))
        return false;
    record->context_switch.preempted = text_take(&text, " preempt");
    struct text_span skipped;
    text_take_until(&text, "pid/tid:", &skipped);
    text_skip_blanks(&text);
    if (!text_take_id(&text, &record->context_switch.other_pid) || !text_take(&text, "/") ||
        !text_take_id(&text, &record->context_switch.other_tid))
        record->context_switch.other_tid = TID_UNKNOWN;
    return true;
}

static bool add_loss(struct import *import, struct moment at, struct text_span text)
{
    struct text_span skipped;
    uint64_t count;
    if (!text_take_until(&text, "lost ", &skipped) || !text_take_decimal(&text, &count))
        return false;
    const bool has_states = import->tracepoints.kinds || import->has_switch_records;
    import_add_loss(import, at, 0, count, has_states ? LOST_KERNEL_EVENTS : LOST_SAMPLES);
    return true;
}

bool text_add_record(struct import *import, const struct text_header *header, struct text_span text)
{
    const struct moment at = {header->time_ns, header->cpu};
    struct perf_record record = {
        .origin = {.pid = header->pid == TEXT_NO_ID ? 0 : header->pid, .tid = header->tid}};
    char name[TASK_NAME_BYTES];
    bool is_parsed = true;
    if (text_take(&text, "FORK")) {
        is_parsed = parse_fork(text, &record);
    } else if (text_take(&text, "EXIT")) {
        is_parsed = parse_exit(text, &record);
    } else if (text_take(&text, "COMM")) {
        is_parsed = parse_comm(text, &record, name);
    } else if (text_take(&text, "SWITCH")) {
        is_parsed = parse_switch(text, &record);
        if (tid_is_thread(header->tid))
            task_table_note(&import->tasks, record.origin.pid, header->tid,
                            text_task_name(header, name, sizeof(name)));
    } else if (text_take(&text, "LOST ")) {
        return add_loss(import, at, text);
    }
    if (is_parsed)
        import_add_record(import, &record, at);
    return is_parsed;
}
