/* Chooses the recorder's sources. */
#include "record/code/process_files.h"
#include "record/flight/code_triggers.h"
#include "record/kernel/loader.h"
#include "record/kernel/sample_filter.h"
#include "record/kernel/source.h"
#include "record/perf/sampler.h"
#include "record/perf/sideband.h"
#include "record/probes/source.h"
#include "record/recorder_state.h"

#include <errno.h>

/* So that a capture can be reported at the default --min-stall, whatever it was recorded with. */
#define LONGEST_WAIT_WITHOUT_STACK_NS NS_PER_MS

static bool wants_samples(const struct record_options *options)
{
    return options->calls == CALLS_AUTO || options->calls == CALLS_SAMPLES;
}

static bool wants_probes(const struct record_options *options)
{
    return options->probes.patterns.count || options->requests.in_code.count;
}

static bool wants_pt(const struct recorder *recorder)
{
    const enum calls_choice calls = recorder->options->calls;
    /* For the whole machine, it would take a copy of every program. */
    return recorder->context.sideband &&
           (calls == CALLS_PT ||
            (calls == CALLS_AUTO && recorder->target->scope != TARGET_MACHINE));
}

/* Keeps a source that the recording can do without, or says why there is none. */
static bool add_optional(struct recorder *recorder, struct source *source,
                         const struct error *error)
{
    if (source)
        *vec_add(&recorder->sources) = source;
    else
        notify(recorder->options->notifier, "%s", error->message);
    return source != NULL;
}

/* With --kernel, BPF takes the stacks at ticks and waits. */
static void open_samplers(struct recorder *recorder)
{
    const struct record_options *options = recorder->options;
    const struct source_context *context = &recorder->context;
    struct error error;
    recorder->has_samples = recorder->context.sideband && wants_samples(options);
    const bool takes_ticks = !options->kernel && wants_samples(options);
    const bool takes_waits =
        !options->kernel && options->stacks != STACKS_NONE && sampler_can_see_waits();
    struct source *filter = takes_ticks || takes_waits || options->counted_events
                                ? sample_filter_new(&recorder->context)
                                : NULL;
    if (filter)
        *vec_add(&recorder->sources) = filter;
    if (takes_ticks) {
        struct source *ticks = NULL;
        sampler_new_ticks(context, options->sample_rate_hz, &ticks, &error);
        recorder->has_samples = add_optional(recorder, ticks, &error);
    }
    if (takes_waits) {
        struct source *waits = NULL;
        sampler_new_waits(context, &waits, &error);
        add_optional(recorder, waits, &error);
    }
    for (enum counted_event event = 0; event < COUNTED_EVENTS; event++) {
        if (!(options->counted_events >> event & 1))
            continue;
        struct source *marks = NULL;
        sampler_new_marks(context, event, options->sample_rate_hz, &marks, &error);
        add_optional(recorder, marks, &error);
    }
}

/*
 * PT is opened first, as locked memory may be short, and listed last, to be stopped first. Without
 * it there is still a timeline, so only settings that cannot be had are a failure.
 */
static int open_pt_and_samplers(struct recorder *recorder, struct error *error)
{
    const struct record_options *options = recorder->options;
    const int result = wants_pt(recorder)
                           ? pt_source_new(&recorder->context, &options->pt, &recorder->pt, error)
                           : 0;
    if (result == -EINVAL)
        return result;
    if (recorder->pt)
        recorder->context.pt_locked_bytes = pt_source_locked_bytes(recorder->pt);
    open_samplers(recorder);
    if (recorder->pt) {
        *vec_add(&recorder->sources) = recorder->pt;
        code_tracker_keep_code(recorder->context.code);
    } else if (result) {
        notify(options->notifier, "%s; %s", error->message,
               recorder->has_samples        ? "calls come from samples"
               : options->calls == CALLS_PT ? "no calls are recorded (--calls auto takes samples)"
                                            : "no calls are recorded");
    }
    return 0;
}

static int open_bpf(struct recorder *recorder, struct error *error)
{
    const struct record_options *options = recorder->options;
    const bool has_mappings = recorder->context.sideband != NULL;
    const struct bpf_options bpf = {
        .ring_bytes = options->ring_bytes,
        .wait_stacks = has_mappings && options->stacks != STACKS_NONE,
        .other_stacks = has_mappings && options->stacks == STACKS_ALL,
        .waits_only = options->syscalls == SYSCALLS_WAITS,
        .sample_targets = has_mappings && wants_samples(options),
        .follows_sockets = options->infers_requests || options->requests.in_code.count,
        .infers_requests = options->infers_requests,
        .reads_arguments = options->args != ARGS_NONE,
        .sample_rate_hz = options->sample_rate_hz,
        .triggers = &options->triggers,
        .window_ns = options->window_ns,
        /* Half, since one stall may be made of several threads' waits. */
        .long_wait_ns = min_u64(options->min_stall_ns, LONGEST_WAIT_WITHOUT_STACK_NS) / 2,
    };
    struct source *source = NULL;
    const int result = bpf_source_new(&recorder->context, &bpf, &source, error);
    if (!result)
        *vec_add(&recorder->sources) = source;
    return result;
}

static int open_probes(struct recorder *recorder, struct error *error)
{
    const struct record_options *options = recorder->options;
    struct source_context *context = &recorder->context;
    const struct probe_options probes = {.patterns = &options->probes,
                                         .requests = &options->requests,
                                         .triggers = &options->triggers,
                                         .ring_bytes = options->ring_bytes,
                                         .kernel = options->kernel};
    const int result = bpf_probes_new(context, &probes, &context->probes, error);
    if (!result)
        *vec_add(&recorder->sources) = context->probes;
    if (result != -ENODEV || options->requests.in_code.count)
        return result;
    notify(options->notifier, "no probes: %s", error->message);
    return 0;
}

static int open_code_triggers(struct recorder *recorder, struct error *error)
{
    const struct record_options *options = recorder->options;
    const struct code_trigger_options triggers = {
        .specs = &options->triggers, .kernel = options->kernel, .window_ns = options->window_ns};
    struct source *source = NULL;
    const int result = code_triggers_new(&recorder->context, &triggers, &source, error);
    if (!result)
        *vec_add(&recorder->sources) = source;
    return result;
}

static int open_sideband(struct recorder *recorder, struct error *error)
{
    const struct record_options *options = recorder->options;
    const bool is_optional = options->kernel && options->calls != CALLS_PT &&
                             !options->counted_events && !wants_probes(options) &&
                             !trigger_specs_watch_code(&options->triggers);
    if (is_optional && options->calls == CALLS_NONE && options->stacks == STACKS_NONE)
        return 0;
    const struct sideband_options sideband = {.with_threads = !options->kernel};
    const int result =
        sideband_new(&recorder->context, &sideband, &recorder->context.sideband, error);
    if (!result)
        *vec_add(&recorder->sources) = recorder->context.sideband;
    /* Debian's kernels refuse perf events even to CAP_PERFMON, and BPF does without them. */
    if (is_optional && (result == -EACCES || result == -EPERM)) {
        notify(options->notifier, "no stacks or calls: %s", error->message);
        return 0;
    }
    return result;
}

/* Capabilities can show us another user's events, and still not the files behind its code. */
static void mention_hidden_files(const struct recorder *recorder)
{
    vec_foreach(pid, &recorder->context.target->pids) {
        /* Without BPF, the sideband tells of those that it leaves out. */
        if ((!recorder->options->kernel && !perf_may_watch(*pid)) || !process_hides_files(*pid))
            continue;
        notify(recorder->options->notifier,
               "process %u is another user's, so its functions cannot be named or probed; add "
               "CAP_SYS_PTRACE",
               *pid);
        return;
    }
}

/* The sideband comes first, as the other sources' addresses need its mappings. */
int recorder_open_sources(struct recorder *recorder, struct error *error)
{
    const bool kernel = recorder->options->kernel;
    int result = kernel ? bpf_check_privileges(error) : 0;
    if (!result)
        result = open_sideband(recorder, error);
    if (!result && recorder->context.sideband)
        mention_hidden_files(recorder);
    if (!result && !kernel && target_gains_rights(recorder->target) && !perf_may_span_machine())
        notify(
            recorder->options->notifier,
            "%s gains rights as it starts, so the kernel will hide it from then on; add --kernel",
            recorder->target->command);
    if (!result && wants_probes(recorder->options))
        result = open_probes(recorder, error);
    if (!result && trigger_specs_watch_code(&recorder->options->triggers))
        result = open_code_triggers(recorder, error);
    if (!result && kernel)
        result = open_bpf(recorder, error);
    return result ? result : open_pt_and_samplers(recorder, error);
}
