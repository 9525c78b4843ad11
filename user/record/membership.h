/*
 * Finds what no fork or exit tells the sources: who has entered or left the targets' cgroup, that
 * the cgroup was made anew, and whether any target is left. Private to record/.
 */
#pragma once

#include "base/util.h"

struct recorder;

/* Start from MEMBERSHIP_NONE. */
struct membership {
    int survivor_fd; /* watches a descendant that has outlived the named processes */
    uint64_t next_poll_ns;
    uint64_t poll_cost_ns; /* the CPU time of the last one */
    bool has_had_members;
    uint64_t empty_since_ns; /* 0 unless the cgroup has lost its last member */
};

#define MEMBERSHIP_NONE ((struct membership){.survivor_fd = -1})

/* Call it after each drain. It takes about 1% of a CPU at most. */
void membership_follow(struct recorder *recorder, uint64_t now_ns);
/* Whether there is nothing more to record. May drain the sources. */
bool membership_has_ended(struct recorder *recorder, uint64_t now_ns);
void membership_fini(struct membership *membership);
