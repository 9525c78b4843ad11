/* The table behind event_schema. In a header so that the encoder can be compiled for it. */
#pragma once

#include "capture/event_schema.h"

#define F EVENT_FIELD
#define LAYOUT(key_member, ...) .key = F(key_member), .fields = {F(tid), F(cpu), __VA_ARGS__}

/* Any kind may have a text. docs/capture-format.md repeats this table. */
static const struct event_layout event_layouts[EVENT_KINDS] = {
    [EVENT_SYSCALL_ENTER] = {LAYOUT(enter.number, F(enter.args[0]), F(enter.args[1]),
                                    F(enter.args[2]), F(enter.args[3]), F(enter.number),
                                    F(enter.abi))},
    [EVENT_SYSCALL_EXIT] = {LAYOUT(exit.number, F(exit.result), F(exit.number), F(exit.abi))},
    [EVENT_SWITCH] = {LAYOUT(tid, F(sched_switch.next_tid), F(sched_switch.state),
                             F(sched_switch.flags), F(sched_switch.priority),
                             F(sched_switch.next_priority), F(sched_switch.next_policy))},
    [EVENT_WAKING] = {LAYOUT(tid, F(waking.waker_tid), F(waking.context),
                             F(waking.context_number))},
    [EVENT_WAKEUP] = {LAYOUT(tid, F(wakeup.target_cpu))},
    [EVENT_MIGRATE] = {LAYOUT(tid, F(wakeup.target_cpu))},
    [EVENT_TASK] = {LAYOUT(kind, F(task.pid), F(task.parent_tid), F(task.flags), F(task.state),
                           F(task.syscall_abi), F(task.syscall_plus_one), F(task.quota_groups[0]),
                           F(task.quota_groups[1]), F(task.cgroup))},
    [EVENT_FORK] = {LAYOUT(kind, F(task.pid), F(task.parent_tid), F(task.flags), F(task.state),
                           F(task.quota_groups[0]), F(task.quota_groups[1]), F(task.syscall_abi),
                           F(task.syscall_plus_one), F(task.cgroup))},
    [EVENT_EXEC] = {LAYOUT(kind, F(exec.old_tid), F(exec.cgroup))},
    [EVENT_EXIT] = {LAYOUT(kind, )},
    [EVENT_RENAME] = {LAYOUT(kind, )},
    [EVENT_LOST] = {LAYOUT(kind, F(lost.duration_ns), F(lost.count), F(lost.what))},
    [EVENT_SWITCH_OUT] = {LAYOUT(tid, F(sched_switch.state))},
    [EVENT_SWITCH_IN] = {LAYOUT(tid, )},
    [EVENT_MAP] = {LAYOUT(kind, F(map.address), F(map.size_bytes), F(map.offset), F(map.module))},
    [EVENT_SAMPLE] = {LAYOUT(tid, F(sample.kind), F(sample.flags), F(sample.kernel_count),
                             F(sample.age_ns)),
                      .list = EVENT_LIST(sample.frames, sample.frame_count)},
    [EVENT_THROTTLE] = {LAYOUT(tid, F(throttle.group), F(throttle.throttled_ns),
                               F(throttle.quota_ns), F(throttle.period_ns))},
    [EVENT_AFFINITY] = {LAYOUT(tid, )},
    [EVENT_FILE] = {LAYOUT(tid, )},
    [EVENT_FAULTS] = {LAYOUT(tid, F(burst.age_ns), F(burst.length_ns), F(burst.busy_ns),
                             F(burst.count), F(burst.major_count), F(burst.reclaim_count),
                             F(burst.compaction_us))},
    [EVENT_INTERRUPTS] = {LAYOUT(burst.context_number, F(burst.age_ns), F(burst.length_ns),
                                 F(burst.busy_ns), F(burst.count), F(burst.context),
                                 F(burst.context_number))},
    [EVENT_STEAL] = {LAYOUT(cpu, F(steal.stolen_ns))},
    [EVENT_TRIGGER] = {LAYOUT(kind, F(trigger.duration_ns), F(trigger.freeze_delay_ns),
                              F(trigger.has_indicator), F(trigger.start_tsc), F(trigger.value))},
    [EVENT_PROBE] = {LAYOUT(probe.offset, F(probe.step), F(probe.sp), F(probe.offset),
                            F(probe.module))},
    [EVENT_CGROUP] = {LAYOUT(kind, F(cgroup.group))},
    [EVENT_PRIORITY] = {LAYOUT(tid, F(priority.priority), F(priority.policy))},
    [EVENT_STOP] = {LAYOUT(tid, F(stop.by_tid), F(stop.kind), F(stop.signal))},
    [EVENT_THAW] = {LAYOUT(tid, )},
    [EVENT_SYSCALL_WAIT] = {LAYOUT(tid, F(enter.args[0]), F(enter.args[1]), F(enter.args[2]),
                                   F(enter.args[3]), F(enter.number), F(enter.abi),
                                   F(enter.is_continued))},
    [EVENT_LIMIT] = {LAYOUT(tid, F(limit.group), F(limit.device), F(limit.setting), F(limit.effect),
                            F(limit.value), F(limit.age_ns))},
    [EVENT_WORK] = {LAYOUT(tid, )},
    [EVENT_DISK_REQUEST] = {LAYOUT(tid, F(disk.age_ns), F(disk.queue_ns), F(disk.size_bytes),
                                   F(disk.flags), F(disk.weight), F(disk.device),
                                   F(disk.dirtier_tid))},
    [EVENT_TITLE] = {LAYOUT(kind, F(title.kind), F(title.age_ns))},
    [EVENT_SERVICE] = {LAYOUT(kind, F(service.cgroup), F(service.part))},
    [EVENT_WALL_CLOCK] = {LAYOUT(kind, F(wall_clock.offset_ns), F(wall_clock.utc_offset_s),
                                 F(wall_clock.has_zone))},
};

#undef LAYOUT
#undef F
