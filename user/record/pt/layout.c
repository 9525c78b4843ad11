#include "record/pt/layout.h"

#include "base/threads.h"
#include "pt/timing.h"
#include "record/perf/features.h"
#include "record/perf/proc.h"
#include "record/source/time_slice.h"
#include "record/target/cgroup_tree.h"

#include <stdio.h>
#include <unistd.h>

/* A third of a microsecond, which is less than it takes to switch from one task to another. */
#define LONGEST_USEFUL_MTC_PERIOD 3

/* In the v2 hierarchy; "" for its root. False if the process has gone, or is in none that we see.
 */
static bool read_cgroup(uint32_t pid, char path[PATH_MAX])
{
    char file[64];
    char text[2 * PATH_MAX] = "\n";
    snprintf(file, sizeof(file), "/proc/%u/cgroup", pid);
    proc_read_text(file, text + 1, sizeof(text) - 1);
    const char *line = strstr(text, "\n0::/");
    if (!line)
        return false;
    line += strlen("\n0::");
    snprintf(path, PATH_MAX, "%s", strcmp(line, "/") == 0 ? "" : line);
    return true;
}

static bool is_within(const char *path, const char *ancestor)
{
    const size_t length = strlen(ancestor);
    return strncmp(path, ancestor, length) == 0 && (!path[length] || path[length] == '/');
}

static bool may_hold_us(const struct cgroup_ref *cgroup)
{
    char own[PATH_MAX];
    return !cgroup->is_v2 || !read_cgroup((uint32_t)getpid(), own) ||
           strcmp(cgroup->path, "/") == 0 || is_within(own, cgroup->path);
}

/* Threads may be spread over the cgroups below their process's. */
static bool is_threaded(const char *directory)
{
    char type[32];
    char *file = xasprintf("%s/cgroup.type", directory);
    proc_read_text(file, type, sizeof(type));
    free(file);
    return strcmp(type, "threaded") == 0;
}

/* The lowest cgroup that holds all those processes. False if there is none that we can open. */
static bool find_common_cgroup(const struct id_list *pids, char directory[PATH_MAX], bool *is_top)
{
    char common[PATH_MAX];
    char path[PATH_MAX];
    bool has_any = false;
    struct time_slice slice = time_slice_begin();
    vec_foreach(pid, pids) {
        time_slice_check(&slice);
        if (!read_cgroup(*pid, path) || !process_can_be_target(*pid))
            continue;
        if (strncmp(path, "/..", 3) == 0) /* outside our cgroup namespace */
            return false;
        if (!has_any)
            memcpy(common, path, sizeof(common));
        has_any = true;
        while (!is_within(path, common))
            *strrchr(common, '/') = '\0';
    }
    struct cgroup_hierarchies hierarchies = {0};
    cgroup_hierarchies_read(&hierarchies, "");
    const struct cgroup_hierarchy *v2 = cgroup_hierarchy_with(&hierarchies, "");
    const bool is_found = has_any && v2 && is_within(common, v2->top_path) &&
                          snprintf(directory, PATH_MAX, "%s%s", v2->directory,
                                   common + strlen(v2->top_path)) < PATH_MAX;
    while (is_found && strlen(directory) > strlen(v2->directory) && is_threaded(directory))
        *strrchr(directory, '/') = '\0';
    *is_top = is_found && strcmp(directory, v2->directory) == 0;
    cgroup_hierarchies_fini(&hierarchies);
    return is_found;
}

/* A service mostly has a cgroup to itself, and an event on that is off while others run. */
static void surround(struct pt_layout *layout, const struct target *target,
                     const struct id_list *pids)
{
    bool is_top = false;
    const bool has_cgroup = !target_has_entrants(target) &&
                            find_common_cgroup(pids, layout->cgroup_directory, &is_top) &&
                            perf_may_span_cgroup(layout->cgroup_directory);
    if ((!has_cgroup || is_top) && perf_sees_every_task() && perf_may_span_machine())
        layout->reach = REACH_MACHINE;
    else
        layout->reach = has_cgroup ? REACH_CGROUP : REACH_THREADS;
}

struct pt_layout pt_layout_choose(const struct source_context *context, const struct pt_pmu *pmu,
                                  uint64_t config, bool traces_kernel)
{
    const struct target *target = context->target;
    const bool has_fine_mtc =
        pt_config_has(pmu, config, PT_TERM_MTC) && pmu->setup.tsc_art_numerator &&
        pmu->setup.tsc_art_denominator &&
        mtc_period_of(&(struct pt_setup){.config = config}) <= LONGEST_USEFUL_MTC_PERIOD;
    struct pt_layout layout = {
        .reach = REACH_THREADS,
        /* Kernel code runs on through a switch, and only its decoding could tell where that is. */
        .can_split = has_fine_mtc && !traces_kernel,
        .needs_restarts = !has_fine_mtc && !pt_config_has(pmu, config, PT_TERM_CYC),
    };
    if (perf_reach_of(target) == REACH_CGROUP &&
        (layout.can_split || (!layout.needs_restarts && !may_hold_us(&target->cgroup)))) {
        layout.reach = REACH_CGROUP;
        layout.only_holds_targets = true;
        memcpy(layout.cgroup_directory, target->cgroup.directory, PATH_MAX);
    } else if (layout.can_split) {
        struct id_list pids = {0};
        target_list_processes(target, NULL, &pids);
        surround(&layout, target, &pids);
        vec_fini(&pids);
    }
    layout.is_cut = layout.reach != REACH_THREADS ||
                    (layout.needs_restarts && !perf_can_inherit_reads()) ||
                    (target->scope == TARGET_PROCESSES && !perf_can_leave_out_children());
    return layout;
}

bool pt_layout_widen(struct pt_layout *layout, const struct source_context *context)
{
    if (layout->reach != REACH_CGROUP || layout->only_holds_targets)
        return false;
    struct id_list pids = {0};
    code_tracker_list_targets(context->code, &pids);
    char directory[PATH_MAX];
    bool is_top;
    const bool was_idle = thread_leave_idle(); /* the kernel takes a global lock for each read */
    const bool has_left = find_common_cgroup(&pids, directory, &is_top) &&
                          !is_within(directory, layout->cgroup_directory);
    if (has_left)
        surround(layout, context->target, &pids);
    thread_resume_idle(was_idle);
    vec_fini(&pids);
    return has_left;
}
