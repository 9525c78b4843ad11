/* perf's samples, from any format, to events: which are ticks, and which frames are kept. */
#pragma once

#include "input/import/frame_roles.h"
#include "input/import/task_table.h"

/* How well an event's samples stand for time. Of a file's events, only the best gives ticks. */
enum tick_source {
    TICK_SOURCE_NONE,
    TICK_SOURCE_INSTRUCTIONS,
    TICK_SOURCE_REF_CYCLES,
    TICK_SOURCE_CYCLES,
    TICK_SOURCE_TASK_CLOCK,
    TICK_SOURCE_CPU_CLOCK,
};

enum chain_end {
    CHAIN_END_UNKNOWN, /* whole if it reaches a thread's entry function */
    CHAIN_END_WHOLE,   /* also where no chain was recorded, only the sample's address */
    CHAIN_END_CUT,
};

struct call_chain {
    /* Innermost first. NULL for a caller whose address lies in no code. */
    const struct function *const *frames;
    size_t count;
    size_t kernel_count; /* the first so many are the kernel's, and are never NULL */
    enum chain_end end;
};

/* Zero but for the first two, which are borrowed. */
struct sample_feed {
    struct task_table *tasks;
    struct stack_table *stacks;
    bool lacks_times;             /* set by the reader: samples are then spaced evenly */
    uint64_t period_ns;           /* between ticks; set by the reader if the file says */
    enum tick_source tick_source; /* the best so far */
    uint64_t last_tick_ns;        /* of any thread */
    VEC(uint64_t) tick_distances_ns;
    struct frame_roles roles;
};

/* "cycles:ppp", "branch-misses/period=50/u" and "cpu_core/cycles/" all have a plain name. */
const char *event_plain_name(char *name);
enum tick_source tick_source_of(const char *plain_name);
static inline bool tick_source_counts_ns(enum tick_source source)
{
    return source >= TICK_SOURCE_TASK_CLOCK;
}

/* Says that the file has such an event. Whether its samples are ticks, as far as is known yet. */
static inline bool sample_feed_expect(struct sample_feed *feed, enum tick_source source)
{
    if (source > feed->tick_source)
        feed->tick_source = source;
    return source && source == feed->tick_source;
}

/* Sets the stacks of an EVENT_SAMPLE, whose thread has been introduced, and emits it. */
void sample_feed_add(struct sample_feed *feed, struct event *sample,
                     const struct call_chain *chain);
/* What the CPU was executing, by the kernel's frames; CONTEXT_UNKNOWN if they lack names. */
enum context_kind sample_feed_context(struct sample_feed *feed, const struct call_chain *chain);
/* The file's own, or else the median distance of a thread's ticks; 0 if neither is known. */
uint64_t sample_feed_period_ns(struct sample_feed *feed);
void sample_feed_fini(struct sample_feed *feed);
