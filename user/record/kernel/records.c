#include "record/kernel/records.h"

#include "arch/x86_64/syscall.h"
#include "record/kernel/socket_records.h"

/* NOLINTNEXTLINE(misc-redundant-expression): that they are the same is the point */
_Static_assert(RECORD_FOREIGN_ID_BASE == FOREIGN_ID_BASE, "one base");
_Static_assert(RECORD_SYSCALL_ARGS == SYSCALL_ARGS, "one count");
_Static_assert((int)RECORD_CONTEXT_IRQ == CONTEXT_IRQ && (int)RECORD_CONTEXT_IPI == CONTEXT_IPI,
               "one numbering");
_Static_assert((int)RECORD_STOP_PTRACE == STOP_PTRACE && (int)RECORD_STOP_FREEZER == STOP_FREEZER,
               "one numbering");
_Static_assert((int)RECORD_DISK_WRITES == DISK_WRITES && (int)RECORD_DISK_WAS_HELD == DISK_WAS_HELD,
               "one numbering");

/* From include/linux/sched.h. These are not the bits that tracefs prints. */
enum raw_state {
    RAW_UNINTERRUPTIBLE = 0x2,
    RAW_STOPPED = 0x4,
    RAW_TRACED = 0x8,
    RAW_PARKED = 0x40,
    RAW_DEAD = 0x80,
    RAW_NOLOAD = 0x400,
    RAW_RTLOCK_WAIT = 0x1000,
    RAW_FROZEN = 0x8000,
};

enum thread_state kernel_thread_state(uint32_t raw_state, bool preempted)
{
    /* A task preempted while it prepares to sleep stays on the run queue. */
    if (preempted || !raw_state)
        return THREAD_RUNNABLE;
    if (raw_state & RAW_DEAD)
        return THREAD_DEAD;
    if (raw_state & RAW_FROZEN)
        return THREAD_FROZEN;
    if (raw_state & RAW_TRACED)
        return THREAD_TRACED;
    if (raw_state & RAW_STOPPED)
        return THREAD_STOPPED;
    if (raw_state & RAW_PARKED)
        return THREAD_PARKED;
    if (raw_state & RAW_NOLOAD)
        return THREAD_IDLE;
    if (raw_state & (RAW_UNINTERRUPTIBLE | RAW_RTLOCK_WAIT))
        return THREAD_UNINTERRUPTIBLE;
    /* Interruptible, or TASK_WAKING where a remote waker got to the state before we did. */
    return THREAD_SLEEPING;
}

/* A negative number has the 32-bit flag's bit set by itself. */
static uint32_t split_number(uint32_t packed, uint8_t *abi)
{
    const bool is_negative = packed >> 30 == 3;
    *abi = packed & RECORD_SYSCALL_I386 && !is_negative ? ABI_I386 : ABI_X86_64;
    return is_negative ? packed : packed & ~RECORD_SYSCALL_I386;
}

static void decode_enter(const struct record_syscall_enter *record, struct event *event)
{
    event->kind = EVENT_SYSCALL_ENTER;
    event->enter.number = split_number(record->number, &event->enter.abi);
    uint32_t count = (uint8_t)(record->stamp >> STAMP_WORDS_SHIFT) -
                     (uint32_t)(RECORD_WORDS(*record) - SYSCALL_ARGS);
    if (event->enter.abi == ABI_I386) {
        const struct syscall_info *info = syscall_info(ABI_I386, event->enter.number);
        count = info ? info->arg_count : count;
    }
    for (uint32_t i = 0; i < SYSCALL_ARGS; i++)
        event->enter.args[i] = i < count ? record->args[i] : 0;
}

static void decode_wait(const struct record_syscall_enter *record, struct event *event)
{
    event->kind = EVENT_SYSCALL_WAIT;
    event->enter.number = split_number(record->number, &event->enter.abi);
    event->enter.is_continued = (uint8_t)record->stamp == RECORD_SYSCALL_WAITS_AGAIN;
    const struct syscall_info *info = syscall_info(event->enter.abi, event->enter.number);
    for (uint32_t i = 0; i < SYSCALL_ARGS; i++)
        event->enter.args[i] = !info || i < info->arg_count ? record->args[i] : 0;
}

static void decode_exit(const struct record_syscall_exit *record, struct event *event)
{
    event->kind = EVENT_SYSCALL_EXIT;
    event->exit.number = split_number(record->number, &event->exit.abi);
    event->exit.result = record->result;
}

static void decode_switch(const struct record_switch *record, struct event *event)
{
    const enum thread_state state =
        kernel_thread_state(record->state, record->flags & RECORD_SWITCH_PREEMPT);
    const bool waits_for_io = state != THREAD_RUNNABLE && record->flags & RECORD_SWITCH_IO_WAIT;
    event->kind = EVENT_SWITCH;
    event->sched_switch.next_tid = record->next_tid;
    event->sched_switch.state = (uint8_t)state;
    event->sched_switch.flags = waits_for_io ? SWITCH_IO_WAIT : 0;
    if (waits_for_io && record->flags & RECORD_SWITCH_REFAULT)
        event->sched_switch.flags |= SWITCH_REFAULT;
    event->sched_switch.priority = record->priority;
    event->sched_switch.next_priority = record->next_priority;
    event->sched_switch.next_policy = record->next_policy;
}

static void decode_waking(const struct record_waking *record, struct event *event)
{
    event->kind = EVENT_WAKING;
    event->waking.waker_tid = record->waker_tid;
    event->waking.context = (uint8_t)record->interrupt.context;
    event->waking.context_number = record->interrupt.number;
}

static void decode_placement(const struct record_placement *record, enum event_kind kind,
                             struct event *event)
{
    event->kind = (uint8_t)kind;
    event->wakeup.target_cpu = (uint16_t)record->cpu;
}

static void decode_task(const struct record_task *record, enum event_kind kind, struct event *event)
{
    event->kind = (uint8_t)kind;
    event->text = record->comm[COMM_BYTES - 1] ? "?" : record->comm;
    if (kind == EVENT_EXEC) {
        event->exec.old_tid = record->other_tid;
        event->exec.cgroup = (uint32_t)record->cgroup;
    }
    if (kind != EVENT_TASK && kind != EVENT_FORK)
        return;
    event->task.pid = record->pid;
    event->task.parent_tid = record->other_tid;
    event->task.flags = (record->flags & RECORD_TASK_TARGET ? TASK_TARGET : 0) |
                        (record->flags & RECORD_TASK_KERNEL_THREAD ? TASK_KERNEL_THREAD : 0) |
                        (record->flags & RECORD_TASK_TRACER ? TASK_TRACER : 0) |
                        (record->flags & RECORD_TASK_LAUNCHED ? TASK_LAUNCHED : 0) |
                        (record->flags & RECORD_TASK_OUTSIDE ? TASK_OUTSIDE : 0) |
                        (record->flags & RECORD_TASK_WAITS_ONLY ? TASK_WAITS_ONLY : 0);
    event->task.quota_groups[0] = record->quota_groups[0];
    event->task.quota_groups[1] = record->quota_groups[1];
    event->task.cgroup = (uint32_t)record->cgroup;
    event->task.state = THREAD_UNKNOWN;
    if (record->flags & RECORD_TASK_HAS_STATE) {
        if (record->syscall_plus_one)
            event->task.syscall_plus_one =
                split_number(record->syscall_plus_one - 1, &event->task.syscall_abi) + 1;
        event->cpu = (uint16_t)record->cpu;
        event->task.state = (uint8_t)(record->flags & RECORD_TASK_ON_CPU
                                          ? THREAD_RUNNING
                                          : kernel_thread_state(record->state, false));
    }
}

/* How long before the stamp a kernel time lies. Both ignore time namespaces. */
static uint64_t age_ns(uint64_t stamp, uint64_t kernel_time_ns)
{
    const int64_t shifted = (int64_t)((stamp >> STAMP_TIME_SHIFT << STAMP_TIME_SHIFT) -
                                      (kernel_time_ns << STAMP_TIME_SHIFT));
    return shifted > 0 ? (uint64_t)shifted >> STAMP_TIME_SHIFT : 0;
}

static void decode_burst(const struct record_burst *record, enum event_kind kind,
                         struct event *event)
{
    const struct burst_sum *sum = &record->sum;
    event->kind = (uint8_t)kind;
    event->text = record->name[0] ? record->name : NULL;
    event->burst.count = sum->count;
    event->burst.major_count = sum->major_count;
    event->burst.reclaim_count = sum->reclaim_count;
    if (kind == EVENT_FAULTS) {
        event->burst.compaction_us = sum->compaction_us;
    } else {
        event->burst.context = (uint8_t)sum->source.context;
        event->burst.context_number = sum->source.number;
    }
    event->burst.age_ns = age_ns(record->stamp, sum->start_ns);
    event->burst.length_ns = sum->end_ns - sum->start_ns;
    event->burst.busy_ns = sum->busy_ns;
}

static void decode_throttle(const struct record_throttle *record, struct event *event)
{
    event->kind = EVENT_THROTTLE;
    event->time_ns -= age_ns(record->stamp, record->at_ns);
    event->throttle.group = record->group;
    event->throttle.throttled_ns = record->throttled_ns;
    event->throttle.quota_ns = record->quota_ns;
    event->throttle.period_ns = record->period_ns;
}

static void decode_limit(const struct record_limit *record, struct event *event)
{
    event->kind = EVENT_LIMIT;
    event->limit.group = record->group;
    event->limit.device = record->device;
    event->limit.setting = (uint8_t)record->setting;
    event->limit.effect = (uint8_t)record->effect;
    event->limit.value = record->value;
    event->limit.age_ns = sub_or_zero(record->until_ns, record->since_ns);
    event->time_ns -= age_ns(record->stamp, record->until_ns);
}

static void decode_disk_request(const struct record_disk_request *record, struct event *event)
{
    event->kind = EVENT_DISK_REQUEST;
    event->text = record->names;
    event->disk.dirtier_tid = record->dirtier_tid;
    event->disk.device = record->device;
    event->disk.size_bytes = record->size_bytes;
    event->disk.weight = (uint16_t)record->weight;
    event->disk.flags = (uint8_t)record->flags;
    event->disk.age_ns = record->age_ns;
    event->disk.queue_ns = record->queue_ns;
}

static void decode_priority(const struct record_priority *record, struct event *event)
{
    event->kind = EVENT_PRIORITY;
    event->time_ns -= age_ns(record->stamp, record->at_ns);
    event->priority.priority = record->priority;
    event->priority.policy = (uint8_t)record->policy;
}

static void decode_stop(const struct record_stop *record, struct event *event)
{
    event->kind = EVENT_STOP;
    event->time_ns -= age_ns(record->stamp, record->at_ns);
    event->stop.by_tid = record->origin.by_tid;
    event->stop.kind = (uint8_t)record->origin.kind;
    event->stop.signal = (uint8_t)record->origin.signal;
}

static void decode_moment(const struct record_moment *record, enum event_kind kind,
                          struct event *event)
{
    event->kind = (uint8_t)kind;
    event->time_ns -= age_ns(record->stamp, record->at_ns);
}

bool kernel_record_decode(const __u64 *record, struct event *event)
{
    const void *any = record;
    event->tid = (uint32_t)record[1];
    switch ((uint8_t)record[0]) {
    case RECORD_SYSCALL_ENTER:
        decode_enter(any, event);
        return true;
    case RECORD_SYSCALL_EXIT:
        decode_exit(any, event);
        return true;
    case RECORD_SYSCALL_WAITS:
    case RECORD_SYSCALL_WAITS_AGAIN:
        decode_wait(any, event);
        return true;
    case RECORD_SWITCH:
        decode_switch(any, event);
        return true;
    case RECORD_WAKING:
        decode_waking(any, event);
        return true;
    case RECORD_WAKEUP:
        decode_placement(any, EVENT_WAKEUP, event);
        return true;
    case RECORD_MIGRATE:
        decode_placement(any, EVENT_MIGRATE, event);
        return true;
    case RECORD_TASK:
        decode_task(any, EVENT_TASK, event);
        return true;
    case RECORD_FORK:
        decode_task(any, EVENT_FORK, event);
        return true;
    case RECORD_EXEC:
        decode_task(any, EVENT_EXEC, event);
        return true;
    case RECORD_RENAME:
        decode_task(any, EVENT_RENAME, event);
        return true;
    case RECORD_FAULTS:
        decode_burst(any, EVENT_FAULTS, event);
        return true;
    case RECORD_INTERRUPTS:
        decode_burst(any, EVENT_INTERRUPTS, event);
        return true;
    case RECORD_STEAL:
        event->kind = EVENT_STEAL;
        event->steal.stolen_ns = ((const struct record_steal *)any)->stolen_ns;
        return true;
    case RECORD_THROTTLE:
        decode_throttle(any, event);
        return true;
    case RECORD_LIMIT:
        decode_limit(any, event);
        return true;
    case RECORD_DISK_REQUEST:
        decode_disk_request(any, event);
        return true;
    case RECORD_PRIORITY:
        decode_priority(any, event);
        return true;
    case RECORD_STOP:
        decode_stop(any, event);
        return true;
    case RECORD_THAW:
        decode_moment(any, EVENT_THAW, event);
        return true;
    case RECORD_RECOVERED_WAKEUP:
        decode_moment(any, EVENT_WAKEUP, event);
        event->wakeup.target_cpu = event->cpu;
        return true;
    case RECORD_RECOVERED_SWITCH_IN:
        decode_moment(any, EVENT_SWITCH_IN, event);
        return true;
    case RECORD_SOCKET:
        socket_record_decode(any, event);
        return true;
    case RECORD_TRANSFER:
        transfer_record_decode(any, event);
        return true;
    case RECORD_RETRANSMIT:
        trouble_record_decode(any, EVENT_RETRANSMIT, event);
        return true;
    case RECORD_ACCEPT_QUEUE_FULL:
        trouble_record_decode(any, EVENT_ACCEPT_QUEUE_FULL, event);
        return true;
    case RECORD_EXIT:
        event->kind = EVENT_EXIT;
        return true;
    default:
        return false;
    }
}
