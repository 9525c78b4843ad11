#include "record/membership.h"

#include "base/safe_open.h"
#include "base/text.h"
#include "record/perf/proc.h"
#include "record/recorder_state.h"

#include <sys/stat.h>
#include <time.h>

#define LEAST_POLL_PAUSE_NS (40 * NS_PER_MS)
#define PAUSE_PER_POLL_TIME 100
/* Long enough for a service to restart. */
#define EMPTY_PATIENCE_NS (5 * NS_PER_S)

static uint64_t own_cpu_time_ns(void)
{
    struct timespec time = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

static struct map set_of(const struct id_list *ids)
{
    struct map set = {0};
    vec_foreach(id, ids)
        map_set(&set, *id, true);
    return set;
}

/* systemd and container runtimes remove a cgroup at a restart, and make another in its place. */
static bool renew_cgroup(struct target *target)
{
    struct stat status;
    if (target->scope != TARGET_CGROUP || stat(target->cgroup.directory, &status) != 0 ||
        status.st_ino == target->cgroup.id)
        return false;
    target->cgroup.id = status.st_ino;
    return true;
}

static void keep_followed(const struct code_tracker *code, struct id_list *pids, bool followed)
{
    size_t kept = 0;
    vec_foreach(pid, pids)
        if (code_tracker_is_target(code, *pid, UINT64_MAX) == followed)
            pids->items[kept++] = *pid;
    pids->count = kept;
}

/*
 * Only a process that was followed before the listing can have left, and only one that is not
 * followed after the next drain can have entered: others were forked meanwhile. Gives the number of
 * members.
 */
static size_t find_change(struct recorder *recorder, struct target_change *change)
{
    struct source *sideband = recorder->context.sideband;
    struct id_list followed = {0}, members = {0};
    code_tracker_list_targets(recorder->context.code, &followed);
    struct map was_followed = set_of(&followed);
    target_list_processes(recorder->target, &was_followed, &members);
    struct map is_member = set_of(&members);
    vec_foreach(pid, &followed)
        if (!map_get(&is_member, *pid) && process_can_be_target(*pid))
            *vec_add(&change->left) = *pid;
    vec_foreach(pid, &members)
        if (sideband && !map_get(&was_followed, *pid))
            *vec_add(&change->entered) = *pid;
    const size_t count = members.count;
    map_fini(&is_member);
    map_fini(&was_followed);
    vec_fini(&members);
    vec_fini(&followed);
    return count;
}

/* The sideband comes first, and may turn an entrant down. */
static void tell_sources(struct recorder *recorder, struct target_change *change)
{
    struct source *sideband = recorder->context.sideband;
    if (change->entered.count) {
        sideband->ops->drain(sideband);
        keep_followed(recorder->context.code, &change->entered, false);
    }
    vec_foreach(source, &recorder->sources) {
        if (!change->entered.count && !change->left.count && !change->is_new_cgroup)
            return;
        if ((*source)->ops->retarget)
            (*source)->ops->retarget(*source, change);
        keep_followed(recorder->context.code, &change->entered, true);
    }
}

void membership_follow(struct recorder *recorder, uint64_t now_ns)
{
    struct membership *membership = &recorder->membership;
    if (!target_has_entrants(recorder->target))
        return;
    struct target_change change = {.is_new_cgroup = renew_cgroup(recorder->target)};
    if (now_ns < membership->next_poll_ns && !change.is_new_cgroup)
        return;
    const uint64_t before_ns = own_cpu_time_ns();
    const size_t member_count = find_change(recorder, &change);
    /* One poll that was slow by chance is no reason to be late. */
    const uint64_t cost_ns = own_cpu_time_ns() - before_ns;
    const uint64_t pause_ns = min_u64(cost_ns, membership->poll_cost_ns) * PAUSE_PER_POLL_TIME;
    membership->next_poll_ns = now_ns + max_u64(pause_ns, LEAST_POLL_PAUSE_NS);
    membership->poll_cost_ns = cost_ns;
    membership->has_had_members |= member_count || recorder->target->pids.count;
    if (member_count)
        membership->empty_since_ns = 0;
    else if (membership->has_had_members && !membership->empty_since_ns)
        membership->empty_since_ns = now_ns;
    tell_sources(recorder, &change);
    vec_fini(&change.entered);
    vec_fini(&change.left);
}

/*
 * Watches a target that still runs, and gives its pid; or 0. That is the lowest, which is as a rule
 * a server's main process. A daemon forks and exits twice in a row, so the search goes on until a
 * drain brings no new process.
 */
static uint32_t watch_survivor(struct recorder *recorder)
{
    struct map tried = {0};
    struct id_list pids = {0};
    uint32_t found = 0;
    for (size_t tried_count = SIZE_MAX; !found && tried.count != tried_count;) {
        tried_count = tried.count;
        pids.count = 0;
        recorder_drain(recorder);
        code_tracker_list_targets(recorder->context.code, &pids);
        vec_foreach(source, &recorder->sources)
            if ((*source)->ops->list_targets)
                (*source)->ops->list_targets(*source, &pids);
        vec_sort(&pids, compare_u32_items);
        for (size_t i = 0; i < pids.count && !found; i++) {
            const uint32_t pid = pids.items[i];
            if (!map_get(&tried, pid) &&
                (recorder->membership.survivor_fd = target_watch_process(pid)) >= 0)
                found = pid;
            map_set(&tried, pid, true);
        }
    }
    vec_fini(&pids);
    map_fini(&tried);
    return found;
}

/* A time limit or a trigger says that the user is prepared to wait. */
static bool is_patient(const struct recorder *recorder)
{
    return recorder->options->duration_ns || recorder->options->window_ns;
}

/* A script waits for a launched command, which may leave a daemon that never ends. */
static bool has_survivors_to_record(struct recorder *recorder)
{
    struct membership *membership = &recorder->membership;
    struct target *target = recorder->target;
    if (membership->survivor_fd >= 0 && !target_watch_has_fired(membership->survivor_fd))
        return true;
    membership_fini(membership);
    const uint32_t pid = watch_survivor(recorder);
    target->is_outlived = pid != 0;
    if (!pid || !target->launched || is_patient(recorder))
        return pid != 0;
    struct thread_status status;
    if (proc_thread_status(pid, pid, &status))
        notify(recorder->options->notifier,
               "%s has exited, but left %s (%u) running; to go on recording that, add -d TIME",
               target->command, status.name, pid);
    return false;
}

bool membership_has_ended(struct recorder *recorder, uint64_t now_ns)
{
    const struct target *target = recorder->target;
    const uint64_t empty_since_ns = recorder->membership.empty_since_ns;
    if (!target_has_entrants(target))
        return target_has_ended(target) &&
               (target->scope == TARGET_PROCESSES || !has_survivors_to_record(recorder));
    if (!empty_since_ns || now_ns - empty_since_ns < EMPTY_PATIENCE_NS || is_patient(recorder))
        return false;
    notify(recorder->options->notifier,
           "there has been no process to record for %s; with -d TIME, recording would go on",
           text_duration(EMPTY_PATIENCE_NS).text);
    return true;
}

void membership_fini(struct membership *membership)
{
    close_if_open(membership->survivor_fd);
    membership->survivor_fd = -1;
}
