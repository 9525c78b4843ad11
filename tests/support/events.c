#include "tests/support/events.h"

#include "tests/support/unit.h"

#include <string.h>

#define NICE_0_PRIORITY 120

struct model *model_of(uint64_t start_ns, uint64_t end_ns, const struct event *events, size_t count)
{
    struct model_builder *builder = model_builder_new(start_ns);
    for (size_t i = 0; i < count; i++)
        model_builder_add(builder, &events[i]);
    struct model *model = model_builder_finish(builder, end_ns);
    assert_model_is_sound(model);
    return model;
}

static void assert_intervals_are_sound(const struct model *model, const struct thread *thread)
{
    if (thread->intervals.count)
        assert_int_equal(thread->intervals.items[0].start_ns, thread->start_ns);
    else if (thread != &model->threads.items[THREAD_IDLE_TASK])
        assert_int_equal(thread->start_ns, thread->end_ns);
    vec_foreach(interval, &thread->intervals) {
        const uint64_t end_ns = interval_end_ns(thread, interval);
        assert_true(interval->start_ns <= end_ns);
        assert_true(interval->state < THREAD_DEAD);
        assert_true(interval->cpu == CPU_UNKNOWN || interval->cpu < model->cpus.count);
        assert_true(interval->waker == THREAD_NONE || interval->waker < model->threads.count);
        if (interval->woken_ns)
            assert_in_range(interval->woken_ns, interval->start_ns, end_ns);
    }
}

static void assert_thread_is_sound(const struct model *model, const struct thread *thread)
{
    assert_non_null(thread->name);
    assert_true(thread->process < model->processes.count);
    assert_in_range(thread->start_ns, model->start_ns, model->end_ns);
    assert_in_range(thread->end_ns, thread->start_ns, model->end_ns);
    assert_intervals_are_sound(model, thread);
    uint64_t free_ns = thread->start_ns;
    vec_foreach(call, &thread->syscalls) {
        assert_in_range(call->start_ns, free_ns, call->end_ns);
        free_ns = call->end_ns;
    }
    assert_true(free_ns <= thread->end_ns);
    for (size_t i = 1; i < thread->samples.count; i++)
        assert_true(thread->samples.items[i - 1].time_ns <= thread->samples.items[i].time_ns);
}

/* A thread's intervals say that it runs on the CPU for the whole of its slice. */
static void assert_slice_is_sound(const struct model *model, const struct cpu *cpu,
                                  const struct sched_slice *slice)
{
    const uint64_t end_ns = sched_slice_end_ns(model, cpu, slice);
    assert_in_range(slice->start_ns, model->start_ns, end_ns);
    if (slice->thread == THREAD_NONE || slice->thread == THREAD_IDLE_TASK)
        return;
    assert_true(slice->thread < model->threads.count);
    const struct thread *thread = &model->threads.items[slice->thread];
    for (uint64_t at_ns = slice->start_ns; at_ns < end_ns;) {
        const struct interval *interval = thread_interval_at(thread, at_ns);
        assert_non_null(interval);
        assert_int_equal(interval->state, THREAD_RUNNING);
        assert_int_equal(interval->cpu, cpu - model->cpus.items);
        at_ns = interval_end_ns(thread, interval);
    }
}

void assert_model_is_sound(const struct model *model)
{
    vec_foreach(thread, &model->threads)
        assert_thread_is_sound(model, thread);
    vec_foreach(cpu, &model->cpus)
        vec_foreach(slice, &cpu->slices)
            assert_slice_is_sound(model, cpu, slice);
    vec_foreach(gap, &model->gaps) {
        assert_in_range(gap->start_ns, model->start_ns, gap->end_ns);
        assert_true(gap->end_ns <= model->end_ns);
    }
}

const struct thread *thread_of(const struct model *model, uint32_t tid, uint64_t at_ns)
{
    const thread_id id = model_find_thread(model, tid, at_ns);
    assert_true(id != THREAD_NONE);
    return &model->threads.items[id];
}

/* All zeros otherwise, padding too, so that events can be compared as bytes. */
static struct event event_of(enum event_kind kind, uint64_t time_ns, uint16_t cpu, uint32_t tid)
{
    struct event event;
    memset(&event, 0, sizeof(event));
    event.kind = (uint8_t)kind;
    event.time_ns = time_ns;
    event.cpu = cpu;
    event.tid = tid;
    return event;
}

struct event ev_task(uint64_t time_ns, uint32_t pid, uint32_t tid, const char *name)
{
    struct event event = event_of(EVENT_TASK, time_ns, CPU_UNKNOWN, tid);
    event.task.pid = pid;
    event.text = name;
    return event;
}

struct event ev_target(uint64_t time_ns, uint32_t pid, uint32_t tid, const char *name)
{
    struct event event = ev_task(time_ns, pid, tid, name);
    event.task.flags = TASK_TARGET;
    return event;
}

struct event ev_found(uint64_t time_ns, uint16_t cpu, uint32_t pid, uint32_t tid,
                      enum thread_state state)
{
    struct event event = ev_target(time_ns, pid, tid, NULL);
    event.cpu = cpu;
    event.task.state = (uint8_t)state;
    return event;
}

struct event ev_fork(uint64_t time_ns, uint32_t pid, uint32_t tid, uint32_t parent_tid)
{
    struct event event = event_of(EVENT_FORK, time_ns, CPU_UNKNOWN, tid);
    event.task.pid = pid;
    event.task.parent_tid = parent_tid;
    event.task.flags = TASK_TARGET;
    return event;
}

struct event ev_exec(uint64_t time_ns, uint16_t cpu, uint32_t tid, uint32_t old_tid,
                     const char *name)
{
    struct event event = event_of(EVENT_EXEC, time_ns, cpu, tid);
    event.exec.old_tid = old_tid;
    event.text = name;
    return event;
}

struct event ev_exit(uint64_t time_ns, uint16_t cpu, uint32_t tid)
{
    return event_of(EVENT_EXIT, time_ns, cpu, tid);
}

struct event ev_rename(uint64_t time_ns, uint16_t cpu, uint32_t tid, const char *name)
{
    struct event event = event_of(EVENT_RENAME, time_ns, cpu, tid);
    event.text = name;
    return event;
}

struct event ev_enter(uint64_t time_ns, uint16_t cpu, uint32_t tid, uint32_t number, uint64_t arg0)
{
    struct event event = event_of(EVENT_SYSCALL_ENTER, time_ns, cpu, tid);
    event.enter.number = number;
    event.enter.args[0] = arg0;
    return event;
}

struct event ev_return(uint64_t time_ns, uint16_t cpu, uint32_t tid, uint32_t number,
                       int64_t result)
{
    struct event event = event_of(EVENT_SYSCALL_EXIT, time_ns, cpu, tid);
    event.exit.number = number;
    event.exit.result = result;
    return event;
}

struct event ev_switch(uint64_t time_ns, uint16_t cpu, uint32_t tid, enum thread_state state,
                       uint32_t next_tid)
{
    struct event event = event_of(EVENT_SWITCH, time_ns, cpu, tid);
    event.sched_switch.next_tid = next_tid;
    event.sched_switch.state = (uint8_t)state;
    event.sched_switch.priority = event.sched_switch.next_priority = NICE_0_PRIORITY;
    return event;
}

struct event ev_switch_out(uint64_t time_ns, uint16_t cpu, uint32_t tid, enum thread_state state)
{
    struct event event = event_of(EVENT_SWITCH_OUT, time_ns, cpu, tid);
    event.sched_switch.state = (uint8_t)state;
    return event;
}

struct event ev_switch_in(uint64_t time_ns, uint16_t cpu, uint32_t tid)
{
    return event_of(EVENT_SWITCH_IN, time_ns, cpu, tid);
}

struct event ev_waking(uint64_t time_ns, uint16_t cpu, uint32_t tid, uint32_t waker_tid)
{
    return ev_waking_from(time_ns, cpu, tid, waker_tid, CONTEXT_TASK, 0);
}

struct event ev_waking_from(uint64_t time_ns, uint16_t cpu, uint32_t tid, uint32_t interrupted_tid,
                            enum context_kind context, uint16_t context_number)
{
    struct event event = event_of(EVENT_WAKING, time_ns, cpu, tid);
    event.waking.waker_tid = interrupted_tid;
    event.waking.context = (uint8_t)context;
    event.waking.context_number = context_number;
    return event;
}

struct event ev_wakeup(uint64_t time_ns, uint32_t tid, uint16_t target_cpu)
{
    struct event event = event_of(EVENT_WAKEUP, time_ns, target_cpu, tid);
    event.wakeup.target_cpu = target_cpu;
    return event;
}

struct event ev_migrate(uint64_t time_ns, uint32_t tid, uint16_t target_cpu)
{
    struct event event = event_of(EVENT_MIGRATE, time_ns, target_cpu, tid);
    event.wakeup.target_cpu = target_cpu;
    return event;
}

struct event ev_lost(uint64_t time_ns, uint16_t cpu, uint64_t duration_ns, uint64_t count)
{
    struct event event = event_of(EVENT_LOST, time_ns, cpu, 0);
    event.lost.duration_ns = duration_ns;
    event.lost.count = count;
    event.lost.what = LOST_KERNEL_EVENTS;
    return event;
}

struct event ev_map(uint64_t time_ns, uint32_t pid, uint64_t address, uint64_t size_bytes,
                    uint64_t offset, uint32_t module)
{
    struct event event = event_of(EVENT_MAP, time_ns, CPU_UNKNOWN, pid);
    event.map.address = address;
    event.map.size_bytes = size_bytes;
    event.map.offset = offset;
    event.map.module = module;
    return event;
}
