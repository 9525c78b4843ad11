/*
 * Reads the capture's events a second time, since the model keeps a sample's functions but not its
 * addresses. The model says who each thread is.
 */
#include "perf/export/from_capture.h"

#include "capture/reader.h"
#include "perf/export/attrs.h"
#include "perf/export/code_records.h"
#include "perf/export/pt_records.h"
#include "pt/owner.h"

/* perf sorts and holds the records of two rounds. */
#define ROUND_EVENTS 65536
/* Keeps a sample within a record's 64 KiB. */
#define FRAME_LIMIT 8000
#define COMM_BYTES 16

struct exporter {
    const struct model *model;
    bool has_pt;
    struct record_stream stream;
    struct code_records code;
    struct aux_runs runs;
    struct map names;       /* by thread: the hash of the last one written */
    struct map traced_cpus; /* those that have had their ITRACE_START */
};

/* NULL for the idle task. */
static const struct thread *thread_of(const struct exporter *exporter, uint32_t tid, uint64_t at_ns)
{
    const thread_id id = tid ? model_find_thread(exporter->model, tid, at_ns) : THREAD_NONE;
    return id == THREAD_NONE ? NULL : &exporter->model->threads.items[id];
}

static struct record_origin origin_of(const struct exporter *exporter, uint32_t tid, uint16_t cpu,
                                      uint64_t time_ns)
{
    const struct thread *thread = thread_of(exporter, tid, time_ns);
    return (struct record_origin){thread ? thread->pid : tid, tid,
                                  perf_clock_of_ns(&exporter->stream.clock, time_ns), cpu};
}

/* Tells perf whose PT a CPU's ring begins with. */
static void start_tracing(struct exporter *exporter, struct record_origin origin)
{
    if (!exporter->has_pt || origin.cpu == CPU_UNKNOWN ||
        map_get(&exporter->traced_cpus, origin.cpu))
        return;
    map_set(&exporter->traced_cpus, origin.cpu, true);
    record_stream_begin_task(&exporter->stream, PERF_RECORD_ITRACE_START, 0, origin.pid,
                             origin.tid);
    record_stream_end(&exporter->stream, origin, EXPORT_PT);
}

/* A target that is running when the recording starts has no switch to say so. */
static void start_running_targets(struct exporter *exporter)
{
    const struct model *model = exporter->model;
    vec_foreach(run, &exporter->runs.by_end) {
        const thread_id id = run->cpu == CPU_UNKNOWN
                                 ? THREAD_NONE
                                 : owner_at(model, run->cpu, model->start_ns).thread;
        if (is_target(model, id))
            start_tracing(exporter, origin_of(exporter, model->threads.items[id].tid, run->cpu,
                                              model->start_ns));
    }
}

static void write_name(struct exporter *exporter, struct record_origin origin, const char *name,
                       uint16_t misc)
{
    if (!origin.tid || !name || !*name)
        return;
    char comm[COMM_BYTES] = "";
    memcpy(comm, name, strnlen(name, sizeof(comm) - 1));
    const uint64_t hash = hash_bytes(comm, sizeof(comm)) | 1;
    if (!misc && map_get(&exporter->names, origin.tid) == hash)
        return;
    map_set(&exporter->names, origin.tid, hash);
    record_stream_begin_task(&exporter->stream, PERF_RECORD_COMM, misc, origin.pid, origin.tid);
    perf_record_put_string(&exporter->stream.record, comm);
    record_stream_end(&exporter->stream, origin, EXPORT_SIDEBAND);
}

static void write_task(struct exporter *exporter, uint32_t type, struct record_origin task,
                       struct record_origin parent)
{
    struct record_stream *stream = &exporter->stream;
    map_set(&exporter->names, task.tid, 0);
    record_stream_begin_task(stream, type, 0, task.pid, parent.pid);
    buffer_u32(&stream->record, task.tid);
    buffer_u32(&stream->record, parent.tid);
    buffer_u64(&stream->record, task.time_ns);
    record_stream_end(stream, parent, EXPORT_SIDEBAND);
}

/* BPF tells of an exec after the new program's mappings, and perf's readers expect it before. */
static void write_exec(struct exporter *exporter, struct record_origin origin,
                       const struct event *event)
{
    const struct thread *thread = thread_of(exporter, event->tid, event->time_ns);
    write_name(exporter, origin, event->text, PERF_RECORD_MISC_COMM_EXEC);
    if (!thread)
        return;
    vec_foreach(mapping, &exporter->model->processes.items[thread->process].mappings)
        if (mapping->start_ns < event->time_ns && event->time_ns < mapping->end_ns)
            code_records_map(&exporter->code, origin, mapping);
}

static void write_switch_out(struct exporter *exporter, struct record_origin origin,
                             enum thread_state state)
{
    if (!origin.tid)
        return;
    perf_record_begin(&exporter->stream.record, PERF_RECORD_SWITCH,
                      PERF_RECORD_MISC_SWITCH_OUT |
                          (state == THREAD_RUNNABLE ? PERF_RECORD_MISC_SWITCH_OUT_PREEMPT : 0));
    record_stream_end(&exporter->stream, origin, EXPORT_SIDEBAND);
}

static void write_switch_in(struct exporter *exporter, uint32_t tid, const struct event *event)
{
    const struct thread *thread = thread_of(exporter, tid, event->time_ns);
    if (!thread)
        return;
    const struct record_origin origin = origin_of(exporter, tid, event->cpu, event->time_ns);
    if (thread->is_target)
        start_tracing(exporter, origin);
    perf_record_begin(&exporter->stream.record, PERF_RECORD_SWITCH, 0);
    record_stream_end(&exporter->stream, origin, EXPORT_SIDEBAND);
}

static void write_loss(struct exporter *exporter, struct record_origin origin,
                       const struct event *event)
{
    const bool of_samples = event->lost.what == LOST_SAMPLES;
    if (event->lost.what == LOST_PROBES || event->lost.what == LOST_SYSCALLS ||
        event->lost.what == LOST_TRANSFERS)
        return;
    perf_record_begin(&exporter->stream.record,
                      of_samples ? PERF_RECORD_LOST_SAMPLES : PERF_RECORD_LOST, 0);
    if (!of_samples)
        buffer_u64(&exporter->stream.record, EXPORT_SIDEBAND);
    buffer_u64(&exporter->stream.record, event->lost.count);
    record_stream_end(&exporter->stream, origin, EXPORT_SIDEBAND);
}

/* A capture has the mappings of its targets only, so other threads' frames have no addresses. */
static void write_sample(struct exporter *exporter, const struct event *event)
{
    const enum export_event id = export_event_of_sample(event->sample.kind, event->text);
    const struct thread *thread = thread_of(exporter, event->tid, event->time_ns);
    if (!id || !thread || !thread->is_target || (thread->died && event->time_ns > thread->end_ns))
        return;
    const struct process *process = &exporter->model->processes.items[thread->process];
    const uint64_t time_ns = sub_or_zero(event->time_ns, event->sample.age_ns);
    const struct location *frames = event->sample.frames;
    const size_t count = frames ? min_u64(event->sample.frame_count, FRAME_LIMIT) : 0;
    const size_t kernel_count = min_u64(event->sample.kernel_count, count);
    if (kernel_count)
        code_records_use_kernel(&exporter->code, frames->module);

    struct buffer *record = &exporter->stream.record;
    perf_record_begin(record, PERF_RECORD_SAMPLE,
                      kernel_count ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER);
    buffer_u64(record, id);
    buffer_u64(record,
               count ? code_records_address(&exporter->code, process, *frames, time_ns) : 0);
    record_stream_put_origin(&exporter->stream,
                             origin_of(exporter, event->tid, event->cpu, time_ns));
    buffer_u64(record, id == EXPORT_TICKS ? max_u64(exporter->model->sample_period_ns, 1) : 1);
    buffer_u64(record, count + (kernel_count > 0) + (kernel_count < count));
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || i == kernel_count)
            buffer_u64(record, i == kernel_count ? PERF_CONTEXT_USER : PERF_CONTEXT_KERNEL);
        buffer_u64(record, code_records_address(&exporter->code, process, frames[i], time_ns));
    }
    record_stream_end_bare(&exporter->stream);
}

/* Names, forks, exits and mappings, also those from before the recording's start. */
static void write_sideband(struct exporter *exporter, struct record_origin origin,
                           const struct event *event)
{
    switch (event->kind) {
    case EVENT_FORK:
        write_task(exporter, PERF_RECORD_FORK, origin,
                   origin_of(exporter, event->task.parent_tid, event->cpu, event->time_ns));
        write_name(exporter, origin, event->text, 0);
        break;
    case EVENT_TASK:
    case EVENT_RENAME:
        write_name(exporter, origin, event->text, 0);
        break;
    case EVENT_EXEC:
        write_exec(exporter, origin, event);
        break;
    case EVENT_EXIT:
        write_task(exporter, PERF_RECORD_EXIT, origin, origin);
        break;
    case EVENT_MAP:
        origin.pid = event->tid;
        code_records_map(&exporter->code, origin,
                         &(struct mapping){.address = event->map.address,
                                           .size_bytes = event->map.size_bytes,
                                           .offset = event->map.offset,
                                           .module = event->map.module});
        break;
    default:
        break;
    }
}

static void write_activity(struct exporter *exporter, struct record_origin origin,
                           const struct event *event)
{
    if (event->kind == EVENT_SWITCH || event->kind == EVENT_SWITCH_OUT)
        write_switch_out(exporter, origin, event->sched_switch.state);
    if (event->kind == EVENT_SWITCH)
        write_switch_in(exporter, event->sched_switch.next_tid, event);
    else if (event->kind == EVENT_SWITCH_IN)
        write_switch_in(exporter, event->tid, event);
    else if (event->kind == EVENT_SAMPLE)
        write_sample(exporter, event);
    else if (event->kind == EVENT_LOST)
        write_loss(exporter, origin, event);
}

static void write_events(struct exporter *exporter, struct capture_reader *reader)
{
    bool has_started = false;
    uint64_t done = 0;
    const struct event *events;
    for (size_t count; (count = capture_read_events(reader, &events));) {
        for (const struct event *event = events; event < events + count; event++) {
            if (event->kind == EVENT_SYSCALL_ENTER || event->kind == EVENT_SYSCALL_EXIT)
                continue;
            if (!has_started && event->time_ns >= exporter->model->start_ns) {
                has_started = true;
                start_running_targets(exporter);
            }
            /* perf gives what was there before it started the time 0. */
            struct record_origin origin =
                origin_of(exporter, event->tid, event->cpu, event->time_ns);
            origin.time_ns = has_started ? origin.time_ns : 0;
            pt_records_catch_up(&exporter->stream, &exporter->runs, origin.time_ns);
            write_sideband(exporter, origin, event);
            if (has_started)
                write_activity(exporter, origin, event);
            if (++done % ROUND_EVENTS == 0) {
                perf_record_begin(&exporter->stream.record, PERF_TOOL_FINISHED_ROUND, 0);
                record_stream_end_bare(&exporter->stream);
            }
        }
    }
    start_running_targets(exporter);
    pt_records_catch_up(&exporter->stream, &exporter->runs, UINT64_MAX);
}

static void describe_machine(struct perf_writer *writer, const struct recording *recording)
{
    uint64_t cpu_count = max_u64(recording->model->cpus.count, 1);
    vec_foreach(piece, &recording->pt.pieces)
        if (piece->cpu != CPU_UNKNOWN)
            cpu_count = max_u64(cpu_count, piece->cpu + 1U);
    perf_feature_put_string(perf_writer_feature(writer, PERF_FEATURE_ARCH), "x86_64");
    struct buffer *cpus = perf_writer_feature(writer, PERF_FEATURE_NRCPUS);
    buffer_u32(cpus, (uint32_t)cpu_count); /* possible */
    buffer_u32(cpus, (uint32_t)cpu_count); /* online */
}

int export_capture(const struct export_job *job, struct error *error)
{
    const struct recording *recording = job->recording;
    struct capture_reader *reader;
    const int status = capture_reader_new(recording->file, recording->file_bytes, job->input_name,
                                          NULL, &reader, error);
    if (status)
        return status;
    struct export_attrs attrs;
    export_attrs_init(&attrs, recording);
    struct exporter exporter = {
        .model = recording->model,
        .has_pt = recording->pt.pieces.count,
        .stream.writer = perf_writer_new(job->fd, attrs.events, attrs.count),
        .code = {.stream = &exporter.stream, .recording = recording},
    };
    describe_machine(exporter.stream.writer, recording);
    if (exporter.has_pt) {
        exporter.stream.clock = perf_clock_fit(&recording->pt.clock);
        exporter.runs = pt_records_write(&exporter.stream, &recording->pt);
    }
    if (exporter.has_pt && recording->pt.setup.kernel)
        code_records_map_kernel(&exporter.code);
    write_events(&exporter, reader);

    capture_reader_free(reader);
    code_records_fini(&exporter.code);
    vec_fini(&exporter.runs.by_end);
    vec_fini(&exporter.stream.record);
    map_fini(&exporter.names);
    map_fini(&exporter.traced_cpus);
    return perf_writer_finish(exporter.stream.writer, job->name, error);
}
