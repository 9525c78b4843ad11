/* Finds the cgroup that a user means. */
#pragma once

#include "base/error.h"

#include <linux/limits.h>

struct cgroup_ref {
    char directory[PATH_MAX]; /* "/sys/fs/cgroup/system.slice/nginx.service" */
    char path[PATH_MAX];      /* within its hierarchy: "/system.slice/nginx.service" */
    uint64_t id;              /* the kernel's (cgroup->kn->id), unique within the hierarchy */
    bool is_v2;
    char controller[80];   /* v1: one of the hierarchy's, such as "pids" or "name=systemd" */
    uint32_t hierarchy_id; /* as in /proc/PID/cgroup (cgroup->root->hierarchy_id); 0 for v2 */
};

/*
 * `name` is a cgroup's directory or its path in a hierarchy; a systemd unit, whose ".service" may
 * be left out; a container's name, id or the start of that; or a pod's name. Where several
 * hierarchies have the cgroup, v2 is preferred, then pids, cpu, blkio and memory. Fails with
 * -ENOENT and the near matches, or -ENOTUNIQ and all that it may mean.
 */
int cgroup_resolve(const char *name, struct cgroup_ref *out, struct error *error);
/* The same in a copy of a machine's files, for tests. */
int cgroup_resolve_under(const char *root, const char *name, struct cgroup_ref *out,
                         struct error *error);
