/* Which attributes of perf events the running kernel has, found by trying them. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>

/* After EINVAL: clears one attribute that the kernel lacks and we can do without. False if none. */
bool perf_drop_optional_feature(struct perf_event_attr *attr);

/*
 * Whether attr.build_id may be used. From Linux 5.12 until a fix in the stable kernels, it also set
 * PERF_RECORD_MISC_MMAP_BUILD_ID in other events' records, which corrupts a `perf record`.
 */
bool perf_has_safe_build_ids(void);

/*
 * Whether an inherited event may have PERF_SAMPLE_READ, as from Linux 6.12 on. The kernel then
 * stops it at every switch, where it would otherwise hand it from one thread to the next.
 */
bool perf_can_inherit_reads(void);
/* Whether threads can inherit an event that child processes do not, as from Linux 5.13 on. */
bool perf_can_leave_out_children(void);
