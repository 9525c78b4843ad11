#include "record/probes/source.h"

#include "base/text.h"
#include "bpf/abi/probed_targets.h"
#include "record/kernel/loader.h"
#include "record/perf/proc.h"
#include "record/probes/history.h"
#include "record/probes/mapping_feed.h"
#include "record/probes/request_bounds.h"
#include "record/probes/trap_filter.h"
#include "record/probes/uprobes.h"
#include "record/source/bpf_ring.h"

#include <errno.h>
#include <uprobe.skel.h>

#define DEFAULT_RING_BYTES (16 * MIB)

struct bpf_probes {
    struct source source;
    const struct source_context *context;
    struct probe_plan plan;
    size_t
        drawn_count; /* of its patterns: those of --probe, which come before those of --request */
    struct uprobe_bpf *skeleton;
    struct bpf_program *program;
    struct request_bounds *bounds;
    struct bpf_ring *ring;
    struct uprobes *uprobes;
    struct mapping_feed feed;
    struct trap_filter filter;
    uint64_t last_hit_ns; /* or the start; 0 before that */
    uint64_t lost_count;  /* as reported so far */
    uint64_t stop_ns;
    bool names_entrants;
    uint32_t named_tid; /* the latest such thread */
    struct probe_history history;
};

static struct bpf_probes *self(struct source *source)
{
    return CONTAINER_OF(source, struct bpf_probes, source);
}

static void report_losses(struct bpf_probes *probes, uint64_t lost_count, uint64_t until_ns)
{
    if (lost_count <= probes->lost_count)
        return;
    const struct event event = {
        .time_ns = probes->last_hit_ns,
        .cpu = CPU_UNKNOWN,
        .kind = EVENT_LOST,
        .lost = {sub_or_zero(until_ns, probes->last_hit_ns), lost_count - probes->lost_count,
                 LOST_PROBES},
    };
    capture_add_event(probes->context->capture, &event);
    probes->lost_count = lost_count;
}

static struct location locate(const struct source_context *context,
                              const struct planned_site *planned, const struct probe_hit *hit)
{
    struct planned_function *function = planned->function;
    if (!function->location.module) {
        context->sideband->ops->drain(context->sideband);
        const uint64_t start = function->sites.parts.items[0].start;
        function->location =
            probe_file_locate(function->file, start, context->code, hit->pid, hit->time_ns,
                              hit->ip - planned->site->offset + start);
    }
    return function->location;
}

static void write_step(struct bpf_probes *probes, const struct probe_hit *hit, enum probe_step step,
                       uint64_t sp)
{
    struct planned_function *function = probes->plan.sites.items[hit->site].function;
    function->was_hit = true;
    if (function->pattern >= probes->drawn_count)
        return;
    const bool lacks_entry = !hit->goroutine &&
                             (function->is_late || uprobes_began_late(probes->uprobes)) &&
                             trap_filter_lacks_entry(&probes->filter, hit->tid, function->index,
                                                     (enum call_step_kind)step);
    if (lacks_entry && step != PROBE_LEAVE)
        return;
    const struct location location =
        step == PROBE_UNWOUND ? (struct location){0}
                              : locate(probes->context, &probes->plan.sites.items[hit->site], hit);
    const struct event event = {
        .time_ns = hit->time_ns,
        .tid = hit->tid,
        .cpu = hit->cpu,
        .kind = EVENT_PROBE,
        .probe = {.sp = sp - hit->stack_shift,
                  .goroutine = hit->goroutine,
                  .offset = location.offset,
                  .module = location.module,
                  .step = (uint8_t)(lacks_entry ? PROBE_LONE_EXIT : step)},
    };
    capture_add_event(probes->context->capture, &event);
}

static void write_hit(struct bpf_probes *probes, const struct probe_hit *hit)
{
    const struct site_rules *rules = &probes->plan.sites.items[hit->site].rules;
    if (site_enters(rules))
        write_step(probes, hit, PROBE_ENTER, hit->sp);
    const struct call_step step = site_exit_step(rules, hit->ip, hit->sp, hit->value);
    if (step.kind != STEP_NONE)
        write_step(probes, hit, (enum probe_step)step.kind, step.sp);
}

/* Without --kernel a cgroup's members are polled, and a brief one would have no thread to draw on.
 */
static void name_entrant(struct bpf_probes *probes, const struct probe_hit *hit)
{
    if (hit->tid == probes->named_tid ||
        code_tracker_is_target(probes->context->code, hit->pid, hit->time_ns))
        return;
    probes->named_tid = hit->tid;
    struct thread_status status;
    const struct event event = {
        .time_ns = hit->time_ns,
        .tid = hit->tid,
        .cpu = CPU_UNKNOWN,
        .kind = EVENT_TASK,
        .text = proc_thread_status(hit->pid, hit->tid, &status) ? status.name : NULL,
        .task = {.pid = hit->pid, .flags = TASK_TARGET, .state = THREAD_UNKNOWN},
    };
    capture_add_event(probes->context->capture, &event);
}

static void read_hit(void *context, const void *data)
{
    struct bpf_probes *probes = context;
    struct probe_hit hit = *(const struct probe_hit *)data;
    hit.time_ns += (uint64_t)probes->context->clock_offset_ns;
    report_losses(probes, hit.lost_count, hit.time_ns);
    probes->last_hit_ns = hit.time_ns;
    const bool ends_request = hit.kind != HIT_BREAKPOINT;
    if (!ends_request && uprobes_have_narrowed(probes->uprobes) &&
        trap_filter_is_repeat(&probes->filter, &hit))
        return;
    if (probes->names_entrants)
        name_entrant(probes, &hit);
    if (ends_request) {
        request_bounds_write(probes->bounds, &hit);
        return;
    }
    write_hit(probes, &hit);
    const struct past_hit past = {hit.time_ns, hit.ip, hit.sp, hit.tid,
                                  probes->plan.sites.items[hit.site].site->size_bytes};
    probe_history_add(&probes->history, &past, hit.pid, hit.step_page);
}

static int attach_sites(struct bpf_probes *probes, size_t first, struct error *error)
{
    const int result = request_bounds_describe_sites(probes->bounds, first, error);
    return result
               ? result
               : uprobes_attach_plan(probes->uprobes, probes->program, &probes->plan, first, error);
}

static void probe_new_file(void *context, struct code_mapping *mapping)
{
    struct bpf_probes *probes = context;
    struct probe_plan *plan = &probes->plan;
    struct probe_file *file = probe_files_add_mapped(&plan->files, mapping);
    if (!file)
        return;
    const size_t first = plan->sites.count;
    struct error error;
    if (request_bounds_watch_marks(probes->bounds, file, &error))
        notify(probes->context->notifier, "%s", error.message);
    const bool matches =
        probe_plan_extend(plan, file, MOST_PLANNED_SITES, probes->context->notifier);
    probe_files_close_unused(&plan->files);
    if (attach_sites(probes, first, &error) || (matches && uprobes_settle(probes->uprobes, &error)))
        notify(probes->context->notifier, "%s", error.message);
    else if (matches)
        mapping_feed_tell_delay(
            &probes->feed, mapping,
            probes->drawn_count ? "with --probe PATH:GLOB they are set before it is loaded"
                                : "with --request PATH:FUNCTION they are set before it is loaded");
}

static void drain(struct source *source)
{
    struct bpf_probes *probes = self(source);
    mapping_feed_drain(&probes->feed, probe_new_file, probes);
    probe_files_end_batch(&probes->plan.files);
    if (!probe_plan_awaits(&probes->plan))
        mapping_feed_relax(&probes->feed);
    uprobes_drain(probes->uprobes);
    request_bounds_drain(probes->bounds);
    bpf_ring_drain(probes->ring, read_hit, probes);
}

static void retarget(struct source *source, const struct target_change *change)
{
    uprobes_retarget(self(source)->uprobes, change);
    mapping_feed_retarget(&self(source)->feed, change);
}

static uint64_t true_ip(struct source *source, uint32_t pid, uint32_t tid, uint64_t time_ns,
                        const struct unwind_registers *registers)
{
    struct bpf_probes *probes = self(source);
    if (time_ns + NS_PER_MS > probes->last_hit_ns)
        bpf_ring_drain(probes->ring, read_hit, probes);
    return probe_history_true_ip(&probes->history, pid, tid, time_ns, registers);
}

bool bpf_probes_cover(struct source *source, const struct planned_function *function)
{
    vec_foreach(own, &self(source)->plan.functions)
        if ((*own)->role == ROLE_SPAN && (*own)->pattern < self(source)->drawn_count &&
            (*own)->sites.parts.items[0].start == function->sites.parts.items[0].start &&
            probe_file_is((*own)->file, function->file->elf))
            return true;
    return false;
}

static int start(struct source *source, struct error *error)
{
    (void)error;
    struct bpf_probes *probes = self(source);
    probes->last_hit_ns = clock_now_ns();
    __atomic_store_n(&probes->skeleton->bss->recording, 1, __ATOMIC_SEQ_CST);
    return 0;
}

static void stop(struct source *source)
{
    struct bpf_probes *probes = self(source);
    __atomic_store_n(&probes->skeleton->bss->recording, 0, __ATOMIC_SEQ_CST);
    probes->stop_ns = clock_now_ns();
}

static void set_armed(struct source *source, bool armed)
{
    __atomic_store_n(&self(source)->skeleton->bss->triggers_armed, armed, __ATOMIC_SEQ_CST);
}

static void report_pending_losses(struct source *source)
{
    report_losses(self(source), self(source)->skeleton->bss->lost_probe_hits, clock_now_ns());
}

static void finish(struct source *source)
{
    struct bpf_probes *probes = self(source);
    drain(source);
    report_losses(probes, probes->skeleton->bss->lost_probe_hits, probes->stop_ns);
}

static void free_source(struct source *source)
{
    struct bpf_probes *probes = self(source);
    /* Detaching is slow, so it comes after the other sources' last look at the threads. */
    uprobes_free(probes->uprobes);
    for (size_t i = 0; probes->last_hit_ns && i < probes->drawn_count; i++)
        probe_plan_tell_if_idle(&probes->plan, i, "--probe", probes->plan.patterns.items[i].text,
                                probes->context->notifier);
    if (probes->last_hit_ns)
        request_bounds_tell_missed(probes->bounds);
    request_bounds_free(probes->bounds);
    mapping_feed_fini(&probes->feed);
    trap_filter_fini(&probes->filter);
    bpf_ring_free(probes->ring);
    uprobe_bpf__destroy(probes->skeleton);
    probe_history_fini(&probes->history);
    probe_plan_fini(&probes->plan);
    free(probes);
}

static int load(struct bpf_probes *probes, const struct probe_options *options,
                const struct probe_patterns *patterns, struct error *error)
{
    const char *option = probes->drawn_count ? "--probe" : "--request";
    struct uprobe_bpf *skeleton = NULL;
    int result = bpf_open_uprobe_skeleton(
        &skeleton, option, options->ring_bytes ? options->ring_bytes : DEFAULT_RING_BYTES, error);
    probes->skeleton = skeleton;
    if (result)
        return result;
    probes->uprobes = uprobes_new(probes->context, skeleton);
    probes->program = patterns->patterns.count > probes->drawn_count
                          ? skeleton->progs.on_request_probe
                          : skeleton->progs.on_probe;
    uprobes_prepare(probes->uprobes, probes->program);
    probes->bounds = request_bounds_new(
        &(struct bounds_setup){probes->context, options->requests, options->triggers, skeleton,
                               probes->uprobes, &probes->plan, probes->drawn_count});
    if ((result = uprobe_bpf__load(skeleton)))
        return error_set(error, result == -EINVAL ? ENODEV : -result,
                         "the kernel refused the BPF program for %s (%s); it needs Linux 5.15 "
                         "with CONFIG_UPROBE_EVENTS=y; set HYBRIDTRACE_DEBUG=1 to see libbpf's log",
                         option, strerror(-result));

    probes->ring = bpf_ring_new(probes->context, skeleton->maps.messages);
    if (!probes->ring)
        return error_set(error, errno, "cannot watch the probes' ring (%s); raise `ulimit -n`",
                         strerror(errno));
    return uprobes_start(probes->uprobes, error);
}

static int arm(struct bpf_probes *probes, const struct probe_options *options, struct error *error)
{
    const struct source_context *context = probes->context;
    struct probe_plan *plan = &probes->plan;
    struct probe_patterns patterns = {0};
    vec_foreach(pattern, &options->patterns->patterns)
        *vec_add(&patterns.patterns) = *pattern;
    vec_foreach(spec, &options->requests->in_code)
        if (spec->source == REQUEST_FUNCTION)
            *vec_add(&patterns.patterns) = spec->text;
    int result = load(probes, options, &patterns, error);
    if (!result) {
        probe_files_open(&plan->files, context->target);
        result = probe_plan_make(plan, context->target, &patterns, context->notifier, error);
    }
    vec_fini(&patterns.patterns);
    if (!result)
        result = request_bounds_start(probes->bounds, error);
    probe_files_close_unused(&plan->files);
    vec_foreach(file, &plan->files.files)
        if ((*file)->is_remapped)
            notify(context->notifier,
                   "the code of %s was moved to anonymous memory, as for huge pages, and no probe "
                   "fires there; start the program without that, or use samples",
                   text_name(module_path((*file)->module), 200).text);
    if (!result)
        result = attach_sites(probes, 0, error);
    return result ? result : uprobes_settle(probes->uprobes, error);
}

int bpf_probes_new(const struct source_context *context, const struct probe_options *options,
                   struct source **out, struct error *error)
{
    static const struct source_ops ops = {.start = start,
                                          .drain = drain,
                                          .stop = stop,
                                          .finish = finish,
                                          .free = free_source,
                                          .retarget = retarget,
                                          .true_ip = true_ip,
                                          .set_armed = set_armed,
                                          .report_pending_losses = report_pending_losses};
    struct bpf_probes *probes = xcalloc(1, sizeof(*probes));
    probes->source.ops = &ops;
    probes->context = context;
    probes->names_entrants = !options->kernel && target_has_entrants(context->target);
    probes->drawn_count = options->patterns->patterns.count;
    const struct probe_plan *plan = &probes->plan;
    const int result = arm(probes, options, error);
    if (result) {
        free_source(&probes->source);
        return result;
    }
    mapping_feed_init(&probes->feed, context);
    if (probe_plan_awaits(plan))
        mapping_feed_hurry(&probes->feed);
    if (plan->span_function_count)
        notify(context->notifier,
               "probing %zu function%s with %zu breakpoints; each call costs the target up to "
               "about 20 "
               "microseconds, so a hot function slows it down",
               plan->span_function_count, plan->span_function_count == 1 ? "" : "s",
               plan->sites.count);
    *out = &probes->source;
    return 0;
}
