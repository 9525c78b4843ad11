/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Of a task's cgroups, one names its service: the first below that is no root, unless the task's
 * cgroup v2 lies deeper. Machines that mount both versions have runtimes that fill only v1, and a
 * systemd that may fill v1 only down to the slices.
 */
#pragma once

/* Each source's number, its v1 controller, and that in enum cgroup_subsys_id. Source 0 is v2. */
#define FOR_EACH_V1_SERVICE_SOURCE(X) \
    X(1, "pids", pids_cgrp_id)        \
    X(2, "cpu", cpu_cgrp_id)          \
    X(3, "blkio", io_cgrp_id)         \
    X(4, "memory", memory_cgrp_id)

#define CGROUP_KEY_ID_BITS 29
#define CGROUP_KEY(source, id) \
    ((source) << CGROUP_KEY_ID_BITS | ((id) & ((1U << CGROUP_KEY_ID_BITS) - 1)))
