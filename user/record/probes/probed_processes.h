/*
 * The target processes, and the links that give each of them the breakpoints of files which others
 * use too. Opening and closing a link blocks for milliseconds. For one thread at a time.
 */
#pragma once

#include "base/map.h"
#include "bpf/abi/probed_targets.h"
#include "record/probes/site_set.h"

struct probed_process;

/* Of the processes that ran before they had the breakpoints which the user asked for. */
struct probing_delays {
    const char *path; /* of the first file that this concerns; or NULL */
    uint64_t process_count;
    uint64_t unprobed_count; /* of those: they never got them */
    uint64_t longest_ns;
};

/* Zero but for `marks`. */
struct probed_processes {
    volatile uint8_t *marks;     /* BPF's */
    VEC(struct site_set *) sets; /* borrowed */
    VEC(struct probed_process *) list;
    struct map by_pid;
    struct held_links stale; /* of processes that have ended */
    size_t probed_count;     /* of the processes in `list`, those with links */
    uint64_t ever_probed_count;
    bool has_strays;
    uint64_t swept_ns;
    struct probing_delays delays;
    int result; /* of the first link that could not be opened */
    struct error error;
};

void probed_processes_hear(struct probed_processes *processes, const struct probed_news *news);
void probed_processes_add_set(struct probed_processes *processes, struct site_set *set);
/* Closes every link of that set. */
void probed_processes_withdraw(struct probed_processes *processes, const struct site_set *set);

/* Gives one process the breakpoints that it lacks. False if there is none to give them to. */
bool probed_processes_place_next(struct probed_processes *processes);
/* Does a step of the cleaning that can wait. False if there is none. */
bool probed_processes_tidy(struct probed_processes *processes);

/* Completes `delays`, moves the links of living processes to `live`, and frees all but `stale`. */
void probed_processes_end(struct probed_processes *processes, struct held_links *live);
