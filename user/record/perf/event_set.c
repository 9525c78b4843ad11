#include "record/perf/event_set.h"

#include "base/descriptors.h"
#include "base/kernel_pages.h"
#include "base/map.h"
#include "record/perf/clone_fence.h"
#include "record/perf/failure.h"
#include "record/perf/features.h"
#include "record/perf/proc.h"
#include "record/source/time_slice.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

/* A process that keeps making threads never gives the same list twice. */
#define MAX_SCANS 4
#define SMALLEST_RING_BYTES (16 * KIB)

struct opening {
    struct perf_set *set;
    struct perf_set_options options; /* with the sizes being tried */
    bool late;                       /* opening threads that appeared after the first listing */
    const struct id_list *pids;      /* the processes to open; NULL for all targets */
    bool mapping_failed;
    uint32_t pid; /* being opened; 0 for the machine */
};

static int open_event(struct perf_set *set, pid_t tid, int cpu)
{
    for (;;) {
        const int fd = set->reach == REACH_CGROUP
                           ? perf_open_on_cgroup(&set->attr, set->cgroup_directory, cpu)
                           : perf_open(&set->attr, tid, cpu);
        if (!(fd == -EINVAL && perf_drop_optional_feature(&set->attr)) &&
            !(fd == -EMFILE && descriptors_raise_limit()))
            return fd;
    }
}

static int map_rings(struct opening *opening, struct perf_cpu *cpu, int fd)
{
    const struct perf_set_options *options = &opening->options;
    kernel_pages_warm(options->data_bytes);
    int result = perf_ring_map(&cpu->ring, fd, options->data_bytes);
    cpu->ring.stack_room_bytes = options->attr.sample_stack_user;
    if (!result && options->aux_bytes)
        result = aux_ring_map(&cpu->aux, &cpu->ring, options->aux_bytes, options->aux_overwrite);
    opening->mapping_failed = result != 0;
    if (!result && options->wake)
        result = perf_ring_watch(&cpu->ring, opening->set->context->epoll_fd);
    return result;
}

/* A descendant may be another user's, as under sudo. The sideband tells of those. */
static bool may_leave_out(const struct opening *opening)
{
    return opening->pid && !opening->options.only_pid &&
           opening->set->context->target->scope != TARGET_PROCESSES &&
           !target_names(opening->set->context->target, opening->pid);
}

static bool needs_filter(const struct opening *opening)
{
    const struct perf_set *set = opening->set;
    return set->reach == REACH_MACHINE && !opening->options.machine_wide &&
           set->attr.sample_period && set->context->has_sample_filter;
}

static int open_on_every_cpu(struct opening *opening, pid_t tid)
{
    struct perf_set *set = opening->set;
    vec_foreach(cpu, &set->cpus) {
        const int fd = open_event(set, tid, cpu->number);
        if (fd == -ESRCH || ((fd == -EACCES || fd == -EPERM) && may_leave_out(opening)))
            return 0;
        /* The CPU has gone offline; or the thread has inherited this event, an exclusive one. */
        if (fd == -ENODEV || ((fd == -EBUSY || fd == -ENOSPC) && opening->late))
            continue;
        if (fd < 0)
            return fd;
        if (descriptor_is_spare(fd)) {
            close(fd);
            return -EMFILE;
        }
        *vec_add(&cpu->fds) = fd;
        if (needs_filter(opening) &&
            ioctl(fd, PERF_EVENT_IOC_SET_BPF, set->context->sample_filter_fd))
            return -errno;
        if (opening->late && !set->first_late_id &&
            ioctl(fd, PERF_EVENT_IOC_ID, &set->first_late_id))
            return -errno;
        if (cpu->fds.count > 1) {
            if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, cpu->ring.fd) ||
                (set->is_enabled && ioctl(fd, PERF_EVENT_IOC_ENABLE, 0)))
                return -errno;
            continue;
        }
        const int result = map_rings(opening, cpu, fd);
        if (result)
            return result;
    }
    return 0;
}

static void list_processes(const struct perf_set *set, struct id_list *pids)
{
    if (set->only_pid)
        *vec_add(pids) = set->only_pid;
    else
        target_list_processes(set->context->target, NULL, pids);
}

static int open_on_unseen_threads(struct opening *opening, struct map *seen,
                                  struct time_slice *slice)
{
    struct id_list tids = {0};
    proc_list_threads(opening->pid, &tids);
    int result = 0;
    for (size_t i = 0; i < tids.count && !result; i++) {
        if (!map_get(seen, tids.items[i]))
            result = open_on_every_cpu(opening, (pid_t)tids.items[i]);
        map_set(seen, tids.items[i], true);
        time_slice_check(slice);
    }
    vec_fini(&tids);
    return result;
}

/*
 * A thread or process that appears meanwhile has inherited the events of all, some or none of the
 * CPUs, according to how far we had come with its creator, and the kernel does not tell which. So
 * it gets its own too, and is_duplicate sorts that out.
 */
static int open_on_processes(struct opening *opening)
{
    struct map seen = {0};
    struct id_list pids = {0};
    int result = 0;
    struct time_slice slice = time_slice_begin();
    for (int scan = 0; scan < MAX_SCANS && !result; scan++) {
        const size_t seen_before = seen.count;
        opening->late |= scan > 0;
        pids.count = 0;
        if (opening->pids)
            id_list_append(&pids, opening->pids);
        else
            list_processes(opening->set, &pids);
        for (size_t i = 0; i < pids.count && !result; i++) {
            opening->pid = pids.items[i];
            result = open_on_unseen_threads(opening, &seen, &slice);
        }
        if (seen.count == seen_before)
            break;
    }
    vec_fini(&pids);
    map_fini(&seen);
    return result;
}

/* Gives each CPU's rings to an event on our own thread, as there may be no target yet. */
static int open_anchors(struct opening *opening)
{
    struct perf_set *set = opening->set;
    set->attr.inherit = 0;
    const int result = open_on_every_cpu(opening, 0);
    set->attr.inherit = 1;
    vec_foreach(cpu, &set->cpus)
        cpu->has_anchor = cpu->fds.count > 0;
    return result;
}

static struct perf_event_attr complete_attr(const struct perf_set_options *options,
                                            const struct perf_set *set)
{
    const struct target *target = set->context->target;
    struct perf_event_attr attr = options->attr;
    attr.disabled = 1;
    attr.sample_id_all = 1;
    attr.sample_type |= PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_IDENTIFIER;
    attr.read_format = PERF_FORMAT_LOST;
    attr.clockid = attr.use_clockid ? attr.clockid : CLOCK_MONOTONIC;
    attr.use_clockid = 1;
    attr.build_id = attr.build_id && perf_has_safe_build_ids();
    attr.watermark = 1;
    if (!attr.wakeup_watermark)
        attr.wakeup_watermark = (uint32_t)(options->data_bytes / 4);
    attr.aux_watermark = options->aux_overwrite ? 0 : (uint32_t)(options->aux_bytes / 4);
    attr.exclude_idle = set->reach != REACH_THREADS && attr.sample_period && !options->aux_bytes;
    if (set->reach == REACH_THREADS) {
        attr.inherit = 1;
        attr.inherit_thread = target->scope == TARGET_PROCESSES;
        attr.enable_on_exec = target->launched && !options->only_pid;
    }
    return attr;
}

static void forget_unused_cpus(struct perf_set *set)
{
    size_t kept = 0;
    vec_foreach(cpu, &set->cpus)
        if (cpu->fds.count)
            set->cpus.items[kept++] = *cpu;
    set->cpus.count = kept;
}

static int try_open(struct opening *opening)
{
    struct perf_set *set = opening->set;
    set->attr = complete_attr(&opening->options, set);
    set->first_late_id = opening->pid = 0;
    opening->mapping_failed = opening->late = false;

    struct id_list online = {0};
    proc_list_online_cpus(&online);
    vec_foreach(number, &online)
        *vec_add(&set->cpus) = (struct perf_cpu){.number = (uint16_t)*number};
    vec_fini(&online);

    int result = 0;
    if (set->reach != REACH_THREADS)
        result = open_on_every_cpu(opening, -1);
    else if (!set->only_pid && target_has_entrants(set->context->target))
        result = open_anchors(opening);
    if (!result && set->reach == REACH_THREADS)
        result = open_on_processes(opening);
    forget_unused_cpus(set);
    if (!result && !set->cpus.count)
        result = -ESRCH;
    if (result)
        perf_set_close(set);
    return result;
}

static bool shrink_rings(struct perf_set_options *options)
{
    if (options->aux_fallback_bytes && options->aux_fallback_bytes < options->aux_bytes)
        options->aux_bytes = options->aux_fallback_bytes;
    else if (options->aux_bytes > max_u64(options->data_bytes, SMALLEST_RING_BYTES))
        options->aux_bytes /= 2;
    else if (options->data_bytes > SMALLEST_RING_BYTES)
        options->data_bytes /= 2;
    else
        return false;
    return true;
}

static int explain_failure(const struct opening *opening, int code, struct error *error)
{
    const struct perf_failure failure = {&opening->options, opening->set->reach, opening->pid,
                                         opening->mapping_failed};
    return perf_explain_failure(&failure, code, error);
}

/* If not, it is the events on threads that fail, and so tell the user. */
static bool may_have_targets(const struct target *target)
{
    vec_foreach(pid, &target->pids)
        if (process_can_be_target(*pid))
            return true;
    return target_has_entrants(target);
}

static enum perf_reach choose_reach(const struct source_context *context,
                                    const struct perf_set_options *options)
{
    if (options->machine_wide)
        return REACH_MACHINE;
    if (options->cgroup_directory)
        return REACH_CGROUP;
    if (options->only_pid || options->aux_bytes)
        return REACH_THREADS;
    const enum perf_reach exact = perf_reach_of(context->target);
    const bool may_widen =
        options->attr.sample_period ? context->has_sample_filter : perf_may_span_machine();
    return exact == REACH_THREADS && may_widen && may_have_targets(context->target) ? REACH_MACHINE
                                                                                    : exact;
}

int perf_set_open(struct perf_set *set, const struct source_context *context,
                  const struct perf_set_options *options, struct error *error)
{
    *set = (struct perf_set){.context = context,
                             .only_pid = options->only_pid,
                             .what = options->what,
                             .reach = choose_reach(context, options),
                             .cgroup_directory = options->cgroup_directory
                                                     ? options->cgroup_directory
                                                     : context->target->cgroup.directory};
    struct opening opening = {.set = set, .options = *options};
    int shortage = 0;
    /* The watermarks are fixed at the open, so smaller rings need new events. */
    for (int result; (result = try_open(&opening)); shortage = -result)
        if (!opening.mapping_failed || (result != -EPERM && result != -ENOMEM) ||
            !shrink_rings(&opening.options))
            return explain_failure(&opening, -result, error);
    if (shortage) {
        const struct perf_set_options *got = &opening.options;
        notify(context->notifier, "the rings for %s hold %" PRIu64 "K, not %" PRIu64 "K: %s",
               options->what, (got->aux_bytes ? got->aux_bytes : got->data_bytes) / KIB,
               (options->aux_bytes ? options->aux_bytes : options->data_bytes) / KIB,
               perf_memory_advice(shortage));
    }
    return 0;
}

void perf_set_close(struct perf_set *set)
{
    vec_foreach(cpu, &set->cpus) {
        aux_ring_unmap(&cpu->aux);
        perf_ring_unmap(&cpu->ring);
        struct time_slice slice = time_slice_begin();
        vec_foreach(fd, &cpu->fds) {
            close(*fd);
            time_slice_check(&slice);
        }
        vec_fini(&cpu->fds);
    }
    vec_fini(&set->cpus);
}

static uint64_t read_lost_count(int fd)
{
    struct {
        uint64_t value;
        uint64_t lost;
    } counts;
    return read(fd, &counts, sizeof(counts)) == sizeof(counts) ? counts.lost : 0;
}

/* An event reports POLLHUP once every thread that had or inherited it has exited. */
static void close_events(struct perf_set *set, bool only_abandoned)
{
    struct time_slice slice = time_slice_begin();
    vec_foreach(cpu, &set->cpus) {
        size_t kept = 1;
        for (size_t i = 1; i < cpu->fds.count; i++) {
            struct pollfd state = {.fd = cpu->fds.items[i]};
            if (only_abandoned && poll(&state, 1, 0) != 1) {
                cpu->fds.items[kept++] = state.fd;
                continue;
            }
            cpu->closed_count += read_lost_count(state.fd);
            close(state.fd);
            time_slice_check(&slice);
        }
        cpu->fds.count = kept;
    }
}

static void open_later(struct perf_set *set, const struct id_list *pids)
{
    struct opening opening = {
        .set = set, .options = {.what = set->what}, .late = pids != NULL, .pids = pids};
    const int result = pids ? open_on_processes(&opening) : open_on_every_cpu(&opening, -1);
    if (!result || set->has_missed_entrants)
        return;
    struct error error;
    explain_failure(&opening, -result, &error);
    notify(set->context->notifier, "some new targets are left out: %s", error.message);
    set->has_missed_entrants = true;
}

void perf_set_retarget(struct perf_set *set, const struct target_change *change)
{
    if (set->reach == REACH_CGROUP && change->is_new_cgroup) {
        close_events(set, false);
        open_later(set, NULL);
    } else if (set->reach == REACH_THREADS && change->entered.count) {
        close_events(set, true);
        open_later(set, &change->entered);
    }
}

void perf_set_reopen(struct perf_set *set, const struct id_list *pids)
{
    close_events(set, false);
    open_later(set, pids);
}

void perf_set_add_to_copier(const struct perf_set *set, bool is_rationed)
{
    vec_foreach(cpu, &set->cpus)
        copier_add(set->context->copier,
                   (struct copied_ring){&cpu->ring.spool, cpu->ring.fd, is_rationed});
}

void perf_cpu_set_paused(const struct perf_cpu *cpu, bool paused)
{
    ioctl(cpu->ring.fd, PERF_EVENT_IOC_PAUSE_OUTPUT, paused);
}

int perf_cpu_enable(const struct perf_cpu *cpu)
{
    struct time_slice slice = time_slice_begin();
    for (size_t i = cpu->has_anchor; i < cpu->fds.count; i++) {
        if (ioctl(cpu->fds.items[i], PERF_EVENT_IOC_ENABLE, 0))
            return -errno;
        if (!cpu->aux.data)
            time_slice_check(&slice);
    }
    return 0;
}

static int enable_all(const struct perf_set *set, struct error *error)
{
    vec_foreach(cpu, &set->cpus) {
        const int result = perf_cpu_enable(cpu);
        if (result)
            return error_set(error, -result, "cannot enable a perf event on CPU %u: %s",
                             cpu->number, strerror(-result));
    }
    return 0;
}

static void fence_threads(const struct perf_set *set, struct clone_fence *fence)
{
    struct id_list pids = {0};
    if (set->reach == REACH_THREADS)
        list_processes(set, &pids);
    vec_foreach(pid, &pids)
        clone_fence_add(fence, *pid, &set->attr);
    vec_fini(&pids);
}

int perf_set_start(struct perf_set *set, struct error *error)
{
    const uint64_t now_ns = clock_now_ns();
    vec_foreach(cpu, &set->cpus)
        cpu->last_time_ns = now_ns;
    set->is_enabled = true;
    if (set->attr.enable_on_exec)
        return 0;
    struct clone_fence fence = {0};
    fence_threads(set, &fence);
    /* A thread being created during the first pass can copy the state "disabled" and miss it. */
    int result = enable_all(set, error);
    clone_fence_wait(&fence);
    if (!result)
        result = enable_all(set, error);
    clone_fence_close(&fence);
    return result;
}

void perf_cpu_disable(const struct perf_cpu *cpu)
{
    struct time_slice slice = time_slice_begin();
    for (size_t i = 0; i < cpu->fds.count; i++) {
        ioctl(cpu->fds.items[i], PERF_EVENT_IOC_DISABLE, 0);
        if (!cpu->aux.data) /* which would be overwritten meanwhile */
            time_slice_check(&slice);
    }
}

void perf_set_freeze(struct perf_set *set, uint16_t first_cpu)
{
    set->is_enabled = false;
    vec_foreach(cpu, &set->cpus)
        if (cpu->number == first_cpu)
            perf_cpu_disable(cpu);
    vec_foreach(cpu, &set->cpus)
        if (cpu->number != first_cpu)
            perf_cpu_disable(cpu);
}

/*
 * A thread that is being created can copy the state "enabled" and miss the ioctl, and may pass that
 * state on before the next pass comes to it. So passes go on until one has met no new thread.
 * That one is needed too, as /proc does not list a thread while it is being created.
 */
void perf_set_catch_new_threads(struct perf_set *set)
{
    struct clone_fence fence = {0};
    for (int scan = 0; scan < MAX_SCANS; scan++) {
        const size_t known_count = fence.tids.count;
        fence_threads(set, &fence);
        if (!fence.tids.count)
            break;
        clone_fence_wait(&fence);
        perf_set_freeze(set, CPU_UNKNOWN);
        if (fence.tids.count == known_count)
            break;
    }
    clone_fence_close(&fence);
}

void perf_set_disable(struct perf_set *set)
{
    perf_set_freeze(set, CPU_UNKNOWN);
    perf_set_catch_new_threads(set);
}

/*
 * A thread with a late event may have an inherited one as well, and then the two take turns in
 * the ring: keep the one that spoke first. An id that comes twice on its own is no such twin, but
 * a new owner of the thread id.
 */
static bool is_duplicate(const struct perf_set *set, struct perf_cpu *cpu,
                         const struct perf_origin *origin)
{
    if (origin->tid == cpu->run.tid && origin->id != cpu->run.id &&
        origin->id != cpu->run.dropped_id &&
        max_u64(origin->id, cpu->run.id) >= set->first_late_id) {
        cpu->run.dropped_id = origin->id;
        return true;
    }
    cpu->run.tid = origin->tid;
    cpu->run.id = origin->id;
    cpu->run.dropped_id = 0;
    return false;
}

bool perf_set_next(const struct perf_set *set, struct perf_cpu *cpu, struct perf_record *record)
{
    for (struct cursor bytes; perf_ring_next(&cpu->ring, &bytes);) {
        if (!perf_record_parse(&set->attr, bytes, record))
            continue;
        if (record->type == PERF_RECORD_SWITCH_CPU_WIDE)
            record->type = PERF_RECORD_SWITCH;
        record->origin.cpu = cpu->number;
        record->origin.time_ns += (uint64_t)set->context->clock_offset_ns;
        /* A presumed loss is either told by the very next record, or did not happen. */
        if (!(set->attr.read_format & PERF_FORMAT_LOST) && cpu->pending_count)
            cpu->pending_count = record->type == PERF_RECORD_LOST ? record->lost.count : 0;
        if (record->type == PERF_RECORD_LOST) {
            const uint64_t known = min_u64(record->lost.count, cpu->pending_count);
            cpu->pending_count -= known;
            record->lost.count -= known;
            cpu->lost_count += record->lost.count;
            if (known && !record->lost.count)
                continue;
            return true;
        }
        cpu->last_time_ns = record->origin.time_ns;
        /* An event with an AUX ring is exclusive, so no thread has two. */
        if (!set->first_late_id || cpu->aux.data || !is_duplicate(set, cpu, &record->origin))
            return true;
    }
    return false;
}

static uint64_t read_unreported_loss(const struct perf_cpu *cpu)
{
    uint64_t total = cpu->closed_count;
    for (size_t i = 0; i < cpu->fds.count; i++)
        total += read_lost_count(cpu->fds.items[i]);
    return sub_or_zero(total, cpu->lost_count);
}

static uint64_t presume_unreported_loss(const struct perf_set *set, const struct perf_cpu *cpu)
{
    if (cpu->pending_count || !perf_ring_ends_full(&cpu->ring))
        return 0;
    vec_foreach(other, &set->cpus)
        if (other->pending_count) /* the user has been told already */
            return 1;
    notify(set->context->notifier, "a perf ring was full at the end; its gap counts as one lost "
                                   "record, as the true number needs Linux 6.0");
    return 1;
}

uint64_t perf_set_unreported_loss(const struct perf_set *set, struct perf_cpu *cpu)
{
    const uint64_t count = set->attr.read_format & PERF_FORMAT_LOST
                               ? read_unreported_loss(cpu)
                               : presume_unreported_loss(set, cpu);
    cpu->lost_count += count;
    cpu->pending_count += count;
    return count;
}
