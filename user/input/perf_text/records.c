#include "input/perf_text/records.h"

static bool has(const struct tracepoint_feed *feed, enum tracepoint_kind kind)
{
    return feed->kinds >> kind & 1;
}

static void emit(const struct tracepoint_feed *feed, const struct text_header *header,
                 struct event *event)
{
    event->time_ns = header->time_ns;
    event->cpu = header->cpu;
    model_builder_add(feed->tasks->builder, event);
}

/* "(pid:tid)" */
static bool take_task(struct text_span *text, uint32_t *pid, uint32_t *tid)
{
    return text_take(text, "(") && text_take_id(text, pid) && text_take(text, ":") &&
           text_take_id(text, tid) && text_take(text, ")");
}

/* One without a time describes a task that was there before. */
static bool add_fork(struct tracepoint_feed *feed, const struct text_header *header,
                     struct text_span text)
{
    uint32_t pid, tid, parent_pid, parent_tid;
    if (!take_task(&text, &pid, &tid) || !text_take(&text, ":") ||
        !take_task(&text, &parent_pid, &parent_tid))
        return false;
    if (header->time_ns)
        task_table_fork(feed->tasks, header->time_ns, pid, tid, parent_tid, NULL);
    else
        task_table_note(feed->tasks, pid, tid, NULL);
    return true;
}

static bool add_exit(struct tracepoint_feed *feed, const struct text_header *header,
                     struct text_span text)
{
    uint32_t pid, tid;
    if (!take_task(&text, &pid, &tid))
        return false;
    if (tid_is_thread(tid) && !has(feed, TRACEPOINT_EXIT)) {
        task_table_use(feed->tasks, pid, tid, NULL);
        emit(feed, header, &(struct event){.kind = EVENT_EXIT, .tid = tid});
    }
    return true;
}

/* " exec: name:pid/tid" */
static bool add_name(struct tracepoint_feed *feed, struct text_span text)
{
    struct text_span skipped;
    if (!text_take_until(&text, ": ", &skipped))
        return false;
    const char *colon = memrchr(text.next, ':', text_length(text));
    struct text_span ids = {colon ? colon + 1 : text.end, text.end};
    uint32_t pid, tid;
    if (!text_take_id(&ids, &pid) || !text_take(&ids, "/") || !text_take_id(&ids, &tid))
        return false;
    char name[TASK_NAME_BYTES];
    task_table_note(feed->tasks, pid, tid,
                    text_copy((struct text_span){text.next, colon}, name, sizeof(name)));
    return true;
}

/* The tracepoint says more, where there is one. */
static bool add_switch(struct tracepoint_feed *feed, const struct text_header *header,
                       struct text_span text)
{
    text_take_word(&text);
    const bool is_out = text_take(&text, "OUT");
    if (!is_out && !text_take(&text, "IN"))
        return false;
    if (has(feed, TRACEPOINT_SWITCH) || !tid_is_thread(header->tid))
        return true;
    char name[TASK_NAME_BYTES];
    task_table_use(feed->tasks, header->pid, header->tid,
                   text_copy(header->comm, name, sizeof(name)));
    emit(feed, header,
         &(struct event){.kind = is_out ? EVENT_SWITCH_OUT : EVENT_SWITCH_IN,
                         .tid = header->tid,
                         .sched_switch.state =
                             text_take(&text, " preempt") ? THREAD_RUNNABLE : THREAD_SLEEPING});
    return true;
}

static bool add_loss(struct tracepoint_feed *feed, const struct text_header *header,
                     struct text_span text)
{
    struct text_span skipped;
    struct event event = {.kind = EVENT_LOST,
                          .lost.what = feed->kinds ? LOST_KERNEL_EVENTS : LOST_SAMPLES};
    if (!text_take_until(&text, "lost ", &skipped) || !text_take_decimal(&text, &event.lost.count))
        return false;
    emit(feed, header, &event);
    return true;
}

bool text_add_record(struct tracepoint_feed *feed, const struct text_header *header,
                     struct text_span record)
{
    if (text_take(&record, "FORK"))
        return add_fork(feed, header, record);
    if (text_take(&record, "EXIT"))
        return add_exit(feed, header, record);
    if (text_take(&record, "COMM"))
        return add_name(feed, record);
    if (text_take(&record, "SWITCH"))
        return add_switch(feed, header, record);
    if (text_take(&record, "LOST "))
        return add_loss(feed, header, record);
    return true;
}
