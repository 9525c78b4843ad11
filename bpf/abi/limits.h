/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The limits, other than CPU quotas, that can hold a thread. Captures store these numbers. */
#pragma once

/* Each setting's tag, kind, name and the unit of its value. Add at the end. */
#define FOR_EACH_LIMIT_SETTING(X)                                                 \
    X(MEMORY_HIGH, MEMORY, "memory.high", BYTES)                                  \
    X(MEMORY_MAX, MEMORY, "memory.max", BYTES)                                    \
    X(MEMORY_V1, MEMORY, "memory.limit_in_bytes", BYTES)                          \
    X(MEMORY_V1_WITH_SWAP, MEMORY, "memory.memsw.limit_in_bytes", BYTES)          \
    X(IO_READ_BPS, IO, "io.max rbps", BYTES_PER_S)                                \
    X(IO_WRITE_BPS, IO, "io.max wbps", BYTES_PER_S)                               \
    X(IO_READ_IOPS, IO, "io.max riops", IOPS)                                     \
    X(IO_WRITE_IOPS, IO, "io.max wiops", IOPS)                                    \
    X(IO_V1_READ_BPS, IO, "blkio.throttle.read_bps_device", BYTES_PER_S)          \
    X(IO_V1_WRITE_BPS, IO, "blkio.throttle.write_bps_device", BYTES_PER_S)        \
    X(IO_V1_READ_IOPS, IO, "blkio.throttle.read_iops_device", IOPS)               \
    X(IO_V1_WRITE_IOPS, IO, "blkio.throttle.write_iops_device", IOPS)             \
    X(DIRTY_RATIO, DIRTY, "vm.dirty_ratio", BYTES) /* as the kernel applied it */ \
    X(DIRTY_BYTES, DIRTY, "vm.dirty_bytes", BYTES)                                \
    X(DIRTY_DEVICE, DIRTY, "bdi max_ratio", BYTES)

enum limit_setting {
#define SETTING(tag, kind, name, unit) SETTING_##tag,
    FOR_EACH_LIMIT_SETTING(SETTING)
#undef SETTING
    LIMIT_SETTINGS
};

/* What the limit did to the thread. Add at the end. */
enum limit_effect {
    EFFECT_THROTTLED,    /* the thread, or its I/O, was made to wait */
    EFFECT_RECLAIMED,    /* it had to free memory */
    EFFECT_MAJOR_FAULTS, /* it read mapped pages in while its cgroup was full */
    EFFECT_REFAULTED,    /* it read pages again that had been evicted while in use */
    LIMIT_EFFECTS
};

/* Each v1 hierarchy numbers its cgroups from 1, so a limit's group has the hierarchy above these.
 */
#define CGROUP_ID_BITS 26
