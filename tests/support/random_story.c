#include "tests/support/random_story.h"

#include "tests/support/events.h"
#include "tests/support/random_events.h"

#include <sys/syscall.h>

#define CPUS 2
#define THREADS 5
#define TARGETS 3

struct story {
    const struct event_sink *sink;
    uint64_t seed;
    uint64_t now_ns;
    uint16_t cpu; /* of this step */
    uint32_t holders[CPUS];
    uint64_t lost_until_ns[CPUS];
    enum thread_state states[THREADS + 1];
    bool in_syscall[THREADS + 1];
};

static uint32_t below(struct story *story, uint64_t limit)
{
    return (uint32_t)(random_next(&story->seed) % limit);
}

static void tell(const struct story *story, struct event event)
{
    if (story->now_ns >= story->lost_until_ns[story->cpu])
        story->sink->add(story->sink->context, &event);
}

static struct event by_holder(const struct story *story, enum event_kind kind)
{
    return (struct event){story->now_ns, story->holders[story->cpu], story->cpu, (uint8_t)kind,
                          .text = NULL};
}

static void schedule(struct story *story)
{
    const uint32_t holder = story->holders[story->cpu], tid = below(story, THREADS + 1);
    if (tid && state_is_blocked(story->states[tid])) {
        const enum context_kind context = below(story, 2) ? CONTEXT_TASK : below(story, 5);
        tell(story, ev_waking_from(story->now_ns, story->cpu, tid, holder, context, 1));
        tell(story, ev_wakeup(story->now_ns, tid, (uint16_t)below(story, CPUS)));
        story->states[tid] = THREAD_RUNNABLE;
    } else if (tid != holder && (!tid || story->states[tid] == THREAD_RUNNABLE)) {
        story->states[holder] = THREAD_RUNNABLE + (holder ? below(story, 3) : 0);
        struct event event =
            ev_switch(story->now_ns, story->cpu, holder, story->states[holder], tid);
        event.sched_switch.flags = below(story, 4) ? 0 : SWITCH_IO_WAIT;
        event.sched_switch.next_priority = tid == THREADS ? 10 : 120;
        tell(story, event);
        story->states[tid] = THREAD_RUNNING;
        story->holders[story->cpu] = tid;
    }
}

static void cross_into_kernel_or_back(struct story *story)
{
    static const uint32_t numbers[] = {SYS_read, SYS_futex, SYS_fsync, SYS_poll, SYS_nanosleep};
    const uint32_t tid = story->holders[story->cpu];
    const uint32_t number = numbers[below(story, ARRAY_SIZE(numbers))];
    story->in_syscall[tid] = !story->in_syscall[tid];
    tell(story, story->in_syscall[tid] ? ev_enter(story->now_ns, story->cpu, tid, number, 3)
                                       : ev_return(story->now_ns, story->cpu, tid, number, 0));
}

static void take_stack(struct story *story)
{
    struct location frames[5] = {0};
    for (size_t i = 0; i < ARRAY_SIZE(frames); i++)
        frames[i].offset = 1 + below(story, ARRAY_SIZE(frames) - i);
    struct event event = by_holder(story, EVENT_SAMPLE);
    event.sample.kind = (uint8_t)below(story, SAMPLE_MARK + 1);
    event.sample.flags = below(story, 8) ? 0 : SAMPLE_PARTIAL;
    event.sample.frame_count = (uint16_t)(1 + below(story, ARRAY_SIZE(frames)));
    event.sample.frames = frames + ARRAY_SIZE(frames) - event.sample.frame_count;
    event.sample.kernel_count = !below(story, 4);
    event.text = event.sample.kind == SAMPLE_MARK ? "cache-misses" : NULL;
    tell(story, event);
}

static void hit_probe(struct story *story)
{
    struct event event = by_holder(story, EVENT_PROBE);
    event.probe.step = (uint8_t)(below(story, 4) ? below(story, 2) : below(story, 4));
    event.probe.offset = 1 + below(story, 3);
    event.probe.sp = 0x1000 - 16 * event.probe.offset;
    tell(story, event);
}

static void add_evidence(struct story *story)
{
    static const enum event_kind kinds[] = {EVENT_THROTTLE,   EVENT_AFFINITY,    EVENT_FILE,
                                            EVENT_INTERRUPTS, EVENT_FAULTS,      EVENT_STEAL,
                                            EVENT_TRIGGER,    EVENT_DISK_REQUEST};
    struct event event = by_holder(story, kinds[below(story, ARRAY_SIZE(kinds))]);
    const uint64_t length_ns = below(story, NS_PER_MS);
    event.text = "0-1";
    if (event.kind == EVENT_THROTTLE) {
        event.throttle.group = 1;
        event.throttle.throttled_ns = length_ns;
        event.throttle.period_ns = 5 * NS_PER_MS;
    } else if (event.kind == EVENT_FAULTS || event.kind == EVENT_INTERRUPTS) {
        event.burst.count = 1 + below(story, 100);
        event.burst.age_ns = event.burst.length_ns = length_ns;
        event.burst.busy_ns = below(story, length_ns + 1);
    } else if (event.kind == EVENT_STEAL) {
        event.steal.stolen_ns = length_ns;
    } else if (event.kind == EVENT_DISK_REQUEST) {
        event.tid = below(story, THREADS + 1);
        event.disk.age_ns = 4 * length_ns;
        event.disk.queue_ns = below(story, NS_PER_MS);
        event.disk.size_bytes = below(story, 4 * MIB);
        event.disk.flags = (uint8_t)below(story, 32);
    }
    tell(story, event);
}

static void use_socket(struct story *story)
{
    tell(story,
         random_socket_event(&story->seed, story->now_ns, story->cpu, story->holders[story->cpu]));
}

static void lose(struct story *story)
{
    struct event event = ev_lost(story->now_ns, story->cpu, below(story, 5 * NS_PER_MS), 10);
    event.lost.what = (uint8_t)(below(story, 2) ? LOST_KERNEL_EVENTS : below(story, 4));
    tell(story, event);
    if (event.lost.what == LOST_KERNEL_EVENTS && story->now_ns >= story->lost_until_ns[story->cpu])
        story->lost_until_ns[story->cpu] = story->now_ns + event.lost.duration_ns;
}

uint64_t random_story(uint64_t seed, uint32_t steps, const struct event_sink *sink)
{
    static void (*const deeds[])(struct story *) = {
        schedule,   schedule,  schedule,     cross_into_kernel_or_back,
        take_stack, hit_probe, add_evidence, use_socket};
    struct story story = {sink, seed << 32, .now_ns = STORY_START_NS};
    for (uint32_t tid = 1; tid <= THREADS; tid++) {
        struct event event =
            tid <= TARGETS ? ev_target(0, 1, tid, "worker") : ev_task(0, tid, tid, "other");
        event.task.quota_groups[0] = tid % 2;
        tell(&story, event);
        story.states[tid] = THREAD_RUNNABLE;
    }
    for (uint32_t step = 0; step < steps; step++) {
        story.now_ns += below(&story, 8) ? below(&story, 400 * NS_PER_US) : 0;
        story.cpu = (uint16_t)below(&story, CPUS);
        if (!below(&story, 100))
            lose(&story);
        else
            deeds[story.holders[story.cpu] ? below(&story, ARRAY_SIZE(deeds)) : 0](&story);
    }
    return story.now_ns;
}
