/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Reads the kernel's state of `io.max` and blkio limits, to find the one that held a bio back. */
#pragma once

#include "bpf/kernel/io_limits.h"

#define MAX_DISKS_OF_CGROUP 16
#define MAX_LIMITED_DEPTH 6
#define NO_BPS_LIMIT (~0ULL)
#define NO_IOPS_LIMIT (~0U)

static __always_inline bool kernel_has_io_limits(void)
{
    return bpf_core_field_exists(((struct throtl_data *)0)->dispatch_work);
}

/* The state of the disk whose held bios this kworker is releasing; NULL if it does other work. */
static __always_inline const struct throtl_data *throttle_served_by(const struct task_struct *task)
{
    const struct worker *worker = worker_of(task);
    const struct throtl_data *throttle =
        (const void *)((const char *)BPF_CORE_READ(worker, current_work) -
                       bpf_core_field_offset(struct throtl_data, dispatch_work));
    return BPF_CORE_READ(throttle, queue, td) == throttle ? throttle : NULL;
}

/*
 * The address of the cgroup's throtl_grp for that disk, or 0. The bio's own may be another, as a
 * limit on a device-mapper disk releases bios to the disks below it.
 */
VERIFIED_ONCE __u64 throttle_group_of(__u64 blkg_address, __u64 throttle_address)
{
    if (!kernel_has_io_limits())
        return 0;
    const struct blkcg_gq *blkg = (const struct blkcg_gq *)blkg_address;
    const struct hlist_node *next = BPF_CORE_READ(blkg, blkcg, blkg_list.first);
#pragma clang loop unroll(disable)
    for (__u32 i = 0; i < MAX_DISKS_OF_CGROUP; i++) {
        /* This policy is the first to register. */
        const struct throtl_grp *group = (const void *)BPF_CORE_READ(blkg, pd[0]);
        if ((__u64)BPF_CORE_READ(group, td) == throttle_address)
            return (__u64)group;
        blkg =
            (const void *)((const char *)next - bpf_core_field_offset(struct blkcg_gq, blkcg_node));
        next = BPF_CORE_READ(next, next);
    }
    return 0;
}

/*
 * Of a member whose halves are for reads and writes, the last element of one half. Before
 * Linux 6.10 each half of a limit has a lower bound first.
 */
#define READ_FOR_DIRECTION(group_address, member, is_write)                                      \
    ({                                                                                           \
        __typeof__(((struct throtl_grp *)0)->member[0]) element = 0;                             \
        const __u64 end = (group_address) + bpf_core_field_offset(struct throtl_grp, member) +   \
                          bpf_core_field_size(struct throtl_grp, member) / 2 * (1 + (is_write)); \
        bpf_probe_read_kernel(&element, sizeof(element), (const void *)(end - sizeof(element))); \
        element;                                                                                 \
    })

/*
 * Of several limits, the one that holds bios back has handed out the most time's worth. Gives the
 * larger of a group's two in microseconds, times two, plus one if that is the IOPS; 0 for no limit.
 */
VERIFIED_ONCE __u64 throttle_pressure(__u64 group_address, __u32 is_write, __u64 size_bytes)
{
    if (!kernel_has_io_limits())
        return 0;
    const __u64 bps = READ_FOR_DIRECTION(group_address, bps, is_write);
    const __u64 iops = READ_FOR_DIRECTION(group_address, iops, is_write);
    const __s64 bytes = READ_FOR_DIRECTION(group_address, bytes_disp, is_write);
    const __s32 count = READ_FOR_DIRECTION(group_address, io_disp, is_write);
    const __u64 by_bytes =
        bps == NO_BPS_LIMIT ? 0 : 2 + 2 * (((bytes > 0 ? bytes : 0) + size_bytes) * 1000000 / bps);
    const __u64 by_count =
        iops == NO_IOPS_LIMIT ? 0 : 3 + 2 * (((count > 0 ? count : 0) + 1ULL) * 1000000 / iops);
    return by_bytes > by_count ? by_bytes : by_count;
}

/* Of a group and those above it, the address of the one with most pressure, plus one for IOPS. */
VERIFIED_ONCE __u64 tightest_throttle(__u64 group_address, __u32 is_write, __u64 size_bytes)
{
    if (!kernel_has_io_limits())
        return 0;
    __u64 tightest = 0, most = 0;
#pragma clang loop unroll(disable)
    for (__u32 depth = 0; depth < MAX_LIMITED_DEPTH; depth++) {
        const struct throtl_service_queue *parent =
            BPF_CORE_READ((const struct throtl_grp *)group_address, service_queue.parent_sq);
        if (!parent) /* this queue is the disk's, and part of no group */
            break;
        const __u64 pressure = throttle_pressure(group_address, is_write, size_bytes);
        if (pressure > most) {
            most = pressure;
            tightest = group_address | (pressure & 1);
        }
        group_address = (__u64)parent - bpf_core_field_offset(struct throtl_grp, service_queue);
    }
    return tightest;
}

static __always_inline __u32 device_of(const struct gendisk *disk)
{
    return BPF_CORE_READ(disk, major) << MINORBITS | BPF_CORE_READ(disk, first_minor);
}

static __always_inline const struct gendisk *disk_of(const struct bio *bio)
{
    if (bpf_core_field_exists(bio->bi_bdev))
        return BPF_CORE_READ(bio, bi_bdev, bd_disk);
    return BPF_CORE_READ((const struct bio___old *)bio, bi_disk);
}

/*
 * Runs in a kworker that submits a bio. If a limit had held it back, notes that and returns 1.
 * `dirtier_tid` is 0 unless it is writeback.
 */
VERIFIED_ONCE int note_release(__u64 bio_address, __u32 dirtier_tid)
{
    if (!kernel_has_io_limits())
        return 0;
    const struct throtl_data *throttle = throttle_served_by((const void *)bpf_get_current_task());
    if (!throttle)
        return 0;
    const struct bio *bio = (const struct bio *)bio_address;
    const struct blkcg_gq *blkg = BPF_CORE_READ(bio, bi_blkg);
    const __u32 is_write = BPF_CORE_READ(bio, bi_opf) & 1;
    const __u64 tightest = tightest_throttle(throttle_group_of((__u64)blkg, (__u64)throttle),
                                             is_write, BPF_CORE_READ(bio, bi_iter.bi_size));
    if (!tightest)
        return 1;
    const __u32 is_iops = tightest & 1;
    const struct throtl_grp *group = (const struct throtl_grp *)(tightest - is_iops);
    const struct blkcg *limited = BPF_CORE_READ(group, pd.blkg, blkcg);
    const __u32 first = BPF_CORE_READ(limited, css.cgroup, root, hierarchy_id)
                            ? SETTING_IO_V1_READ_BPS
                            : SETTING_IO_READ_BPS;
    const struct gendisk *disk = bpf_core_field_exists(throttle->queue->disk)
                                     ? BPF_CORE_READ(throttle, queue, disk)
                                     : disk_of(bio);
    const struct blkcg *own = BPF_CORE_READ(blkg, blkcg);
    const __u64 key = release_key((__u64)&own->css, is_write);
    struct io_hold hold = {
        .key = key,
        .at_ns = io_held_ns = bpf_ktime_get_ns(),
        .css = (__u64)&limited->css,
        .limit = limit_of(first + 2 * is_iops + is_write, EFFECT_THROTTLED, device_of(disk)),
        .value = is_iops ? READ_FOR_DIRECTION((__u64)group, iops, is_write)
                         : READ_FOR_DIRECTION((__u64)group, bps, is_write)};
    *io_hold_for(key) = hold;
    hold.key = writeback_key(dirtier_tid);
    *io_hold_for(hold.key) = hold;
    return 1;
}
