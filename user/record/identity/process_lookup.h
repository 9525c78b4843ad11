/* Finds a process's title, and its cgroup. */
#pragma once

#include "base/buffer.h"
#include "record/identity/lookup_queue.h"
#include "record/identity/title_filter.h"

struct process_lookup {
    struct lookup lookup;
    uint64_t time_ns; /* of what it tells about */
    uint32_t pid;
    enum args_choice choice;
    bool reads_cgroup;
    bool wants_only_own_title;

    /* From an exec; else they are read from /proc. */
    bool has_arguments;
    struct buffer arguments;
    char name[64];
    uint32_t parent_pid;
    uint64_t address; /* of the arguments */

    /* The results. Each may be NULL. */
    char *title;           /* made of the arguments */
    const char *own_title; /* within `arguments`, and not yet filtered */
    char *cgroup;
};

struct process_lookup *process_lookup_new(uint32_t pid, uint64_t time_ns, enum args_choice choice);
/* NULL if the lookup is of another kind. */
struct process_lookup *as_process_lookup(struct lookup *lookup);
