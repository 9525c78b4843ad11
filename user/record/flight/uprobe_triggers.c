#include "record/flight/uprobe_triggers.h"

#include "bpf/abi/code_triggers.h"
#include "bpf/abi/go.h"
#include "bpf/abi/probed_targets.h"
#include "record/kernel/loader.h"
#include "record/kernel/messages.h"
#include "record/probes/source.h"
#include "record/probes/uprobes.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <signal.h>
#include <sys/uio.h>
#include <uprobe.skel.h>

#define RING_BYTES (256 * KIB)
#define CALL_CHECK_NS (200 * NS_PER_MS)
#define THREAD_BATCH 32
/* A goroutine's call that is so old, and no longer on its stack, was left by a panic. */
#define STALE_CALL_NS NS_PER_S
/* For the slow functions in files that are loaded later. */
#define SPARE_TIMED_SITES 4096

struct bpf_code_triggers {
    const struct source_context *context;
    struct probed_triggers watched;
    struct uprobe_bpf *skeleton;
    struct ring_buffer *ring;
    struct uprobes *uprobes;
    size_t timed_count; /* of the plan's sites, those that are attached */
    size_t site_count;  /* likewise, of the others */
    struct map fired;   /* the set of indexes of the slow functions that have */
    struct stack_writer stacks;
    bool armed;
    bool has_warned;
    uint64_t checked_ns;
    struct timed_calls batch[THREAD_BATCH];
};

static uint64_t own_time(const struct bpf_code_triggers *triggers, uint64_t kernel_ns)
{
    return kernel_ns + (uint64_t)triggers->context->clock_offset_ns;
}

static const struct planned_function *function_of(const struct bpf_code_triggers *triggers,
                                                  const struct timed_call *call)
{
    return triggers->watched.plan->functions.items[call->function];
}

static const char *spec_of(const struct bpf_code_triggers *triggers, const struct timed_call *call)
{
    return triggers->watched.slow[function_of(triggers, call)->pattern]->text;
}

/* The steps that --probe would have recorded. `end` is NULL for a call that goes on. */
static void write_span(const struct bpf_code_triggers *triggers, uint32_t pid, uint64_t goroutine,
                       const struct timed_call *call, const struct code_hit_head *end)
{
    const struct source_context *context = triggers->context;
    const struct planned_function *function = function_of(triggers, call);
    if (context->probes && bpf_probes_cover(context->probes, function))
        return;
    const struct function_sites *sites = &function->sites;
    context->sideband->ops->drain(context->sideband);
    const struct location location =
        probe_file_locate(function->file, sites->parts.items[0].start, context->code, pid,
                          end ? own_time(triggers, end->time_ns) : clock_now_ns(),
                          call->ip - sites->sites.items[0].offset + sites->parts.items[0].start);
    struct event event = {
        .time_ns = own_time(triggers, call->start_ns),
        .tid = (uint32_t)call->first_tid,
        .cpu = CPU_UNKNOWN,
        .kind = EVENT_PROBE,
        .probe = {.sp = call->sp,
                  .goroutine = goroutine,
                  .offset = location.offset,
                  .module = location.module},
    };
    event.probe.step = PROBE_ENTER;
    capture_add_event(context->capture, &event);
    if (!end)
        return;
    event.time_ns = own_time(triggers, end->time_ns);
    event.tid = end->tid;
    event.probe.step = end->was_unwound ? PROBE_UNWOUND : PROBE_LEAVE;
    capture_add_event(context->capture, &event);
}

static int read_hit(void *context, void *data, size_t size_bytes)
{
    (void)size_bytes;
    struct bpf_code_triggers *triggers = context;
    const struct code_hit *whole = data;
    const struct code_hit_head *hit = &whole->head;
    if (!triggers->armed)
        return 0;
    triggers->armed = false;
    const uint64_t skipped_bytes = hit->registers.sp % HIT_PAGE_BYTES;
    const struct stack_copy user = {bpf_registers_in_dwarf_order(&hit->registers),
                                    whole->stack + skipped_bytes,
                                    sub_or_zero(whole->stack_bytes, skipped_bytes), NULL};
    struct raw_stack stack = {.time_ns = own_time(triggers, hit->time_ns),
                              .pid = hit->pid,
                              .tid = hit->tid,
                              .cpu = (uint16_t)hit->cpu,
                              .user = &user};
    if (!hit->call.sp) {
        trigger_site_report(triggers->watched.sites->list.items[hit->site], &triggers->stacks,
                            &stack, 0);
        return 0;
    }
    map_set(&triggers->fired, hit->call.function, true);
    trigger_site_report(&(struct trigger_site){.spec = spec_of(triggers, &hit->call)},
                        &triggers->stacks, &stack, hit->time_ns - hit->call.start_ns);
    write_span(triggers, hit->pid, hit->goroutine, &hit->call, hit);
    return 0;
}

static bool read_owner(struct call_owner owner, uint64_t address, void *out, size_t size_bytes)
{
    const struct iovec from = {(void *)(uintptr_t)address, size_bytes};
    return process_vm_readv((pid_t)owner.id, &(struct iovec){out, size_bytes}, 1, &from, 1, 0) >= 0;
}

/* No breakpoint sees a call end with its thread or its program, or by an unknown unwinder. */
static bool still_lasts(struct call_owner owner, const struct timed_call *call)
{
    uint64_t sp = call->sp;
    if (owner.goroutine) {
        struct go_g g = {0};
        if (!read_owner(owner, owner.goroutine, &g, sizeof(g)))
            return errno == EPERM;
        sp += g.stack_end - GOROUTINE_STACK_END;
        if (!g.m && g.saved_sp > sp) /* it parked or ended outside the call */
            return false;
    }
    uint32_t found = 0;
    return read_owner(owner, sp, &found, sizeof(found)) ? found == call->return_address
                                                        : errno == EPERM;
}

static bool is_gone(const struct bpf_code_triggers *triggers, struct call_owner owner,
                    const struct timed_calls *open, uint64_t now_ns)
{
    if (open->pid && tgkill((pid_t)open->pid, (pid_t)owner.id, 0) != 0 && errno == ESRCH)
        return true;
    for (uint64_t i = 0; i < min_u64(open->depth, TIMED_DEPTH); i++)
        if (!owner.goroutine ||
            now_ns < own_time(triggers, open->calls[i].start_ns) + STALE_CALL_NS ||
            still_lasts(owner, &open->calls[i]))
            return false;
    return open->depth;
}

static void check_owner(struct bpf_code_triggers *triggers, struct call_owner owner,
                        const struct timed_calls *open, uint64_t now_ns)
{
    for (uint64_t i = min_u64(open->depth, TIMED_DEPTH); triggers->armed && i--;) {
        const struct timed_call *call = &open->calls[i];
        const uint32_t tid = (uint32_t)call->first_tid;
        const uint64_t duration_ns = sub_or_zero(now_ns, own_time(triggers, call->start_ns));
        if (now_ns < own_time(triggers, call->due_ns) ||
            duration_ns < triggers->watched.window_ns / 2 || !still_lasts(owner, call) ||
            !alarm_is_newly_overdue(triggers->context->alarm, tid, call->start_ns))
            continue;
        bpf_code_triggers_set_armed(triggers, false);
        const struct trigger_hit hit = {.spec = spec_of(triggers, call),
                                        .time_ns = now_ns,
                                        .duration_ns = duration_ns,
                                        .tid = tid};
        map_set(&triggers->fired, call->function, true);
        alarm_raise(triggers->context->alarm, &hit);
        write_span(triggers, open->pid, owner.goroutine, call, NULL);
    }
}

/*
 * BPF fires when a call ends, so that the snapshot shows it whole. This fires for a call whose
 * start would otherwise slip out of the window, or that never ends. It also forgets dead threads.
 */
static void check_calls(struct bpf_code_triggers *triggers, uint64_t now_ns)
{
    const int fd = bpf_map__fd(triggers->skeleton->maps.timed_threads);
    struct call_owner owners[THREAD_BATCH];
    __u32 cursor = 0;
    for (int result = 0; !result;) {
        __u32 count = THREAD_BATCH;
        result = bpf_map_lookup_batch(fd, &cursor, &cursor, owners, triggers->batch, &count, NULL);
        for (uint32_t i = 0; (!result || result == -ENOENT) && i < count; i++) {
            const struct timed_calls *open = &triggers->batch[i];
            if (is_gone(triggers, owners[i], open, now_ns))
                bpf_map_delete_elem(fd, &owners[i]);
            else
                check_owner(triggers, owners[i], open, now_ns);
        }
    }
    if (triggers->skeleton->bss->untimed_call_count && !triggers->has_warned) {
        notify(triggers->context->notifier,
               "slow triggers miss some calls, as over %d threads or goroutines are in such "
               "functions at once",
               TIMED_THREADS);
        triggers->has_warned = true;
    }
}

void bpf_code_triggers_drain(struct bpf_code_triggers *triggers)
{
    ring_buffer__consume(triggers->ring);
    uprobes_drain(triggers->uprobes);
    const uint64_t now_ns = clock_now_ns();
    if (triggers->watched.plan->sites.count && now_ns - triggers->checked_ns >= CALL_CHECK_NS) {
        check_calls(triggers, now_ns);
        triggers->checked_ns = now_ns;
    }
}

void bpf_code_triggers_set_armed(struct bpf_code_triggers *triggers, bool armed)
{
    triggers->armed = armed;
    __atomic_store_n(&triggers->skeleton->bss->triggers_armed, armed, __ATOMIC_SEQ_CST);
}

static struct timed_site describe_site(const struct probed_triggers *watched,
                                       const struct planned_site *planned)
{
    const struct planned_function *function = planned->function;
    return (struct timed_site){
        .threshold_ns = watched->slow[function->pattern]->threshold_ns,
        .function = function->index,
        .rules = planned->rules,
    };
}

static int load(struct bpf_code_triggers *triggers, struct error *error)
{
    const struct probed_triggers *watched = &triggers->watched;
    struct uprobe_bpf *skeleton = NULL;
    int result = bpf_open_uprobe_skeleton(&skeleton, "this --trigger", RING_BYTES, error);
    triggers->skeleton = skeleton;
    if (result)
        return result;
    triggers->uprobes = uprobes_new(triggers->context, skeleton);
    if (watched->sites)
        uprobes_prepare(triggers->uprobes, skeleton->progs.on_trigger_site);
    if (watched->plan->patterns.count) {
        uprobes_prepare(triggers->uprobes, skeleton->progs.on_timed_site);
        bpf_map__set_autocreate(skeleton->maps.timed_sites, true);
        bpf_map__set_max_entries(
            skeleton->maps.timed_sites,
            (uint32_t)min_u64(watched->plan->sites.count + SPARE_TIMED_SITES, MOST_PLANNED_SITES));
        bpf_map__set_autocreate(skeleton->maps.timed_threads, true);
        bpf_map__set_max_entries(skeleton->maps.timed_threads, TIMED_THREADS);
    }
    if ((result = uprobe_bpf__load(skeleton)))
        return error_set(error, -result,
                         "the kernel refused the BPF programs for triggers on code (%s); they need "
                         "Linux 5.15 with CONFIG_UPROBE_EVENTS=y; set HYBRIDTRACE_DEBUG=1 to see "
                         "libbpf's log",
                         strerror(-result));

    const int fd = bpf_map__fd(skeleton->maps.messages);
    triggers->ring = ring_buffer__new(fd, read_hit, triggers, NULL);
    if ((result = triggers->ring ? alarm_watch(triggers->context->alarm, fd) : -errno))
        return error_set(error, -result, "cannot watch the triggers' ring (%s); raise `ulimit -n`",
                         strerror(-result));
    return uprobes_start(triggers->uprobes, error);
}

static int attach_sites_in(struct bpf_code_triggers *triggers, const struct probe_file *file,
                           struct error *error)
{
    const struct trigger_sites *sites = triggers->watched.sites;
    struct uprobe_sites in_file = {.is_wanted = true};
    for (size_t i = triggers->site_count; i < sites->list.count; i++) {
        const struct trigger_site *site = sites->list.items[i];
        if (site->file != file)
            continue;
        if (!site->takes_probe) {
            notify(triggers->context->notifier,
                   "--trigger %s is not watched at one place in %s, which no uprobe can take",
                   site->spec, module_path(file->module));
            continue;
        }
        *vec_add(&in_file.offsets) = site->offset;
        *vec_add(&in_file.cookies) =
            (union probe_cookie){.site = i & (MOST_PLANNED_SITES - 1)}.word;
    }
    return uprobes_attach(triggers->uprobes, triggers->skeleton->progs.on_trigger_site, file,
                          &in_file, error);
}

static int attach_timed_sites(struct bpf_code_triggers *triggers, struct error *error)
{
    const struct probe_plan *plan = triggers->watched.plan;
    const size_t first = triggers->timed_count;
    triggers->timed_count = plan->sites.count;
    for (uint32_t i = (uint32_t)first; i < plan->sites.count; i++) {
        const struct timed_site site = describe_site(&triggers->watched, &plan->sites.items[i]);
        if (bpf_map_update_elem(bpf_map__fd(triggers->skeleton->maps.timed_sites), &i, &site,
                                BPF_ANY))
            return error_set(error, errno, "cannot describe a slow trigger to BPF (%s); set fewer",
                             strerror(errno));
    }
    return uprobes_attach_plan(triggers->uprobes, triggers->skeleton->progs.on_timed_site, plan,
                               first, error);
}

size_t bpf_code_triggers_room(const struct bpf_code_triggers *triggers)
{
    return bpf_map__max_entries(triggers->skeleton->maps.timed_sites);
}

int bpf_code_triggers_extend(struct bpf_code_triggers *triggers, struct error *error)
{
    const struct trigger_sites *sites = triggers->watched.sites;
    int result = attach_timed_sites(triggers, error);
    vec_foreach(file, &triggers->watched.plan->files.files)
        if (!result && sites)
            result = attach_sites_in(triggers, *file, error);
    triggers->site_count = sites ? sites->list.count : 0;
    return result ? result : uprobes_settle(triggers->uprobes, error);
}

static int check_file_wide(const struct bpf_code_triggers *triggers, struct error *error)
{
    const struct probe_file *checked = NULL;
    vec_foreach(site, &triggers->watched.sites->list) {
        if ((*site)->file != checked && !uprobes_can_go_wide(triggers->uprobes, (*site)->file))
            return error_set(error, EBUSY, "other processes use %s too",
                             module_path((*site)->file->module));
        checked = (*site)->file;
    }
    return 0;
}

void bpf_code_triggers_retarget(struct bpf_code_triggers *triggers,
                                const struct target_change *change)
{
    uprobes_retarget(triggers->uprobes, change);
}

void bpf_code_triggers_tell_idle(const struct bpf_code_triggers *triggers)
{
    struct probe_plan *plan = triggers->watched.plan;
    const int fd = bpf_map__fd(triggers->skeleton->maps.timed_sites);
    for (uint32_t i = 0; i < triggers->timed_count; i++) {
        struct timed_site site;
        if (bpf_map_lookup_elem(fd, &i, &site) == 0 && site.was_hit)
            plan->sites.items[i].function->was_hit = true;
    }
    for (size_t i = 0; i < plan->patterns.count; i++) {
        const char *text = triggers->watched.slow[i]->text;
        bool has_fired = false;
        vec_foreach(function, &plan->patterns.items[i].functions)
            has_fired |= map_get(&triggers->fired, (*function)->index) != 0;
        if (!has_fired &&
            !probe_plan_tell_if_idle(plan, i, "--trigger", text, triggers->context->notifier))
            notify(triggers->context->notifier,
                   "--trigger %s never fired: it was called, and no call took that long", text);
    }
}

int bpf_code_triggers_new(const struct source_context *context,
                          const struct probed_triggers *watched, struct bpf_code_triggers **out,
                          struct error *error)
{
    struct bpf_code_triggers *triggers = xcalloc(1, sizeof(*triggers));
    triggers->context = triggers->stacks.context = context;
    triggers->watched = *watched;
    int result = load(triggers, error);
    if (!result && watched->needs_file_wide)
        result = check_file_wide(triggers, error);
    if (!result)
        result = bpf_code_triggers_extend(triggers, error);
    if (result) {
        bpf_code_triggers_free(triggers);
        return result;
    }
    *out = triggers;
    return 0;
}

void bpf_code_triggers_free(struct bpf_code_triggers *triggers)
{
    if (!triggers)
        return;
    uprobes_free(triggers->uprobes);
    map_fini(&triggers->fired);
    ring_buffer__free(triggers->ring);
    uprobe_bpf__destroy(triggers->skeleton);
    free(triggers);
}
