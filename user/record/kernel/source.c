#include "record/kernel/source.h"

#include "arch/x86_64/signal_frame.h"
#include "record/kernel/messages.h"
#include "record/kernel/triggers.h"
#include "record/source/tick_period.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <kernel.skel.h>
#include <linux/perf_event.h>
#include <string.h>
#include <unistd.h>

/* A thread that makes syscalls flat out fills 8 MiB in about a tenth of a second. */
#define MAX_DEFAULT_RING_BYTES (8 * MIB)
#define MIN_DEFAULT_RING_BYTES (2 * MIB)
#define DEFAULT_TOTAL_BYTES (32 * MIB)
#define MIN_STACK_RING_BYTES (8 * MIB)
#define MAX_STACK_RING_BYTES (16 * MIB)
#define SMALL_MESSAGE_RING_BYTES (256 * KIB)
#define WAKER_LIFE_NS (10 * NS_PER_S)
#define EPOCH_NS NS_PER_S
#define FREEZER_DELAY_NS (20 * NS_PER_MS)
#define SKIP_CHECK_NS (40 * NS_PER_MS)
/* Each finds fewer: only the children of those that the last one found. */
#define MAX_TREE_SCANS 8

_Static_assert((int)TARGET_PROCESSES == KERNEL_SCOPE_PROCESSES &&
                   (int)TARGET_TREES == KERNEL_SCOPE_TREES &&
                   (int)TARGET_CGROUP == KERNEL_SCOPE_CGROUP &&
                   (int)TARGET_MACHINE == KERNEL_SCOPE_MACHINE,
               "one numbering");

struct skip_counts {
    uint64_t by_kind[LOST_TRANSFERS + 1];
};

struct bpf_source {
    struct source source;
    const struct source_context *context;
    struct loaded_bpf bpf;
    struct bpf_options options;
    struct bpf_messages *messages;
    struct bpf_triggers *triggers; /* NULL but in the flight recorder */
    struct event_sink sink;
    struct buffer deferred;
    struct skip_counts skipped; /* as of skipped_check_ns */
    uint64_t skipped_check_ns;
    uint64_t epoch_ns;           /* when the current one began */
    uint64_t freezer_changed_ns; /* as of the last run of list_frozen */
    uint64_t stop_ns;
};

static struct bpf_source *self(struct source *source)
{
    return CONTAINER_OF(source, struct bpf_source, source);
}

static void add_to_capture(void *capture, const struct event *event)
{
    capture_add_event(capture, event);
}

/* Makes BPF describe each task anew: see identity.h. The first epoch starts the programs. */
static void begin_epoch(struct bpf_source *bpf)
{
    volatile __u32 *epoch = &bpf->bpf.skeleton->bss->recording;
    /* Epoch numbers wrap, so old cache entries would look current. */
    if (*epoch == LAST_EPOCH)
        memset(bpf->bpf.skeleton->bss->identities, 0, sizeof(bpf->bpf.skeleton->bss->identities));
    __atomic_store_n(epoch, *epoch % LAST_EPOCH + 1, __ATOMIC_SEQ_CST);
    bpf->epoch_ns = clock_now_ns();
}

/* Whether any of them was new to BPF. */
static bool mark_targets(struct kernel_bpf *skeleton, const struct id_list *pids)
{
    bool has_new = false;
    vec_foreach(pid, pids) {
        const __u64 bit = UINT64_C(1) << (*pid % 64);
        has_new |= !(__atomic_fetch_or(&skeleton->bss->target_pids[*pid % PID_LIMIT / 64], bit,
                                       __ATOMIC_SEQ_CST) &
                     bit);
    }
    return has_new;
}

/* BPF follows the forks of marked processes by now, so this ends once a scan finds no other. */
static void mark_late_descendants(struct bpf_source *bpf)
{
    struct id_list pids = {0};
    for (int scan = 0; scan < MAX_TREE_SCANS; scan++) {
        pids.count = 0;
        target_list_processes(bpf->context->target, NULL, &pids);
        if (!mark_targets(bpf->bpf.skeleton, &pids))
            break;
        begin_epoch(bpf);
    }
    vec_fini(&pids);
}

static int start(struct source *source, struct error *error)
{
    struct bpf_source *bpf = self(source);
    struct kernel_bpf *skeleton = bpf->bpf.skeleton;
    const struct target *target = bpf->context->target;
    const bool has_named_pids = !target->launched && !target_has_entrants(target);
    skeleton->bss->target_cgroup_id = target->cgroup.id;
    if (has_named_pids)
        mark_targets(skeleton, &target->pids);

    bpf->skipped_check_ns = clock_now_ns();
    begin_epoch(bpf);
    if (has_named_pids)
        mark_late_descendants(bpf);
    const int result = bpf_run_iterator(skeleton->links.list_tasks);
    if (result)
        return error_set(error, -result, "cannot list the tasks through BPF (%s); try again",
                         strerror(-result));
    skeleton->bss->attached_ns = clock_now_ns() - (uint64_t)bpf->context->clock_offset_ns;
    /* Now that the targets' quotas are known, others can be seen to share them. */
    begin_epoch(bpf);
    return 0;
}

/* A disk request or an arrival that is missed leaves the state of every thread as certain as it
 * was. */
static bool is_dispensable(const struct kernel_bpf *skeleton, const struct bpf_program *program)
{
    return program == skeleton->progs.on_disk_submit || program == skeleton->progs.on_disk_issue ||
           program == skeleton->progs.on_disk_complete ||
           program == skeleton->progs.on_data_ready || program == skeleton->progs.on_tcp_segment ||
           program == skeleton->progs.on_retransmit || program == skeleton->progs.on_dirty_folio ||
           program == skeleton->progs.on_dirty_page;
}

static enum lost_kind lost_without(const struct kernel_bpf *skeleton,
                                   const struct bpf_program *program)
{
    if (program == skeleton->progs.on_syscall_enter || program == skeleton->progs.on_syscall_exit)
        return LOST_SYSCALLS;
    if (program == skeleton->progs.on_receive || program == skeleton->progs.on_send)
        return LOST_TRANSFERS;
    return LOST_KERNEL_EVENTS;
}

/*
 * Events for which a program did not run, as it was already running there, or found no ring. From
 * Linux 7.0 on a task can be preempted in a program, unless that runs under the scheduler's locks.
 * bpf_preempt_disable is no help: its end lets the preemption in, while still in the program.
 */
static struct skip_counts count_skipped(const struct loaded_bpf *loaded)
{
    struct skip_counts counts = {0};
    const struct kernel_bpf *skeleton = loaded->skeleton;
    for (int i = 0; i < skeleton->skeleton->prog_cnt; i++) {
        const struct bpf_program *program = *skeleton->skeleton->progs[i].prog;
        struct bpf_prog_info info = {0};
        __u32 info_bytes = sizeof(info);
        if (bpf_program__autoload(program) && !is_dispensable(skeleton, program) &&
            bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &info_bytes) == 0)
            counts.by_kind[lost_without(skeleton, program)] += info.recursion_misses;
    }
    for (uint32_t cpu = 0; cpu < loaded->rings.cpu_count; cpu++)
        counts.by_kind[LOST_KERNEL_EVENTS] += loaded->rings.cpus[cpu].no_ring_count;
    return counts;
}

/* The kernel says neither where nor when, so the gap is all the time since the last check. */
static void report_skipped(struct bpf_source *bpf, uint64_t now_ns)
{
    const struct skip_counts counts = count_skipped(&bpf->bpf);
    for (enum lost_kind what = 0; what < ARRAY_SIZE(counts.by_kind); what++)
        report_lost_events(&bpf->sink, what, CPU_UNKNOWN, bpf->skipped_check_ns, now_ns,
                           sub_or_zero(counts.by_kind[what], bpf->skipped.by_kind[what]));
    bpf->skipped = counts;
    bpf->skipped_check_ns = now_ns;
}

/* See bpf/kernel/freezers.h. The delay lets the write that froze them return, and name its author.
 */
static void report_frozen(struct bpf_source *bpf, uint64_t delay_ns)
{
    const uint64_t changed_ns = bpf->bpf.skeleton->bss->freezer_changed_ns;
    if (changed_ns == bpf->freezer_changed_ns ||
        clock_now_ns() < changed_ns + (uint64_t)bpf->context->clock_offset_ns + delay_ns)
        return;
    bpf->freezer_changed_ns = changed_ns;
    bpf_run_iterator(bpf->bpf.skeleton->links.list_frozen);
}

static void drain(struct source *source)
{
    struct bpf_source *bpf = self(source);
    const uint64_t now_ns = clock_now_ns();
    report_frozen(bpf, FREEZER_DELAY_NS);
    if (bpf->triggers)
        bpf_triggers_drain(bpf->triggers, now_ns);
    if (bpf->options.window_ns)
        cpu_rings_defer(&bpf->bpf.rings, now_ns, bpf->context->capture, &bpf->deferred);
    else
        cpu_rings_drain(&bpf->bpf.rings, now_ns, &bpf->sink);
    bpf_messages_drain(bpf->messages);
    if (now_ns - bpf->skipped_check_ns >= SKIP_CHECK_NS)
        report_skipped(bpf, now_ns);
    if (__atomic_exchange_n(&bpf->bpf.skeleton->bss->identities_are_stale, 0, __ATOMIC_SEQ_CST) ||
        now_ns - bpf->epoch_ns >= EPOCH_NS)
        begin_epoch(bpf);
}

static void retarget(struct source *source, const struct target_change *change)
{
    struct bpf_source *bpf = self(source);
    if (!change->is_new_cgroup)
        return;
    bpf->bpf.skeleton->bss->target_cgroup_id = bpf->context->target->cgroup.id;
    begin_epoch(bpf);
    bpf_run_iterator(bpf->bpf.skeleton->links.list_tasks);
}

static void list_targets(struct source *source, struct id_list *pids)
{
    const __u64 *words = self(source)->bpf.skeleton->bss->target_pids;
    for (uint32_t i = 0; i < PID_LIMIT / 64; i++)
        for (__u64 bits = words[i]; bits; bits &= bits - 1)
            *vec_add(pids) = i * 64 + (uint32_t)__builtin_ctzll(bits);
}

static void stop(struct source *source)
{
    struct bpf_source *bpf = self(source);
    __atomic_store_n(&bpf->bpf.skeleton->bss->recording, 0, __ATOMIC_SEQ_CST);
    bpf->stop_ns = clock_now_ns();
}

static void finish(struct source *source)
{
    struct bpf_source *bpf = self(source);
    report_frozen(bpf, 0);
    bpf_run_iterator(bpf->bpf.skeleton->links.list_waits);
    cpu_rings_drain(&bpf->bpf.rings, bpf->stop_ns, &bpf->sink);
    bpf_messages_finish(bpf->messages, bpf->stop_ns);
    cpu_rings_drain_last_losses(&bpf->bpf.rings, bpf->stop_ns, &bpf->sink);
    report_skipped(bpf, bpf->stop_ns);
}

static void remark(struct source *source, uint64_t since_ns)
{
    (void)since_ns;
    const struct bpf_source *bpf = self(source);
    if (bpf->bpf.skeleton->bss->watches_ran_out)
        notify(bpf->context->notifier,
               "the targets and their wakers have over %d threads, so some have no stacks at waits "
               "and fire no stall trigger; trace fewer processes",
               MAX_WATCHES);
}

static void set_armed(struct source *source, bool armed)
{
    bpf_triggers_set_armed(self(source)->triggers, armed);
}

static void snapshot_tasks(struct source *source)
{
    struct bpf_source *bpf = self(source);
    begin_epoch(bpf);
    bpf_run_iterator(bpf->bpf.skeleton->links.list_tasks);
    report_frozen(bpf, 0);
    bpf_run_iterator(bpf->bpf.skeleton->links.list_waits);
}

static void report_pending_losses(struct source *source)
{
    struct bpf_source *bpf = self(source);
    const uint64_t now_ns = clock_now_ns();
    cpu_rings_drain_last_losses(&bpf->bpf.rings, now_ns, &bpf->sink);
    report_skipped(bpf, now_ns);
}

static void free_source(struct source *source)
{
    struct bpf_source *bpf = self(source);
    bpf_triggers_free(bpf->triggers);
    bpf_messages_free(bpf->messages);
    bpf_unload(&bpf->bpf);
    vec_fini(&bpf->deferred);
    free(bpf);
}

static uint64_t default_ring_bytes(void)
{
    const uint64_t cpu_count = (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);
    uint64_t ring_bytes = MAX_DEFAULT_RING_BYTES;
    while (ring_bytes > MIN_DEFAULT_RING_BYTES && ring_bytes * cpu_count > DEFAULT_TOTAL_BYTES)
        ring_bytes /= 2;
    return ring_bytes;
}

/* The size of the message ring, which all CPUs share, when it carries stacks. */
static uint64_t stack_ring_bytes(void)
{
    const uint64_t wanted_bytes = (uint64_t)sysconf(_SC_NPROCESSORS_ONLN) * MIB;
    uint64_t ring_bytes = MIN_STACK_RING_BYTES;
    while (ring_bytes < min_u64(wanted_bytes, MAX_STACK_RING_BYTES))
        ring_bytes *= 2;
    return ring_bytes;
}

/*
 * A CPU's clock, unlike a thread's, costs nothing at a context switch, and also finds those in the
 * target's way.
 */
static void start_ticks(struct bpf_source *bpf)
{
    const struct perf_event_attr attr = {
        .size = sizeof(attr),
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = tick_period_ns(bpf->options.sample_rate_hz),
        .exclude_idle = 1,
    };
    const int result = bpf_attach_to_perf_event(&bpf->bpf, bpf->bpf.skeleton->progs.on_tick, &attr);
    if (result)
        notify(bpf->context->notifier,
               "no samples, as cpu-clock cannot be opened (%s); stacks at waits remain",
               strerror(-result));
}

static void time_faults(struct bpf_source *bpf)
{
    struct kernel_bpf *skeleton = bpf->bpf.skeleton;
    struct perf_event_attr attr = {
        .size = sizeof(attr),
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_PAGE_FAULTS_MIN,
        .sample_period = 1,
    };
    int result = bpf_attach_to_perf_event(&bpf->bpf, skeleton->progs.on_minor_fault_end, &attr);
    attr.config = PERF_COUNT_SW_PAGE_FAULTS_MAJ;
    if (!result)
        result = bpf_attach_to_perf_event(&bpf->bpf, skeleton->progs.on_major_fault_end, &attr);
    if (result) {
        bpf_link__destroy(skeleton->links.on_fault);
        skeleton->links.on_fault = NULL;
        notify(bpf->context->notifier,
               "page faults are not timed, as their perf events cannot be opened (%s)",
               strerror(-result));
    }
}

int bpf_source_new(const struct source_context *context, const struct bpf_options *options,
                   struct source **out, struct error *error)
{
    static const struct source_ops ops = {.start = start,
                                          .drain = drain,
                                          .stop = stop,
                                          .finish = finish,
                                          .free = free_source,
                                          .remark = remark,
                                          .retarget = retarget,
                                          .list_targets = list_targets,
                                          .set_armed = set_armed,
                                          .snapshot_tasks = snapshot_tasks,
                                          .report_pending_losses = report_pending_losses};
    struct bpf_source *bpf = xcalloc(1, sizeof(*bpf));
    bpf->source.ops = &ops;
    bpf->context = context;
    bpf->options = *options;
    bpf->sink = (struct event_sink){add_to_capture, context->capture};
    bpf->bpf.rings.clock_offset_ns = context->clock_offset_ns;

    const bool takes_stacks = options->wait_stacks || options->sample_targets;
    struct bpf_load_options load = {
        .ring_bytes = options->ring_bytes ? options->ring_bytes : default_ring_bytes(),
        .message_ring_bytes = takes_stacks ? stack_ring_bytes() : SMALL_MESSAGE_RING_BYTES,
        .settings =
            {.launched_pid = context->target->launched ? context->target->pids.items[0] : 0,
             .scope = (__u16)context->target->scope,
             .cgroup_hierarchy = (__u16)context->target->cgroup.hierarchy_id,
             .long_wait_ns = options->long_wait_ns,
             .waker_life_ns = max_u64(WAKER_LIFE_NS, options->window_ns),
             /* A flight recorder may get only one slow request, so it does not wait for one. */
             .callee_wait_ns = options->window_ns ? 0 : 2 * options->long_wait_ns,
             .describe_every_ns = options->window_ns / 8,
             .socket_salt = (__u32)(hash_keyed(1) >> 32),
             .signal_vector_bytes = signal_frame_vector_bytes(),
             .follows_sockets = options->follows_sockets,
             .infers_requests = options->infers_requests,
             .waits_only = options->waits_only,
             .wait_stacks = options->wait_stacks,
             .other_stacks = options->other_stacks,
             .reads_arguments = options->reads_arguments,
             .sample_targets = options->sample_targets},
        .notifier = context->notifier,
    };
    bpf_triggers_configure(&load.settings, options->triggers);
    int result = bpf_load(&bpf->bpf, &load, error);
    if (!result && context->alarm)
        result = bpf_triggers_new(context, &bpf->bpf, options->triggers, options->window_ns,
                                  &bpf->triggers, error);
    if (result || (result = bpf_messages_new(context, &bpf->bpf, &bpf->messages, error))) {
        free_source(&bpf->source);
        return result;
    }
    cpu_rings_add_to_copier(&bpf->bpf.rings, context->copier);
    if (options->sample_targets || options->other_stacks)
        start_ticks(bpf);
    time_faults(bpf);
    *out = &bpf->source;
    return 0;
}
