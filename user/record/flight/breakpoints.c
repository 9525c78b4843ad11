#include "record/flight/breakpoints.h"

#include "record/code/process_files.h"
#include "record/flight/loader_steps.h"
#include "record/perf/sampler.h"

#include <errno.h>
#include <linux/hw_breakpoint.h>
#include <poll.h>

/* Room for three hits. A full ring wakes no one, so a hot function cannot flood the recorder. */
#define HIT_RING_BYTES (32 * KIB)
/*
 * Each hit costs the target a debug exception. So code that is hit as soon as it is watched rests,
 * if that happens twice in a row: once can be chance, and a rest would lose a rare function's hit.
 */
#define HOT_NS NS_PER_MS
#define REST_NS NS_PER_S
#define EVERY_RECORD 1
#define TRIAL_ADDRESS 0x1000

/* In every thread of one process, and in those that it makes, until they exec. */
struct breakpoint {
    struct trigger_site *site;
    uint32_t pid;
    uint64_t address;
    uint64_t mapped_ns; /* when the site was known to be there */
    struct perf_set set;
};

struct breakpoints {
    const struct source_context *context;
    const struct trigger_sites *sites;
    VEC(struct breakpoint) list;
    struct stack_writer stacks;
    uint64_t armed_ns; /* or 0 */
    uint64_t rests_until_ns;
    bool was_hit_at_once; /* the last time that they were armed */
    bool has_scanned;
    int result; /* of the first breakpoint that could not be set */
    struct error error;
    bool has_warned;
};

size_t breakpoints_needed(const struct trigger_sites *sites, const struct target *target)
{
    size_t most = 0;
    vec_foreach(pid, &target->pids) {
        size_t count = 0;
        vec_foreach(site, &sites->list)
            count += probe_file_has_user((*site)->file, *pid);
        most = max_u64(most, count);
    }
    return most;
}

static int open_breakpoint(const struct source_context *context, struct breakpoint *breakpoint,
                           struct error *error)
{
    struct perf_set_options options = {
        .what = "a trigger's hardware breakpoint",
        .attr = {.type = PERF_TYPE_BREAKPOINT,
                 .bp_type = HW_BREAKPOINT_X,
                 .bp_addr = breakpoint->address,
                 .bp_len = sizeof(long),
                 .sample_period = 1,
                 .sample_type = PERF_SAMPLE_REGS_USER,
                 .exclude_kernel = 1,
                 .exclude_hv = 1,
                 .remove_on_exec = 1,
                 .wakeup_watermark = EVERY_RECORD},
        .only_pid = breakpoint->pid,
        .data_bytes = HIT_RING_BYTES,
    };
    const int result = sampler_open_with_stacks(&breakpoint->set, context, &options, error);
    if (result != -ENOSPC)
        return result;
    return error_set(error, ENOSPC,
                     "process %u has no debug register left for --trigger %s: there are %d, and a "
                     "debugger or another tracer may hold some; set fewer triggers, or run as "
                     "root, which can use uprobes",
                     breakpoint->pid, breakpoint->site->spec, DEBUG_REGISTERS);
}

/* Watches every event's descriptor, since one whose threads have exited stops signalling. */
static int watch(const struct source_context *context, const struct perf_set *set,
                 struct error *error)
{
    vec_foreach(cpu, &set->cpus) {
        vec_foreach(fd, &cpu->fds) {
            const int result = alarm_watch_cpu(context->alarm, *fd, cpu->number);
            if (result)
                return error_set(error, -result,
                                 "cannot wait for a breakpoint (%s); raise "
                                 "fs.epoll.max_user_watches",
                                 strerror(-result));
        }
    }
    return 0;
}

/* This fails only for an event that has gone with its thread. */
static void enable(struct breakpoint *breakpoint)
{
    struct error unused;
    perf_set_start(&breakpoint->set, &unused);
}

static void add(struct breakpoints *breakpoints, struct breakpoint breakpoint)
{
    struct error error;
    int result = open_breakpoint(breakpoints->context, &breakpoint, &error);
    if (!result && (result = watch(breakpoints->context, &breakpoint.set, &error)))
        perf_set_close(&breakpoint.set);
    if (!result) {
        if (breakpoints->armed_ns)
            enable(&breakpoint);
        *vec_add(&breakpoints->list) = breakpoint;
    } else if (result != -ESRCH && !breakpoints->result) {
        breakpoints->result = result;
        breakpoints->error = error;
    }
}

/* One hit disarms them all, and the rest are discarded. */
static void read_hits(struct breakpoints *breakpoints, struct breakpoint *breakpoint)
{
    vec_foreach(cpu, &breakpoint->set.cpus) {
        perf_ring_begin(&cpu->ring);
        for (struct perf_record record; perf_set_next(&breakpoint->set, cpu, &record);) {
            if (record.type != PERF_RECORD_SAMPLE || !breakpoints->armed_ns ||
                record.origin.time_ns < breakpoints->armed_ns)
                continue;
            /* A process that has left the cgroup may have inherited the event. */
            struct stack_copy user;
            struct raw_stack stack = sampler_stack_of(&breakpoint->set, &record, &user);
            if (breakpoints->context->target->scope != TARGET_TREES &&
                !stack_writer_is_of_target(&breakpoints->stacks, &stack))
                continue;
            const bool is_hit_at_once = record.origin.time_ns < breakpoints->armed_ns + HOT_NS;
            if (is_hit_at_once && breakpoints->was_hit_at_once)
                breakpoints->rests_until_ns = record.origin.time_ns + REST_NS;
            breakpoints->was_hit_at_once = is_hit_at_once;
            breakpoints_set_armed(breakpoints, false);
            trigger_site_report(breakpoint->site, &breakpoints->stacks, &stack, 0);
        }
    }
}

static void remove_at(struct breakpoints *breakpoints, size_t index)
{
    struct breakpoint *breakpoint = &breakpoints->list.items[index];
    read_hits(breakpoints, breakpoint);
    perf_set_close(&breakpoint->set);
    *breakpoint = *vec_last(&breakpoints->list);
    breakpoints->list.count--;
}

/* A perf event reports POLLHUP once every thread that had or inherited it has exited. */
static bool is_abandoned(const struct breakpoint *breakpoint)
{
    vec_foreach(cpu, &breakpoint->set.cpus) {
        vec_foreach(fd, &cpu->fds) {
            struct pollfd state = {.fd = *fd};
            if (poll(&state, 1, 0) != 1)
                return false;
        }
    }
    return true;
}

static struct breakpoint *find(const struct breakpoints *breakpoints,
                               const struct trigger_site *site, uint32_t pid)
{
    vec_foreach(breakpoint, &breakpoints->list)
        if (breakpoint->site == site && breakpoint->pid == pid)
            return breakpoint;
    return NULL;
}

/* Brings one site up to date with a mapping, which may hold it or have displaced it. */
static bool follow(struct breakpoints *breakpoints, struct trigger_site *site,
                   const struct code_mapping *mapping)
{
    const struct breakpoint *old = find(breakpoints, site, mapping->pid);
    const uint64_t mapped_ns = mapping->time_ns ? mapping->time_ns : clock_now_ns();
    if (old && old->mapped_ns >= mapped_ns)
        return false;
    const uint64_t distance = site->offset - mapping->offset;
    const bool holds = distance < mapping->size_bytes && probe_file_is_mapped(site->file, mapping);
    const uint64_t address = mapping->address + distance;
    if (old && holds && old->address == address && !is_abandoned(old))
        return false;
    if (old && (holds || old->address - mapping->address < mapping->size_bytes))
        remove_at(breakpoints, (size_t)(old - breakpoints->list.items));
    if (!holds)
        return false;
    for (size_t i = breakpoints->list.count; i--;)
        if (is_abandoned(&breakpoints->list.items[i]))
            remove_at(breakpoints, i);
    add(breakpoints,
        (struct breakpoint){
            .site = site, .pid = mapping->pid, .address = address, .mapped_ns = mapped_ns});
    return true;
}

bool breakpoints_follow(struct breakpoints *breakpoints, const struct code_mapping *mapping)
{
    bool is_new = false;
    vec_foreach(site, &breakpoints->sites->list)
        is_new |= follow(breakpoints, *site, mapping);
    return is_new;
}

static void take_mapping(void *context, struct code_mapping *mapping)
{
    breakpoints_follow(context, mapping);
}

static void scan_targets(struct breakpoints *breakpoints)
{
    breakpoints->has_scanned = true;
    vec_foreach(pid, &breakpoints->context->target->pids)
        process_each_mapping(*pid, take_mapping, breakpoints);
}

static void warn_once(struct breakpoints *breakpoints)
{
    if (!breakpoints->result || breakpoints->has_warned)
        return;
    notify(breakpoints->context->notifier, "a trigger may miss hits: %s",
           breakpoints->error.message);
    breakpoints->has_warned = true;
}

void breakpoints_drain(struct breakpoints *breakpoints)
{
    vec_foreach(breakpoint, &breakpoints->list)
        read_hits(breakpoints, breakpoint);
    warn_once(breakpoints);
}

/* Its children that stay keep the event that they inherited, so only one without any is closed. */
void breakpoints_retarget(struct breakpoints *breakpoints, const struct target_change *change)
{
    vec_foreach(pid, &change->left) {
        struct id_list family = {0};
        *vec_add(&family) = *pid;
        processes_add_descendants(&family);
        for (size_t i = breakpoints->list.count; family.count == 1 && i--;)
            if (breakpoints->list.items[i].pid == *pid)
                remove_at(breakpoints, i);
        vec_fini(&family);
    }
}

void breakpoints_set_armed(struct breakpoints *breakpoints, bool armed)
{
    if (armed && (breakpoints->armed_ns || clock_now_ns() < breakpoints->rests_until_ns))
        return;
    breakpoints->armed_ns = armed ? clock_now_ns() : 0;
    vec_foreach(breakpoint, &breakpoints->list) {
        if (armed)
            enable(breakpoint);
        else
            perf_set_disable(&breakpoint->set);
    }
}

/* The exec itself maps the program, so only libraries are waited for. */
static bool watch_linked_files(void *context)
{
    struct breakpoints *breakpoints = context;
    scan_targets(breakpoints);
    vec_foreach(site, &breakpoints->sites->list)
        if (!(*site)->file->is_late && !(*site)->file->is_program &&
            !find(breakpoints, *site, breakpoints->context->target->pids.items[0]))
            return breakpoints->result != 0;
    return true;
}

static void name_unwatched(const struct breakpoints *breakpoints)
{
    const struct target *target = breakpoints->context->target;
    if (breakpoints->result || target_has_ended(target))
        return;
    vec_foreach(site, &breakpoints->sites->list)
        vec_foreach(pid, &(*site)->file->pids)
            if (!(*site)->file->is_late && !find(breakpoints, *site, *pid) && process_exists(*pid))
                notify(breakpoints->context->notifier,
                       "%s cannot fire until process %u maps %s; if it uses another copy, give "
                       "PATH:FUNCTION",
                       (*site)->spec, *pid, module_path((*site)->file->module));
}

void breakpoints_launch(struct breakpoints *breakpoints)
{
    const struct source_context *context = breakpoints->context;
    const int result = loader_steps_follow(context->target, watch_linked_files, breakpoints);
    if (result && !target_has_ended(context->target))
        notify(context->notifier,
               "the triggers may miss the first 50 ms of %s, as ptrace is refused (%s); with "
               "--kernel they miss nothing",
               context->target->command, strerror(-result));
    else if (breakpoints->has_scanned)
        name_unwatched(breakpoints);
}

/* A launched command has no addresses yet, so trial breakpoints test for free registers. */
static int try_registers(const struct breakpoints *breakpoints, struct error *error)
{
    const struct source_context *context = breakpoints->context;
    VEC(struct breakpoint) trials = {0};
    int result = 0;
    for (size_t i = 0; !result && i < breakpoints->sites->list.count; i++) {
        *vec_add(&trials) = (struct breakpoint){.site = breakpoints->sites->list.items[i],
                                                .pid = context->target->pids.items[0],
                                                .address = TRIAL_ADDRESS};
        result = open_breakpoint(context, vec_last(&trials), error);
    }
    vec_foreach(trial, &trials)
        perf_set_close(&trial->set);
    vec_fini(&trials);
    return result;
}

int breakpoints_new(const struct source_context *context, const struct trigger_sites *sites,
                    struct breakpoints **out, struct error *error)
{
    struct breakpoints *breakpoints = xmalloc(sizeof(*breakpoints));
    *breakpoints =
        (struct breakpoints){.context = context, .sites = sites, .stacks.context = context};
    int result = context->target->launched ? try_registers(breakpoints, error) : 0;
    if (!result && !context->target->launched) {
        scan_targets(breakpoints);
        name_unwatched(breakpoints);
        if ((result = breakpoints->result))
            *error = breakpoints->error;
    }
    if (result) {
        breakpoints_free(breakpoints);
        return result;
    }
    *out = breakpoints;
    return 0;
}

void breakpoints_free(struct breakpoints *breakpoints)
{
    if (!breakpoints)
        return;
    vec_foreach(breakpoint, &breakpoints->list)
        perf_set_close(&breakpoint->set);
    vec_fini(&breakpoints->list);
    free(breakpoints);
}
