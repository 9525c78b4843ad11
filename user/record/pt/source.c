#include "record/pt/source.h"

#include "base/threads.h"
#include "record/perf/event_set.h"
#include "record/pt/kernel_code.h"
#include "record/pt/pmu.h"
#include "record/pt/stream.h"

#include <errno.h>
#include <inttypes.h>

#define DEFAULT_RING_BYTES (4 * MIB)
#define FALLBACK_RING_BYTES (256 * KIB)
#define LARGEST_RING_BYTES (1024 * MIB)
/* For the AUX record that each switch writes. A snapshot can do without some of them. */
#define STREAM_RECORD_BYTES (128 * KIB)
#define SNAPSHOT_RECORD_BYTES (16 * KIB)

struct pt_cpu {
    struct pt_stream stream;
    bool has_filled;
};

struct pt_source {
    struct source source;
    struct perf_set set;
    pthread_mutex_t set_lock; /* keeps the alarm's thread from a set whose events are changing */
    struct pt_setup setup;
    struct pt_cpu *cpus; /* one for each of set.cpus */
    struct pt_sink sink;
    struct source *kernel_code; /* NULL unless the kernel is traced */
    bool has_started;
    bool stopped;
    bool told_of_gaps;
};

static struct pt_source *pt_of(struct source *source)
{
    return CONTAINER_OF(source, struct pt_source, source);
}

static void write_piece(void *capture, const struct pt_piece *piece)
{
    capture_add_pt_piece(capture, piece);
}

/* False if some may be lost, which the kernel says only when it has another to write. */
static bool read_records(struct pt_source *pt, struct perf_cpu *cpu, struct pt_stream *stream)
{
    perf_ring_begin(&cpu->ring);
    const bool had_room = perf_ring_has_room(&cpu->ring);
    for (struct perf_record record; perf_set_next(&pt->set, cpu, &record);) {
        if (record.type != PERF_RECORD_AUX)
            continue;
        if (record.aux.flags & PERF_AUX_FLAG_TRUNCATED && !pt->setup.snapshot)
            pt_stream_lose(stream, record.aux.offset + record.aux.size_bytes);
        if (record.aux.flags & PERF_AUX_FLAG_PARTIAL && !pt->told_of_gaps) {
            notify(pt->set.context->notifier,
                   "Intel PT has gaps: this CPU cannot trace while virtual machines run on it");
            pt->told_of_gaps = true;
        }
    }
    return had_room;
}

/* Reads the ring, unless it may have filled. False if so. */
static bool read_whole_stream(struct pt_source *pt, struct perf_cpu *cpu, struct pt_stream *stream)
{
    struct aux_ring *aux = &cpu->aux;
    const uint64_t tail = aux->tail;
    /* The head first: the kernel writes the record of a loss before it moves the head there. */
    const uint64_t head = aux_ring_head(aux);
    const bool all_records = read_records(pt, cpu, stream);
    /* That record may itself be lost. The PMU stops up to a quarter of the ring short of full. */
    if (stream->losses.count || (!all_records && head - tail > aux->size_bytes / 2))
        return false;
    pt_stream_read(stream, aux, head, &pt->sink);
    /* An event that finds no room as it starts is stopped without a record. One byte stays free. */
    return aux_ring_head(aux) - tail < aux->size_bytes - 1;
}

/*
 * What a full ring does to an event depends on the kernel and the CPU. It may be disabled at once.
 * It may stay enabled but stopped until its thread's next switch, so it is disabled here to make
 * the enabling restart it. Or it may be disabled, silently, at a switch any time later, so the
 * enabling is repeated for the rest of the recording.
 */
static void stream_cpu(struct pt_source *pt, struct perf_cpu *cpu, struct pt_cpu *state)
{
    if (!read_whole_stream(pt, cpu, &state->stream)) {
        perf_cpu_disable(cpu);
        read_records(pt, cpu, &state->stream);
        const uint64_t head = aux_ring_head(&cpu->aux);
        pt_stream_lose(&state->stream, head);
        pt_stream_read(&state->stream, &cpu->aux, head, &pt->sink);
        state->has_filled = true;
    }
    if (state->has_filled && !pt->stopped)
        perf_cpu_enable(cpu);
}

static int pt_start(struct source *source, struct error *error)
{
    struct pt_source *pt = pt_of(source);
    if (pt->has_started) /* after a freeze, which no exec is going to undo */
        pt->set.attr.enable_on_exec = 0;
    else
        capture_add_pt_setup(pt->set.context->capture, &pt->setup);
    pt->has_started = true;
    pt->stopped = false;
    const int result = pt->kernel_code ? pt->kernel_code->ops->start(pt->kernel_code, error) : 0;
    return result ? result : perf_set_start(&pt->set, error);
}

static void pt_drain(struct source *source)
{
    struct pt_source *pt = pt_of(source);
    for (size_t i = 0; i < pt->set.cpus.count; i++) {
        if (pt->setup.snapshot)
            read_records(pt, &pt->set.cpus.items[i], &pt->cpus[i].stream);
        else
            stream_cpu(pt, &pt->set.cpus.items[i], &pt->cpus[i]);
    }
    if (pt->kernel_code)
        pt->kernel_code->ops->drain(pt->kernel_code);
}

static void pt_freeze(struct source *source)
{
    struct pt_source *pt = pt_of(source);
    pthread_mutex_lock(&pt->set_lock);
    perf_set_disable(&pt->set);
    pthread_mutex_unlock(&pt->set_lock);
}

/* Nothing can sort a ring's bytes by process here, so one that has left must lose its events. */
static void pt_retarget(struct source *source, const struct target_change *change)
{
    struct pt_source *pt = pt_of(source);
    struct id_list targets = {0};
    code_tracker_list_targets(pt->set.context->code, &targets);
    const bool was_idle = thread_leave_idle();
    pthread_mutex_lock(&pt->set_lock);
    if (change->left.count)
        perf_set_reopen(&pt->set, &targets);
    else
        perf_set_retarget(&pt->set, change);
    pthread_mutex_unlock(&pt->set_lock);
    thread_resume_idle(was_idle);
    vec_fini(&targets);
}

static void pt_stop(struct source *source)
{
    struct pt_source *pt = pt_of(source);
    perf_set_disable(&pt->set);
    pt->stopped = true;
}

static void pt_finish(struct source *source)
{
    struct pt_source *pt = pt_of(source);
    pt_drain(source);
    if (pt->setup.snapshot)
        for (size_t i = 0; i < pt->set.cpus.count; i++)
            pt_stream_snapshot(&pt->cpus[i].stream, &pt->set.cpus.items[i].aux, &pt->sink);
    if (pt->kernel_code)
        pt->kernel_code->ops->finish(pt->kernel_code);
}

static void pt_free(struct source *source)
{
    struct pt_source *pt = pt_of(source);
    for (size_t i = 0; i < pt->set.cpus.count; i++)
        pt_stream_fini(&pt->cpus[i].stream);
    free(pt->cpus);
    if (pt->kernel_code)
        pt->kernel_code->ops->free(pt->kernel_code);
    perf_set_close(&pt->set);
    free(pt);
}

static const struct source_ops pt_ops = {
    .start = pt_start,
    .drain = pt_drain,
    .stop = pt_stop,
    .finish = pt_finish,
    .free = pt_free,
    .retarget = pt_retarget,
    .freeze = pt_freeze,
};

static int choose_ring_size(uint64_t wanted_bytes, const struct notifier *notifier,
                            struct perf_set_options *options, struct error *error)
{
    if (!wanted_bytes) {
        options->aux_bytes = DEFAULT_RING_BYTES;
        options->aux_fallback_bytes = FALLBACK_RING_BYTES;
        return 0;
    }
    if (wanted_bytes > LARGEST_RING_BYTES)
        return error_set(error, EINVAL,
                         "--snapshot-size is for each CPU and can be at most %" PRIu64
                         "M; for a longer history use --full",
                         LARGEST_RING_BYTES / MIB);
    options->aux_bytes = PERF_PAGE_BYTES;
    while (options->aux_bytes < wanted_bytes)
        options->aux_bytes *= 2;
    if (options->aux_bytes != wanted_bytes)
        notify(notifier, "--snapshot-size is rounded up to %" PRIu64 "K, a power of two in pages",
               options->aux_bytes / KIB);
    return 0;
}

static struct pt_source *make_source(const struct perf_set *set, const struct pt_setup *machine,
                                     const struct pt_options *options, struct source *kernel_code)
{
    struct pt_source *pt = xcalloc(1, sizeof(*pt));
    pt->source.ops = &pt_ops;
    pt->set = *set;
    pthread_mutex_init(&pt->set_lock, NULL);
    pt->setup = *machine;
    pt->setup.config = set->attr.config;
    pt->setup.user = !set->attr.exclude_user;
    pt->setup.kernel = !set->attr.exclude_kernel;
    pt->kernel_code = kernel_code;
    pt->setup.snapshot = !options->full;
    pt->sink = (struct pt_sink){write_piece, set->context->capture};
    pt->cpus = xcalloc(set->cpus.count, sizeof(*pt->cpus));
    for (size_t i = 0; i < set->cpus.count; i++)
        pt->cpus[i].stream.cpu = set->cpus.items[i].number;
    return pt;
}

/* Whoever may watch the kernel's patches may trace it, too. */
static struct source *reach_kernel(const struct source_context *context)
{
    struct source *kernel_code = NULL;
    struct error error;
    if (kernel_code_new(context, &kernel_code, &error))
        notify(context->notifier, "Intel PT traces user code only: %s", error.message);
    return kernel_code;
}

int pt_source_new(const struct source_context *context, const struct pt_options *options,
                  struct source **out, struct error *error)
{
    struct pt_pmu pmu;
    int result = pt_pmu_read(PT_PMU_DIRECTORY, &pmu, error);
    if (result)
        return result;
    struct perf_set_options set_options = {
        .what = "Intel PT",
        .attr = {.type = pmu.type, .sample_period = 1, .exclude_hv = 1, .exclude_guest = 1},
        .wake = options->full,
        .data_bytes = options->full ? STREAM_RECORD_BYTES : SNAPSHOT_RECORD_BYTES,
        .aux_overwrite = !options->full,
    };
    result = choose_ring_size(options->snapshot_bytes, context->notifier, &set_options, error);
    uint64_t config = 0;
    if (!result)
        result = pt_pmu_config(&pmu, options->timer_resolution, set_options.aux_bytes,
                               context->notifier, &config, error);
    if (result)
        return result;
    set_options.attr.config = config;
    struct source *kernel_code = options->scope == SCOPE_USER ? NULL : reach_kernel(context);
    set_options.attr.exclude_kernel = !kernel_code;
    set_options.attr.exclude_user = kernel_code && options->scope == SCOPE_KERNEL;
    struct perf_set set;
    result = perf_set_open(&set, context, &set_options, error);
    if (!result)
        *out = &make_source(&set, &pmu.setup, options, kernel_code)->source;
    else if (kernel_code)
        kernel_code->ops->free(kernel_code);
    /* The options have passed the PMU's own limits, so the user cannot mend this one. */
    return result == -EINVAL ? -EOPNOTSUPP : result;
}
