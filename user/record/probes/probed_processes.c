#include "record/probes/probed_processes.h"

#include "record/perf/proc.h"
#include "trace/clock.h"

#include <errno.h>
#include <unistd.h>

/* The kernel goes through all links of a breakpoint at each hit, and each mapping of its file. */
#define MOST_PROBED_PROCESSES 1024
/* Closing is slow and holds up the next process, so it is put off until this many have gathered. */
#define MOST_STALE_LINKS 64
/*
 * A new link briefly locks the memory map of each process that uses the file. So after the first
 * processes, only those that hit a probe and last get the breakpoints for throws and longjmps.
 */
#define EAGER_PROCESSES 64
#define LASTING_NS (100 * NS_PER_MS)
#define SWEEP_PAUSE_NS NS_PER_S

struct process_links {
    const struct site_set *set;
    struct held_links links;
};

struct probed_process {
    uint32_t pid;
    uint32_t anchor_tid; /* the thread whose life keeps the breakpoints in; 0 if yet to choose */
    uint32_t exited_tid; /* the last anchor, which /proc may still show as living */
    uint64_t since_ns;   /* when it began to run without them; 0 if that is no concern */
    bool was_counted;    /* in the delays */
    size_t placed_count; /* of the sets */
    VEC(struct process_links) links;
};

static void move_links(struct held_links *to, struct held_links *from)
{
    vec_foreach(link, &from->list)
        *vec_add(&to->list) = *link;
    vec_fini(&from->list);
}

static const struct site_set *lacking_wanted_set(const struct probed_processes *processes,
                                                 const struct probed_process *process)
{
    for (size_t i = process->placed_count; i < processes->sets.count; i++) {
        const struct site_set *set = processes->sets.items[i];
        if (set->sites.is_wanted && !set->is_withdrawn && !set->wide.list.count)
            return set;
    }
    return NULL;
}

/* `set` may be NULL. */
static void count_delay(struct probed_processes *processes, struct probed_process *process,
                        const struct site_set *set, bool is_probed)
{
    struct probing_delays *delays = &processes->delays;
    if (!set || (is_probed && !process->since_ns))
        return;
    delays->path = delays->path ? delays->path : set->path;
    delays->process_count += !process->was_counted;
    delays->unprobed_count += !is_probed && !process->was_counted;
    process->was_counted = true;
    if (is_probed)
        delays->longest_ns =
            max_u64(delays->longest_ns, sub_or_zero(clock_now_ns(), process->since_ns));
}

static void release(struct probed_processes *processes, struct probed_process *process,
                    struct held_links *to)
{
    count_delay(processes, process, lacking_wanted_set(processes, process), false);
    processes->probed_count -= process->links.count != 0;
    vec_foreach(own, &process->links)
        move_links(to, &own->links);
    vec_fini(&process->links);
    free(process);
}

static void forget(struct probed_processes *processes, struct probed_process *process,
                   struct held_links *to)
{
    size_t kept = 0;
    vec_foreach(each, &processes->list)
        if (*each != process)
            processes->list.items[kept++] = *each;
    processes->list.count = kept;
    map_set(&processes->by_pid, process->pid, 0);
    release(processes, process, to);
}

static void add(struct probed_processes *processes, const struct probed_news *news)
{
    struct probed_process *process = xmalloc(sizeof(*process));
    *process = (struct probed_process){.pid = news->pid, .since_ns = news->time_ns};
    *vec_add(&processes->list) = process;
    map_set_pointer(&processes->by_pid, news->pid, process);
}

void probed_processes_hear(struct probed_processes *processes, const struct probed_news *news)
{
    struct probed_process *known = map_get_pointer(&processes->by_pid, news->pid);
    struct held_links left = {0};
    switch ((enum probed_change)news->change) {
    case PROBED_BEGAN:
        if (!known)
            add(processes, news);
        break;
    case PROBED_LOST_THREAD:
        if (known && (news->tid == known->anchor_tid || news->tid == known->pid)) {
            known->anchor_tid = 0;
            known->exited_tid = news->tid;
            known->placed_count = 0;
            known->since_ns = news->time_ns;
        }
        break;
    case PROBED_ENDED:
        if (known)
            forget(processes, known, &processes->stale);
        break;
    case PROBED_LEFT:
        if (known)
            forget(processes, known, &left);
        links_close(&left);
        break;
    case PROBED_STRAY:
        processes->has_strays = true;
        break;
    }
}

void probed_processes_add_set(struct probed_processes *processes, struct site_set *set)
{
    /* Whoever adds a set late tells the user of that delay. */
    vec_foreach(process, &processes->list)
        if (!lacking_wanted_set(processes, *process))
            (*process)->since_ns = 0;
    *vec_add(&processes->sets) = set;
}

void probed_processes_withdraw(struct probed_processes *processes, const struct site_set *set)
{
    vec_foreach(process, &processes->list)
        vec_foreach(own, &(*process)->links)
            if (own->set == set)
                links_close(&own->links);
}

/* The oldest one, which is the main thread while that lives; 0 if there is none. */
static uint32_t living_thread(const struct probed_process *process)
{
    struct id_list tids = {0};
    proc_list_threads(process->pid, &tids);
    uint32_t found = 0;
    struct thread_status status;
    for (size_t i = 0; !found && i < tids.count; i++)
        if ((tids.items[i] != process->exited_tid || tids.count == 1) &&
            proc_thread_status(process->pid, tids.items[i], &status) && status.state != THREAD_DEAD)
            found = tids.items[i];
    vec_fini(&tids);
    return found;
}

static struct held_links *links_of(struct probed_processes *processes,
                                   struct probed_process *process, const struct site_set *set)
{
    vec_foreach(own, &process->links)
        if (own->set == set)
            return &own->links;
    processes->probed_count += !process->links.count;
    processes->ever_probed_count += !process->links.count;
    *vec_add(&process->links) = (struct process_links){.set = set};
    return &vec_last(&process->links)->links;
}

static int place_set(struct probed_processes *processes, struct probed_process *process,
                     const struct site_set *set)
{
    struct held_links *links = links_of(processes, process, set);
    if (!set->request.is_multi_link) {
        move_links(&processes->stale, links);
        return links_open(&set->request, process->anchor_tid, links);
    }
    const int result = links->list.count ? 0 : links_open(&set->request, process->pid, links);
    if (result || (process->anchor_tid == process->pid && !process->exited_tid))
        return result;
    while (links->list.count > 1)
        *vec_add(&processes->stale.list) = links->list.items[--links->list.count];
    return links_hold_in_thread(&set->request, process->anchor_tid, links);
}

/* The sets that the user asked for come first. */
static void place(struct probed_processes *processes, struct probed_process *process)
{
    const struct site_set *wanted = lacking_wanted_set(processes, process);
    if (!process->anchor_tid)
        process->anchor_tid = living_thread(process);
    const bool has_room = process->links.count || processes->probed_count < MOST_PROBED_PROCESSES;
    int result = process->anchor_tid && has_room ? 0 : -ESRCH;
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = process->placed_count; !result && i < processes->sets.count; i++) {
            const struct site_set *set = processes->sets.items[i];
            if (set->is_withdrawn || set->sites.is_wanted != (pass == 0))
                continue;
            result = place_set(processes, process, set);
            if (result && result != -ESRCH && !processes->result)
                processes->result = site_set_explain(set, result, &processes->error);
        }
        if (pass == 0)
            count_delay(processes, process, wanted, !result);
    }
    process->placed_count = processes->sets.count;
    process->since_ns = 0;
    if (!process->anchor_tid)
        forget(processes, process, &processes->stale);
}

static bool is_due(const struct probed_processes *processes, const struct probed_process *process,
                   uint64_t now_ns)
{
    for (size_t i = process->placed_count; i < processes->sets.count; i++)
        if (processes->sets.items[i]->sites.is_wanted ||
            processes->ever_probed_count < EAGER_PROCESSES ||
            (processes->marks[process->pid] == MARK_TRAPPED_TARGET &&
             now_ns > process->since_ns + LASTING_NS))
            return true;
    return false;
}

static bool close_stale(struct probed_processes *processes, size_t kept_count)
{
    if (processes->stale.list.count <= kept_count)
        return false;
    link_close(processes->stale.list.items[--processes->stale.list.count]);
    return true;
}

bool probed_processes_place_next(struct probed_processes *processes)
{
    /* Processes that come and go faster than links can be closed must not use up descriptors. */
    if (close_stale(processes, (size_t)4 * MOST_STALE_LINKS))
        return true;
    const uint64_t now_ns = clock_now_ns();
    vec_foreach(process, &processes->list) {
        if (is_due(processes, *process, now_ns)) {
            place(processes, *process);
            return true;
        }
    }
    return false;
}

/*
 * Closing any link of a breakpoint removes it from every process that no other link covers. A perf
 * event's breakpoint goes by itself, at the first hit.
 */
static void sweep_strays(struct probed_processes *processes)
{
    vec_foreach(set, &processes->sets) {
        struct held_links own = {0};
        if ((*set)->request.is_multi_link && (*set)->sites.is_wanted && !(*set)->is_withdrawn)
            links_open(&(*set)->request, (uint32_t)getpid(), &own);
        links_close(&own);
    }
}

bool probed_processes_tidy(struct probed_processes *processes)
{
    if (!processes->has_strays || clock_now_ns() < processes->swept_ns + SWEEP_PAUSE_NS)
        return close_stale(processes, MOST_STALE_LINKS);
    processes->has_strays = false;
    sweep_strays(processes);
    processes->swept_ns = clock_now_ns();
    return true;
}

void probed_processes_end(struct probed_processes *processes, struct held_links *live)
{
    vec_foreach(process, &processes->list)
        release(processes, *process, live);
    vec_fini(&processes->list);
    vec_fini(&processes->sets);
    map_fini(&processes->by_pid);
}
