#include "record/perf/sideband.h"

#include "perf/task_events.h"
#include "record/perf/event_set.h"
#include "record/perf/sideband_tasks.h"

#include <unistd.h>

/* Half of what a user may lock for each CPU, which leaves room for the other sources. */
#define RING_BYTES (256 * KIB)
#define PRIVILEGED_SWITCH_RING_BYTES MIB
/* Reading /proc holds up a process's own mmap calls, and a loss seldom comes alone. */
#define RECOVERY_PAUSE_NS (100 * NS_PER_MS)

/* A record that waits for the other CPUs' rings to be read up to its time. */
struct held_record {
    struct perf_record record;
    uint8_t *body; /* owned; what the record points into */
    uint64_t sequence;
};

/* Likewise. A CPU's event reports everybody's switches, so these are kept small and unsorted. */
struct held_switch {
    uint64_t time_ns;
    uint32_t pid;
    uint32_t tid;
    uint16_t cpu;
    bool out;
    bool preempted;
};

struct sideband {
    struct source source;
    struct perf_set set;
    struct sideband_tasks *tasks;
    VEC(struct held_record) held;
    VEC(struct held_switch) switches;
    uint64_t next_sequence;
    uint64_t stop_ns;
    bool needs_recovery; /* records were lost since recovered_ns */
    uint64_t recovered_ns;
    bool has_left_out; /* a process of another user */
};

static struct sideband *sideband_of(struct source *source)
{
    return CONTAINER_OF(source, struct sideband, source);
}

static const void *moved(const void *pointer, const uint8_t *from, const uint8_t *to)
{
    return pointer ? to + ((const uint8_t *)pointer - from) : NULL;
}

static void hold(struct sideband *sideband, const struct perf_record *record)
{
    const uint8_t *from = record->body.next;
    const size_t size_bytes = cursor_left(&record->body);
    struct held_record *held = vec_add(&sideband->held);
    *held = (struct held_record){*record, xmalloc(size_bytes), sideband->next_sequence++};
    memcpy(held->body, from, size_bytes);
    held->record.body = cursor_over(held->body, size_bytes);
    if (record->type == PERF_RECORD_COMM) {
        held->record.comm.name = moved(record->comm.name, from, held->body);
    } else if (record->type == PERF_RECORD_MMAP2) {
        const struct cursor *id = &record->mapping.build_id;
        held->record.mapping.path = moved(record->mapping.path, from, held->body);
        held->record.mapping.build_id =
            cursor_over(moved(id->next, from, held->body), cursor_left(id));
    }
}

static void hold_switch(struct sideband *sideband, const struct perf_record *record)
{
    const struct perf_origin *origin = &record->origin;
    if (tid_is_thread(origin->tid))
        *vec_add(&sideband->switches) = (struct held_switch){origin->time_ns,
                                                             origin->pid,
                                                             origin->tid,
                                                             (uint16_t)origin->cpu,
                                                             record->context_switch.out,
                                                             record->context_switch.preempted};
}

/* After the forks, execs and exits up to that time, which say whose switches count. */
static void pass_switches(struct sideband *sideband, uint64_t horizon_ns)
{
    struct perf_record record = {.type = PERF_RECORD_SWITCH};
    size_t kept = 0;
    vec_foreach(held, &sideband->switches) {
        if (held->time_ns > horizon_ns) {
            sideband->switches.items[kept++] = *held;
            continue;
        }
        record.origin = (struct perf_origin){
            .time_ns = held->time_ns, .pid = held->pid, .tid = held->tid, .cpu = held->cpu};
        record.context_switch.out = held->out;
        record.context_switch.preempted = held->preempted;
        sideband_tasks_switch(sideband->tasks, &record);
    }
    sideband->switches.count = kept;
}

static void doubt_mappings(struct sideband *sideband, const struct perf_cpu *cpu, uint64_t end_ns)
{
    code_tracker_lose(sideband->set.context->code, cpu->last_time_ns, end_ns);
    sideband->needs_recovery = true;
}

static void write_loss(struct sideband *sideband, const struct perf_cpu *cpu, uint64_t end_ns,
                       uint64_t count)
{
    const struct event event = {
        .time_ns = cpu->last_time_ns,
        .cpu = cpu->number,
        .kind = EVENT_LOST,
        .lost = {sub_or_zero(end_ns, cpu->last_time_ns), count, LOST_SIDEBAND},
    };
    capture_add_event(sideband->set.context->capture, &event);
    doubt_mappings(sideband, cpu, end_ns);
}

static void attach(struct sideband *sideband, const struct id_list *pids)
{
    vec_foreach(pid, pids) {
        if (sideband->set.reach != REACH_THREADS || perf_may_watch(*pid)) {
            sideband_tasks_attach(sideband->tasks, *pid);
        } else if (!sideband->has_left_out) {
            notify(sideband->set.context->notifier,
                   "process %u and any others that are not yours are left out; to record them, "
                   "run as root",
                   *pid);
            sideband->has_left_out = true;
        }
    }
}

/* Those whose forks were lost. In other scopes they are found as entrants. */
static void recover_descendants(struct sideband *sideband)
{
    if (sideband->set.context->target->scope != TARGET_TREES || sideband->stop_ns)
        return;
    struct id_list pids = {0};
    sideband_tasks_list(sideband->tasks, &pids);
    const size_t known_count = pids.count;
    processes_add_descendants(&pids);
    if (pids.count > known_count)
        attach(sideband, &(struct id_list){.items = pids.items + known_count,
                                           .count = pids.count - known_count});
    vec_fini(&pids);
}

static void recover_mappings(struct sideband *sideband, uint64_t now_ns)
{
    if (!sideband->needs_recovery || now_ns - sideband->recovered_ns < RECOVERY_PAUSE_NS)
        return;
    code_tracker_recover(sideband->set.context->code);
    recover_descendants(sideband);
    sideband->needs_recovery = false;
    sideband->recovered_ns = now_ns;
}

static void read_ring(struct sideband *sideband, struct perf_cpu *cpu)
{
    perf_ring_begin(&cpu->ring);
    const bool had_room = perf_ring_has_room(&cpu->ring);
    for (struct perf_record record; perf_set_next(&sideband->set, cpu, &record);) {
        if (record.type == PERF_RECORD_LOST)
            write_loss(sideband, cpu, record.origin.time_ns, record.lost.count);
        else if (record.type == PERF_RECORD_SWITCH && sideband->set.reach != REACH_THREADS)
            hold_switch(sideband, &record);
        else if (record.type != PERF_RECORD_SWITCH ||
                 !sideband_tasks_switch(sideband->tasks, &record))
            hold(sideband, &record);
    }
    if (!had_room)
        doubt_mappings(sideband, cpu, clock_now_ns());
}

static int compare_held(const void *left, const void *right)
{
    const struct held_record *a = left;
    const struct held_record *b = right;
    const int by_time = compare_u64(a->record.origin.time_ns, b->record.origin.time_ns);
    return by_time ? by_time : compare_u64(a->sequence, b->sequence);
}

/*
 * `horizon_ns` is from before any ring is read. Whatever led to a record older than that was
 * already in its own ring by then, so no effect is passed on ahead of its cause.
 */
static void read_up_to(struct sideband *sideband, uint64_t horizon_ns)
{
    vec_foreach(cpu, &sideband->set.cpus)
        read_ring(sideband, cpu);
    vec_sort(&sideband->held, compare_held);
    size_t kept = 0;
    vec_foreach(held, &sideband->held) {
        if (held->record.origin.time_ns > horizon_ns) {
            sideband->held.items[kept++] = *held;
            continue;
        }
        sideband_tasks_update(sideband->tasks, &held->record);
        free(held->body);
    }
    sideband->held.count = kept;
    pass_switches(sideband, horizon_ns);
    sideband_tasks_settle(sideband->tasks, horizon_ns);
}

static int sideband_start(struct source *source, struct error *error)
{
    struct sideband *sideband = sideband_of(source);
    const int result = perf_set_start(&sideband->set, error);
    if (result)
        return result;
    struct id_list pids = {0};
    target_list_processes(sideband->set.context->target, NULL, &pids);
    attach(sideband, &pids);
    vec_fini(&pids);
    return 0;
}

static void sideband_retarget(struct source *source, const struct target_change *change)
{
    struct sideband *sideband = sideband_of(source);
    perf_set_retarget(&sideband->set, change);
    attach(sideband, &change->entered);
    vec_foreach(pid, &change->left)
        sideband_tasks_detach(sideband->tasks, *pid);
}

static void sideband_drain(struct source *source)
{
    const uint64_t now_ns = clock_now_ns();
    read_up_to(sideband_of(source), now_ns);
    recover_mappings(sideband_of(source), now_ns);
}

static void sideband_stop(struct source *source)
{
    struct sideband *sideband = sideband_of(source);
    perf_set_freeze(&sideband->set, CPU_UNKNOWN);
    sideband->stop_ns = clock_now_ns();
}

static void sideband_report_pending_losses(struct source *source)
{
    struct sideband *sideband = sideband_of(source);
    const uint64_t end_ns = sideband->stop_ns ? sideband->stop_ns : clock_now_ns();
    vec_foreach(cpu, &sideband->set.cpus) {
        const uint64_t count = perf_set_unreported_loss(&sideband->set, cpu);
        if (count)
            write_loss(sideband, cpu, end_ns, count);
    }
}

static void sideband_finish(struct source *source)
{
    read_up_to(sideband_of(source), UINT64_MAX);
    sideband_report_pending_losses(source);
    recover_mappings(sideband_of(source), UINT64_MAX);
}

static void sideband_free(struct source *source)
{
    struct sideband *sideband = sideband_of(source);
    perf_set_close(&sideband->set);
    sideband_tasks_free(sideband->tasks);
    vec_foreach(held, &sideband->held)
        free(held->body);
    vec_fini(&sideband->held);
    vec_fini(&sideband->switches);
    free(sideband);
}

static const struct source_ops sideband_ops = {
    .start = sideband_start,
    .drain = sideband_drain,
    .stop = sideband_stop,
    .finish = sideband_finish,
    .free = sideband_free,
    .retarget = sideband_retarget,
    .report_pending_losses = sideband_report_pending_losses,
};

int sideband_new(const struct source_context *context, const struct sideband_options *options,
                 struct source **out, struct error *error)
{
    const bool with_threads = options->with_threads;
    const struct perf_set_options set_options = {
        .what = with_threads ? "context switches and mappings" : "mappings",
        .attr = {.type = PERF_TYPE_SOFTWARE,
                 .config = PERF_COUNT_SW_DUMMY,
                 .exclude_kernel = 1,
                 .exclude_hv = 1,
                 .mmap = 1,
                 .mmap2 = 1,
                 .build_id = 1,
                 .comm = 1,
                 .comm_exec = 1,
                 .task = 1,
                 .context_switch = with_threads},
        /* Events on a task are swapped at each of its switches; those on a CPU cost it nothing. */
        .machine_wide = !with_threads,
        .wake = true,
        .data_bytes = with_threads && geteuid() == 0 ? PRIVILEGED_SWITCH_RING_BYTES : RING_BYTES,
    };
    struct sideband *sideband = xcalloc(1, sizeof(*sideband));
    const int result = perf_set_open(&sideband->set, context, &set_options, error);
    if (result) {
        free(sideband);
        return result;
    }
    sideband->source.ops = &sideband_ops;
    sideband->tasks = sideband_tasks_new(context, with_threads, sideband->set.reach);
    perf_set_add_to_copier(&sideband->set, false);
    *out = &sideband->source;
    return 0;
}
