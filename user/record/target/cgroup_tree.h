/*
 * The mounted cgroup hierarchies, and the cgroups in them. Here and in the files that use this
 * one, `root` goes before every path that is opened, and is "" but in tests.
 */
#pragma once

#include "base/vec.h"

struct cgroup_hierarchy {
    const char *directory;  /* where it is mounted, after `root` */
    const char *top_path;   /* of the cgroup that is mounted there; "" for the hierarchy's root */
    const char *options;    /* of the mount, which under v1 name its controllers */
    const char *controller; /* the first of those, or "name=systemd"; "" for v2 */
};

/* Zero-initialised is empty. */
struct cgroup_hierarchies {
    VEC(struct cgroup_hierarchy) list; /* v2, then pids, cpu, blkio and memory, then the others */
    struct arena arena;
};

void cgroup_hierarchies_read(struct cgroup_hierarchies *hierarchies, const char *root);
void cgroup_hierarchies_fini(struct cgroup_hierarchies *hierarchies);
/* The one that has this v1 controller, or v2 for ""; NULL if it is not mounted. */
const struct cgroup_hierarchy *cgroup_hierarchy_with(const struct cgroup_hierarchies *hierarchies,
                                                     const char *controller);
/* Whether a list such as "cpu,cpuacct" has that member. */
bool cgroup_list_has(const char *list, const char *member);

struct found_cgroup {
    const struct cgroup_hierarchy *hierarchy;
    const char *directory;
    const char *path; /* within the hierarchy, as in /proc/PID/cgroup */
    uint64_t id;      /* the kernel's, which is the directory's inode number */
};

/* Visits every cgroup, parents first. What it passes is borrowed for the call. */
void cgroup_walk(const struct cgroup_hierarchy *hierarchy,
                 void (*visit)(void *context, const struct found_cgroup *cgroup), void *context);
