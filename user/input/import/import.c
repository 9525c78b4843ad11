#include "input/import/import.h"

#include "base/text.h"

/* A whole CPU's recording lacks fewer than one switch in so many, unless it reports a loss. */
#define PER_TASK_SWITCH_RATIO 4

static void note_switch_in(struct task_table *tasks, uint32_t tid)
{
    task_table_use(tasks, 0, tid, NULL)->is_newborn = false;
}

/* The sink of `import.records`. Keeps the task table in step with the events. */
static void add_task_event(void *context, const struct event *event)
{
    struct task_table *tasks = context;
    if (event->kind == EVENT_FORK) {
        task_table_fork(tasks, event->time_ns, event->task.pid, event->tid, event->task.parent_tid,
                        NULL);
        return;
    }
    if (event->kind == EVENT_RENAME && !task_table_note(tasks, 0, event->tid, NULL)->introduced)
        return;
    task_table_use(tasks, 0, event->kind == EVENT_EXEC ? event->exec.old_tid : event->tid, NULL);
    if (event->kind == EVENT_SWITCH_IN)
        note_switch_in(tasks, event->tid);
    else if (event->kind == EVENT_SWITCH)
        note_switch_in(tasks, event->sched_switch.next_tid);
    task_table_emit(tasks, event);
    if ((event->kind == EVENT_SWITCH || event->kind == EVENT_SWITCH_OUT) &&
        event->sched_switch.state == THREAD_DEAD)
        task_table_forget(tasks, event->tid);
}

void import_init(struct import *import, struct recording *recording,
                 const struct recording_options *options)
{
    struct model_builder *builder = model_builder_new(0);
    model_builder_set_facts(builder, &(struct model_facts){.may_lack_switches = true});
    *import = (struct import){
        .recording = recording,
        .options = options,
        .builder = builder,
        .tasks.sink = model_builder_sink(builder),
        .records.sink = {add_task_event, &import->tasks},
        .samples = {.tasks = &import->tasks, .stacks = &recording->stacks},
        .tracepoints = {.tasks = &import->tasks, .samples = &import->samples},
    };
}

void import_begin(struct import *import, uint64_t time_ns)
{
    /* An event about the idle task only tells the time. */
    task_table_emit(&import->tasks,
                    &(struct event){.kind = EVENT_TASK, .time_ns = time_ns, .cpu = CPU_UNKNOWN});
}

static void add_comm(struct import *import, const struct perf_record *record, struct moment at)
{
    const uint32_t pid = record->comm.pid, tid = record->comm.tid;
    if (!tid_is_thread(tid))
        return;
    task_table_add_local_name(&import->tasks, record->comm.name);
    task_table_note(&import->tasks, pid, tid, NULL);
    task_events_add(&import->records, record, at);
    struct known_task *task = task_table_note(&import->tasks, pid, tid, record->comm.name);
    task->has_execed |= record->comm.exec;
    if (task->is_perf_workload)
        task_table_set_tracer(&import->tasks, task->parent_pid);
}

static void add_fork(struct import *import, const struct perf_record *record, struct moment at)
{
    const uint32_t pid = record->task.pid, tid = record->task.tid;
    /* perf makes up such a record from /proc for each task that is already there. */
    if (record->misc & PERF_RECORD_MISC_FORK_EXEC || (!at.time_ns && !record->task.time_ns)) {
        task_table_note(&import->tasks, pid, tid, NULL)->parent_pid =
            pid == tid ? record->task.parent_pid : 0;
        task_events_note_thread(&import->records, pid, tid);
        return;
    }
    task_table_note(&import->tasks, record->task.parent_pid, record->task.parent_tid, NULL);
    task_events_add(&import->records, record, at);
}

/* sched_switch says more than a record, but if recorded per task it misses some arrivals. */
static void add_switch(struct import *import, const struct perf_record *record, struct moment at)
{
    const bool is_cpu_wide = record->type == PERF_RECORD_SWITCH_CPU_WIDE;
    if (!at.time_ns || (tracepoint_feed_has(&import->tracepoints, TRACEPOINT_SWITCH) &&
                        (record->context_switch.out || is_cpu_wide)))
        return;
    import->has_switch_records = true;
    task_table_use(&import->tasks, record->origin.pid, record->origin.tid, NULL);
    if (is_cpu_wide && record->context_switch.out)
        task_table_use(&import->tasks, record->context_switch.other_pid,
                       record->context_switch.other_tid, NULL);
    task_events_add(&import->records, record, at);
}

void import_add_record(struct import *import, const struct perf_record *record, struct moment at)
{
    switch (record->type) {
    case PERF_RECORD_COMM:
        add_comm(import, record, at);
        break;
    case PERF_RECORD_FORK:
        add_fork(import, record, at);
        break;
    case PERF_RECORD_EXIT:
        import->implied_switches +=
            import->records.is_per_task && at.time_ns && tid_is_thread(record->task.tid);
        task_table_note(&import->tasks, record->task.pid, record->task.tid, NULL);
        task_events_add(&import->records, record, at);
        break;
    case PERF_RECORD_ITRACE_START:
        task_table_use(&import->tasks, record->task.pid, record->task.tid, NULL);
        break;
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE:
        add_switch(import, record, at);
        break;
    default:
        break;
    }
}

void import_add_loss(struct import *import, struct moment from, uint64_t duration_ns,
                     uint64_t count, enum lost_kind what)
{
    task_table_emit(&import->tasks, &(struct event){.kind = EVENT_LOST,
                                                    .time_ns = from.time_ns,
                                                    .cpu = from.cpu,
                                                    .lost = {duration_ns, count, (uint8_t)what}});
    if (what == LOST_SAMPLES)
        return;
    task_events_lose(&import->records, from.cpu);
    tracepoint_feed_lose(&import->tracepoints, from.cpu);
}

static void warn(const struct import *import, const char *file_name)
{
    const struct recording_options *options = import->options;
    if (import->off_cpu_totals)
        notify(options->notifier,
               "%s: skipped %s totals of --off-cpu, which do not say when a thread waited; record "
               "with `perf sched record -g` to see waits",
               file_name, text_count(import->off_cpu_totals).text);
    if (import->samples.lacks_times && import->sample_count)
        notify(options->notifier,
               "%s has no times, so each thread's samples are spaced evenly: shares are right, but "
               "moments are not; give perf record -T, and perf script the column time",
               file_name);
    for (size_t i = 0; i < options->pid_count; i++)
        if (!model_has_target(import->recording->model, options->pids[i]))
            notify(options->notifier,
                   "%s has no events of process %u; leave out -p to see which threads it has",
                   file_name, options->pids[i]);
}

/* Recorded for some tasks only, sched_switch misses arrivals from others, and all from idle. */
static bool has_per_task_switches(const struct tracepoint_feed *feed)
{
    return feed->unexpected_switches &&
           (!feed->has_left_idle ||
            feed->unexpected_switches * PER_TASK_SWITCH_RATIO > feed->switches);
}

void import_finish(struct import *import, uint64_t end_ns, const char *file_name)
{
    const struct tracepoint_feed *tracepoints = &import->tracepoints;
    const struct model_facts facts = {
        .sample_period_ns = sample_feed_period_ns(&import->samples),
        .has_sample_count = true,
        .sample_count = import->sample_count,
        .implied_switches = import->implied_switches,
        .target_ids = import->options->pids,
        .target_id_count = import->options->pid_count,
        .is_cut_off = import->is_cut_off,
        .lacks_wake_context = tracepoints->lacks_wake_context,
        .lacks_times = import->samples.lacks_times && import->sample_count,
        .may_lack_switches = true,
        .has_per_task_switches = has_per_task_switches(tracepoints),
        .lacks_switch_states = !tracepoints->switches,
    };
    /* The last tick lasts a period too, unless that would lengthen thread states. */
    const bool has_states = tracepoints->switches || import->has_switch_records;
    if (import->samples.last_tick_ns)
        end_ns = max_u64(end_ns, import->samples.last_tick_ns +
                                     max_u64(has_states ? 0 : facts.sample_period_ns, 1));
    model_builder_set_facts(import->builder, &facts);
    import->recording->model = model_builder_finish(import->builder, end_ns);
    if (file_name)
        warn(import, file_name);
    tracepoint_feed_fini(&import->tracepoints);
    sample_feed_fini(&import->samples);
    task_events_fini(&import->records);
    task_table_fini(&import->tasks);
}
