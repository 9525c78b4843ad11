#include "record/pt/source.h"

#include "arch/x86_64/tsc.h"
#include "base/threads.h"
#include "record/perf/event_set.h"
#include "record/perf/features.h"
#include "record/pt/cut.h"
#include "record/pt/kernel_code.h"
#include "record/pt/layout.h"
#include "record/pt/ring_size.h"
#include "record/source/stack_writer.h"

#include <errno.h>
#include <time.h>
#include <unistd.h>

#define FALLBACK_RING_BYTES (256 * KIB)
/* For the AUX record that each switch writes. A snapshot can do without some of them. */
#define STREAM_RECORD_BYTES (128 * KIB)
#define SNAPSHOT_RECORD_BYTES (16 * KIB)
/* For everybody's switches. */
#define CPU_RECORD_BYTES MIB
/* A target's turn on a CPU, and the turn after it, take more of a ring than twice this. */
#define RING_BYTES_PER_OWNED_TIME 32
#define LEAST_OWNED_TIMES 65536
/* So many bytes are cut and written within a time slice. */
#define PART_BYTES (128 * KIB)
#define PAIR_SPACING_NS (20 * NS_PER_MS)
#define KEPT_PAIRS 16
#define LAYOUT_CHECK_NS NS_PER_S

struct pt_cpu {
    struct pt_stream stream;
    struct cpu_owners owners; /* these two if the layout is cut */
    struct pt_cut cut;
    struct pt_sink sink;      /* for the stream */
    struct pt_sink part_sink; /* for pass_in_parts */
    struct copier *copier;
    bool has_filled;
};

struct pt_source {
    struct source source;
    const struct source_context *context;
    struct pt_layout layout;
    struct perf_set_options options;
    struct perf_set set;
    pthread_mutex_t set_lock; /* keeps the alarm's thread from a set whose events are changing */
    struct pt_setup setup;
    struct pt_cpu *cpus;        /* one for each of set.cpus */
    struct source *kernel_code; /* NULL unless the kernel is traced */
    /* The records are stamped with CLOCK_MONOTONIC_RAW, which the latest pairs tie to the TSC. */
    struct clock_map raw_clock;
    uint64_t raw_to_recording_ns;
    struct stack_writer targets;
    uint64_t opened_ns;
    uint64_t next_check_ns; /* of the layout */
    bool has_started;
    bool stopped;
    bool was_frozen; /* since the last drain; set by the alarm's thread */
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

static void pass_in_parts(void *context, const struct pt_piece *piece)
{
    const struct pt_cpu *cpu = context;
    struct pt_piece part = *piece;
    size_t left_bytes = piece->size_bytes;
    do {
        part.size_bytes = min_u64(left_bytes, PART_BYTES);
        left_bytes -= part.size_bytes;
        part.flags = piece->flags & ((part.bytes == piece->bytes ? PT_PIECE_FRESH : 0) |
                                     (left_bytes ? 0 : PT_PIECE_LOST_AFTER));
        cpu->part_sink.take(cpu->part_sink.context, &part);
        part.bytes += part.size_bytes;
        copier_give_way(cpu->copier);
    } while (left_bytes);
}

static void update_raw_clock(struct pt_source *pt)
{
    struct clock_pair *pairs = pt->raw_clock.pairs.items;
    size_t *count = &pt->raw_clock.pairs.count;
    if (*count > 1 && pairs[*count - 1].time_ns - pairs[*count - 2].time_ns < PAIR_SPACING_NS)
        --*count;
    else if (*count == KEPT_PAIRS)
        memmove(pairs, pairs + 1, --*count * sizeof(*pairs));
    const struct clock_pair raw = clock_raw_pair_now();
    clock_map_add(&pt->raw_clock, raw);
    /* Only for asking who is a target, where microseconds do not matter. */
    pt->raw_to_recording_ns = clock_now_ns() - raw.time_ns;
}

static bool is_target(void *context, uint32_t pid, uint64_t tsc)
{
    struct pt_source *pt = context;
    const struct target *target = pt->context->target;
    if (pt->layout.reach == REACH_THREADS)
        return target->scope != TARGET_PROCESSES || target_names(target, pid);
    if (pt->layout.only_holds_targets) /* and knows of an entrant sooner than we do */
        return pid != (uint32_t)getpid();
    const uint64_t time_ns = clock_map_to_ns(&pt->raw_clock, tsc) + pt->raw_to_recording_ns;
    return stack_writer_is_of_target(&pt->targets,
                                     &(struct raw_stack){.time_ns = time_ns, .pid = pid});
}

/* False if some may be lost, which the kernel says only when it has another to write. */
static bool read_records(struct pt_source *pt, struct perf_cpu *cpu, struct pt_cpu *state)
{
    const struct owner_judge judge = {is_target, pt};
    perf_ring_begin(&cpu->ring);
    const bool had_room = perf_ring_has_room(&cpu->ring);
    if (pt->layout.is_cut)
        update_raw_clock(pt);
    for (struct perf_record record; perf_set_next(&pt->set, cpu, &record);) {
        if (pt->layout.is_cut)
            cpu_owners_add(&state->owners, &record,
                           clock_map_to_tsc(&pt->raw_clock, record.origin.time_ns), &judge);
        if (record.type == PERF_RECORD_FORK && pt->layout.needs_restarts)
            perf_forbid_swaps(record.task.tid);
        if (record.type != PERF_RECORD_AUX)
            continue;
        if (record.aux.flags & PERF_AUX_FLAG_TRUNCATED && !pt->setup.snapshot)
            pt_stream_lose(&state->stream, record.aux.offset + record.aux.size_bytes);
        if (record.aux.flags & PERF_AUX_FLAG_PARTIAL && !pt->told_of_gaps) {
            notify(pt->context->notifier,
                   "Intel PT has gaps: this CPU cannot trace while virtual machines run on it");
            pt->told_of_gaps = true;
        }
    }
    return had_room;
}

/* With the CPU's events disabled, and their records read. */
static void end_owners(struct pt_source *pt, struct perf_cpu *cpu, struct pt_cpu *state)
{
    if (pt->layout.is_cut)
        cpu_owners_end(&state->owners, perf_set_unreported_loss(&pt->set, cpu) > 0,
                       clock_pair_now().tsc);
}

/* Reads the ring, unless it may have filled. False if so. */
static bool read_whole_stream(struct pt_source *pt, struct perf_cpu *cpu, struct pt_cpu *state)
{
    struct pt_stream *stream = &state->stream;
    struct aux_ring *aux = &cpu->aux;
    const uint64_t tail = aux->tail;
    /* The head first: the kernel writes the record of a loss before it moves the head there. */
    const uint64_t head = aux_ring_head(aux);
    const bool all_records = read_records(pt, cpu, state);
    /* That record may itself be lost. The PMU stops up to a quarter of the ring short of full. */
    if (stream->losses.count || (!all_records && head - tail > aux->size_bytes / 2))
        return false;
    pt_stream_read(stream, aux, head, &state->sink);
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
    if (!read_whole_stream(pt, cpu, state)) {
        perf_cpu_disable(cpu);
        read_records(pt, cpu, state);
        end_owners(pt, cpu, state);
        const uint64_t head = aux_ring_head(&cpu->aux);
        pt_stream_lose(&state->stream, head);
        pt_stream_read(&state->stream, &cpu->aux, head, &state->sink);
        state->has_filled = true;
    }
    if (state->has_filled && !pt->stopped)
        perf_cpu_enable(cpu);
}

static void read_rings(struct pt_source *pt)
{
    for (size_t i = 0; i < pt->set.cpus.count; i++) {
        if (pt->setup.snapshot)
            read_records(pt, &pt->set.cpus.items[i], &pt->cpus[i]);
        else
            stream_cpu(pt, &pt->set.cpus.items[i], &pt->cpus[i]);
    }
}

/* With the events disabled. `has_gap` if a target has been out of their reach of late. */
static void empty_rings(struct pt_source *pt, bool has_gap)
{
    read_rings(pt);
    for (size_t i = 0; i < pt->set.cpus.count; i++) {
        struct perf_cpu *cpu = &pt->set.cpus.items[i];
        struct pt_cpu *state = &pt->cpus[i];
        end_owners(pt, cpu, state);
        if (pt->setup.snapshot)
            pt_stream_snapshot(&state->stream, &cpu->aux, &state->sink);
        pt_cut_flush(&state->cut);
        if (has_gap)
            pt_cut_add_gap(&state->cut, clock_pair_now().tsc);
    }
}

static void set_up_cpu(struct pt_source *pt, const struct perf_cpu *cpu, struct pt_cpu *state)
{
    const struct pt_sink capture = {write_piece, pt->context->capture};
    const bool is_cut = pt->layout.is_cut;
    *state = (struct pt_cpu){
        .stream.cpu = cpu->number,
        .owners = {.known_tsc = vec_last(&pt->raw_clock.pairs)->tsc,
                   .limit =
                       max_u64(cpu->aux.size_bytes / RING_BYTES_PER_OWNED_TIME, LEAST_OWNED_TIMES),
                   .needs_restarts = pt->layout.needs_restarts},
        .cut = {.setup = &pt->setup,
                .owners = &state->owners,
                .sink = capture,
                .cpu = cpu->number,
                .can_split = pt->layout.can_split},
        .sink = is_cut || !pt->setup.snapshot ? (struct pt_sink){pass_in_parts, state} : capture,
        .part_sink = is_cut ? (struct pt_sink){pt_cut_take, &state->cut} : capture,
        .copier = pt->context->copier,
    };
}

static int open_rings(struct pt_source *pt, struct error *error)
{
    const struct pt_layout *layout = &pt->layout;
    struct perf_set_options options = pt->options;
    options.machine_wide = layout->reach == REACH_MACHINE;
    options.cgroup_directory = layout->reach == REACH_CGROUP ? layout->cgroup_directory : NULL;
    options.wake = !pt->setup.snapshot || layout->is_cut;
    options.data_bytes = layout->reach != REACH_THREADS ? CPU_RECORD_BYTES
                         : options.wake                 ? STREAM_RECORD_BYTES
                                                        : SNAPSHOT_RECORD_BYTES;
    options.attr.context_switch = layout->is_cut;
    /* A launched command runs our own code until its exec. */
    options.attr.comm = options.attr.comm_exec =
        layout->reach != REACH_THREADS && pt->context->target->launched;
    if (layout->needs_restarts && perf_can_inherit_reads())
        options.attr.sample_type = PERF_SAMPLE_READ;
    else
        options.attr.task = layout->needs_restarts;
    update_raw_clock(pt);
    const int result = perf_set_open(&pt->set, pt->context, &options, error);
    if (result)
        return result;
    pt->cpus = xcalloc(pt->set.cpus.count, sizeof(*pt->cpus));
    for (size_t i = 0; i < pt->set.cpus.count; i++)
        set_up_cpu(pt, &pt->set.cpus.items[i], &pt->cpus[i]);
    if (layout->is_cut)
        perf_set_add_to_copier(&pt->set, false);
    return 0;
}

static void close_rings(struct pt_source *pt)
{
    for (size_t i = 0; i < pt->set.cpus.count; i++) {
        copier_remove(pt->context->copier, &pt->set.cpus.items[i].ring.spool);
        pt_stream_fini(&pt->cpus[i].stream);
        cpu_owners_fini(&pt->cpus[i].owners);
        pt_cut_fini(&pt->cpus[i].cut);
    }
    free(pt->cpus);
    pt->cpus = NULL;
    perf_set_close(&pt->set);
}

/* A CPU has one PT event at a time, and its rings go with it. So they are emptied first. */
static void reopen_rings(struct pt_source *pt, bool has_gap)
{
    const bool was_idle = thread_leave_idle();
    pthread_mutex_lock(&pt->set_lock);
    const bool was_enabled = pt->set.is_enabled;
    perf_set_disable(&pt->set);
    pt->stopped = true;
    empty_rings(pt, has_gap);
    pt->stopped = false;
    close_rings(pt);
    struct error error;
    if (open_rings(pt, &error) || (was_enabled && perf_set_start(&pt->set, &error)))
        notify(pt->context->notifier, "Intel PT has stopped: %s", error.message);
    pt->set.is_enabled = was_enabled;
    pthread_mutex_unlock(&pt->set_lock);
    thread_resume_idle(was_idle);
}

static int pt_start(struct source *source, struct error *error)
{
    struct pt_source *pt = pt_of(source);
    if (pt->has_started) /* after a freeze, which no exec is going to undo */
        pt->set.attr.enable_on_exec = 0;
    else
        capture_add_pt_setup(pt->context->capture, &pt->setup);
    pt->has_started = true;
    pt->stopped = pt->was_frozen = false;
    const int result = pt->kernel_code ? pt->kernel_code->ops->start(pt->kernel_code, error) : 0;
    return result ? result : perf_set_start(&pt->set, error);
}

/* More often at first, when a launched command may move to a cgroup of its own. */
static void check_layout(struct pt_source *pt)
{
    const uint64_t now_ns = clock_now_ns();
    if (now_ns < pt->next_check_ns || pt->stopped)
        return;
    pt->next_check_ns = now_ns + min_u64(now_ns - pt->opened_ns, LAYOUT_CHECK_NS);
    if (pt_layout_widen(&pt->layout, pt->context))
        reopen_rings(pt, true);
}

static void pt_drain(struct source *source)
{
    struct pt_source *pt = pt_of(source);
    if (__atomic_exchange_n(&pt->was_frozen, false, __ATOMIC_ACQ_REL))
        perf_set_catch_new_threads(&pt->set);
    read_rings(pt);
    check_layout(pt);
    if (pt->kernel_code)
        pt->kernel_code->ops->drain(pt->kernel_code);
}

static void pt_freeze(struct source *source, uint16_t first_cpu)
{
    struct pt_source *pt = pt_of(source);
    pthread_mutex_lock(&pt->set_lock);
    perf_set_freeze(&pt->set, first_cpu);
    __atomic_store_n(&pt->was_frozen, true, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&pt->set_lock);
}

/* Events on threads are not cut by process, so one that has left must lose them. */
static void retarget_threads(struct pt_source *pt, const struct target_change *change)
{
    struct id_list targets = {0};
    code_tracker_list_targets(pt->context->code, &targets);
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

static void pt_retarget(struct source *source, const struct target_change *change)
{
    struct pt_source *pt = pt_of(source);
    if (pt->layout.reach == REACH_THREADS)
        retarget_threads(pt, change);
    else if (pt->layout.reach == REACH_CGROUP && change->is_new_cgroup)
        reopen_rings(pt, true);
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
    struct pt_layout wider = pt->layout;
    empty_rings(pt, pt_layout_widen(&wider, pt->context));
    if (pt->kernel_code)
        pt->kernel_code->ops->finish(pt->kernel_code);
}

static void pt_free(struct source *source)
{
    struct pt_source *pt = pt_of(source);
    if (pt->kernel_code)
        pt->kernel_code->ops->free(pt->kernel_code);
    close_rings(pt);
    clock_map_fini(&pt->raw_clock);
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

/* Whoever may watch the kernel's patches may trace it, too. */
static struct source *reach_kernel(const struct source_context *context)
{
    struct source *kernel_code = NULL;
    struct error error;
    if (kernel_code_new(context, &kernel_code, &error))
        notify(context->notifier, "Intel PT traces user code only: %s", error.message);
    return kernel_code;
}

/* The PSB period is fixed at the open, so a ring that came out smaller may need new events. */
static int open_with_psb_period(struct pt_source *pt, const struct pt_pmu *pmu,
                                const char *timer_resolution, struct error *error)
{
    for (;;) {
        pt->options.attr.config = pt->setup.config;
        int result = open_rings(pt, error);
        if (result)
            return result;
        pt->options.aux_bytes = pt->set.cpus.items[0].aux.size_bytes;
        result = pt_pmu_config(pmu, timer_resolution, pt->options.aux_bytes, NULL,
                               &pt->setup.config, error);
        if (result || pt->setup.config == pt->options.attr.config)
            return result;
        close_rings(pt);
    }
}

int pt_source_new(const struct source_context *context, const struct pt_options *options,
                  struct source **out, struct error *error)
{
    struct pt_pmu pmu;
    uint64_t ring_bytes = 0;
    int result = pt_pmu_read(PT_PMU_DIRECTORY, &pmu, error);
    if (result ||
        (result =
             pt_ring_size_choose(options->snapshot_bytes, (uint64_t)sysconf(_SC_NPROCESSORS_ONLN),
                                 (uint64_t)sysconf(_SC_PHYS_PAGES) * PERF_PAGE_BYTES,
                                 context->notifier, &ring_bytes, error)) ||
        (result = pt_pmu_config(&pmu, options->timer_resolution, ring_bytes, context->notifier,
                                &pmu.setup.config, error)))
        return result;

    struct pt_source *pt = xcalloc(1, sizeof(*pt));
    pt->source.ops = &pt_ops;
    pt->context = pt->targets.context = context;
    pthread_mutex_init(&pt->set_lock, NULL);
    pt->kernel_code = options->scope == SCOPE_USER ? NULL : reach_kernel(context);
    pt->setup = pmu.setup;
    pt->setup.kernel = pt->kernel_code != NULL;
    pt->setup.user = !pt->kernel_code || options->scope != SCOPE_KERNEL;
    pt->setup.snapshot = !options->full;
    pt->layout = pt_layout_choose(context, &pmu, pt->setup.config, pt->setup.kernel);
    pt->opened_ns = clock_now_ns();
    pt->options = (struct perf_set_options){
        .what = "Intel PT",
        .attr = {.type = pmu.type,
                 .sample_period = 1,
                 .exclude_user = !pt->setup.user,
                 .exclude_kernel = !pt->setup.kernel,
                 .exclude_hv = 1,
                 .exclude_guest = 1,
                 .use_clockid = 1,
                 .clockid = CLOCK_MONOTONIC_RAW},
        .aux_bytes = ring_bytes,
        .aux_fallback_bytes = options->snapshot_bytes ? 0 : FALLBACK_RING_BYTES,
        .aux_overwrite = !options->full,
    };
    result = open_with_psb_period(pt, &pmu, options->timer_resolution, error);
    if (result)
        pt_free(&pt->source);
    else
        *out = &pt->source;
    /* The options have passed the PMU's own limits, so the user cannot mend this one. */
    return result == -EINVAL ? -EOPNOTSUPP : result;
}

uint64_t pt_source_locked_bytes(struct source *source)
{
    const struct perf_cpu *cpu = &pt_of(source)->set.cpus.items[0];
    return PERF_PAGE_BYTES + cpu->ring.size_bytes + cpu->aux.size_bytes;
}
