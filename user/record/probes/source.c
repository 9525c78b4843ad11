#include "record/probes/source.h"

#include "record/kernel/loader.h"
#include "record/probes/history.h"
#include "record/probes/uprobes.h"
#include "record/source/bpf_ring.h"

#include <errno.h>
#include <uprobe.skel.h>

#define DEFAULT_RING_BYTES (16 * MIB)

struct bpf_probes {
    struct source source;
    const struct source_context *context;
    struct probe_plan plan;
    struct uprobe_bpf *skeleton;
    struct bpf_ring *ring;
    struct uprobes uprobes;
    uint64_t last_hit_ns; /* or the start */
    uint64_t lost_count;  /* as reported so far */
    uint64_t stop_ns;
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
        const uint64_t entry =
            hit->ip - planned->site->offset + function->sites.parts.items[0].start;
        function->location = code_tracker_locate(context->code, hit->pid, hit->time_ns, entry);
    }
    return function->location;
}

static void write_step(const struct bpf_probes *probes, const struct probe_hit *hit,
                       enum probe_step step, uint64_t sp)
{
    const struct location location =
        step == PROBE_UNWOUND ? (struct location){0}
                              : locate(probes->context, &probes->plan.sites.items[hit->site], hit);
    const struct event event = {
        .time_ns = hit->time_ns,
        .tid = hit->tid,
        .cpu = (uint16_t)hit->cpu,
        .kind = EVENT_PROBE,
        .probe = {.sp = sp,
                  .offset = location.offset,
                  .module = location.module,
                  .step = (uint8_t)step},
    };
    capture_add_event(probes->context->capture, &event);
}

static void write_hit(const struct bpf_probes *probes, const struct probe_hit *hit)
{
    const struct site_rules *rules = &probes->plan.sites.items[hit->site].rules;
    if (site_enters(rules))
        write_step(probes, hit, PROBE_ENTER, hit->sp);
    const struct call_step step = site_exit_step(rules, hit->ip, hit->sp, hit->value);
    if (step.kind != STEP_NONE)
        write_step(probes, hit, (enum probe_step)step.kind, step.sp);
}

static void read_hit(void *context, const void *data)
{
    struct bpf_probes *probes = context;
    struct probe_hit hit = *(const struct probe_hit *)data;
    hit.time_ns += (uint64_t)probes->context->clock_offset_ns;
    report_losses(probes, hit.lost_count, hit.time_ns);
    probes->last_hit_ns = hit.time_ns;
    write_hit(probes, &hit);
    const struct past_hit past = {hit.time_ns, hit.ip, hit.sp, hit.tid,
                                  probes->plan.sites.items[hit.site].site->size_bytes};
    probe_history_add(&probes->history, &past, hit.pid, hit.step_page);
}

static void drain(struct source *source)
{
    bpf_ring_drain(self(source)->ring, read_hit, self(source));
}

static uint64_t true_ip(struct source *source, uint32_t pid, uint32_t tid, uint64_t time_ns,
                        const struct unwind_registers *registers)
{
    struct bpf_probes *probes = self(source);
    if (time_ns + NS_PER_MS > probes->last_hit_ns)
        drain(source);
    return probe_history_true_ip(&probes->history, pid, tid, time_ns, registers);
}

bool bpf_probes_cover(struct source *source, const struct planned_function *function)
{
    vec_foreach(own, &self(source)->plan.functions)
        if (own->role == ROLE_SPAN &&
            own->sites.parts.items[0].start == function->sites.parts.items[0].start &&
            probe_file_is(own->file, function->file->elf))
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
    if (!uprobes_detach(&probes->uprobes))
        notify(probes->context->notifier,
               "the kernel is removing the breakpoints in the background, which can take a while; "
               "until then they still slow the target");
    bpf_ring_free(probes->ring);
    uprobe_bpf__destroy(probes->skeleton);
    probe_history_fini(&probes->history);
    probe_plan_fini(&probes->plan);
    free(probes);
}

static int load(struct bpf_probes *probes, uint64_t ring_bytes, struct error *error)
{
    struct uprobe_bpf *skeleton = NULL;
    int result = bpf_open_uprobe_skeleton(&skeleton, "--probe", ring_bytes, error);
    probes->skeleton = skeleton;
    if (result)
        return result;
    uprobes_prepare(&probes->uprobes, skeleton->progs.on_probe);
    if ((result = uprobe_bpf__load(skeleton)))
        return error_set(error, result == -EINVAL ? ENODEV : -result,
                         "the kernel refused the BPF program for --probe (%s); it needs Linux 5.15 "
                         "with CONFIG_UPROBE_EVENTS=y; set HYBRIDTRACE_DEBUG=1 to see libbpf's log",
                         strerror(-result));

    probes->ring = bpf_ring_new(probes->context, skeleton->maps.messages);
    if (!probes->ring)
        return error_set(error, errno, "cannot watch the probes' ring (%s); raise `ulimit -n`",
                         strerror(errno));
    return 0;
}

int bpf_probes_new(const struct source_context *context, const struct probe_patterns *patterns,
                   uint64_t ring_bytes, struct source **out, struct error *error)
{
    static const struct source_ops ops = {.start = start,
                                          .drain = drain,
                                          .stop = stop,
                                          .finish = finish,
                                          .free = free_source,
                                          .true_ip = true_ip,
                                          .report_pending_losses = report_pending_losses};
    struct bpf_probes *probes = xcalloc(1, sizeof(*probes));
    probes->source.ops = &ops;
    probes->context = context;
    struct probe_plan *plan = &probes->plan;
    int result = load(probes, ring_bytes ? ring_bytes : DEFAULT_RING_BYTES, error);
    if (!result) {
        probe_files_open(&plan->files, context->target);
        result = probe_plan_make(plan, context->target, patterns, context->notifier, error);
    }
    if (!result)
        result =
            uprobes_attach_plan(&probes->uprobes, probes->skeleton->progs.on_probe, plan, error);
    if (result) {
        free_source(&probes->source);
        return result;
    }
    notify(context->notifier,
           "probing %zu function%s with %zu breakpoints; each call costs the target up to about 20 "
           "microseconds, so a hot function slows it down",
           plan->span_function_count, plan->span_function_count == 1 ? "" : "s", plan->sites.count);
    *out = &probes->source;
    return 0;
}
