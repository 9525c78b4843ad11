/*
 * Gives each step its time. PT knows the order of a thread's branches exactly and their time
 * roughly; the kernel's events are exact. So steps keep their order, stay on their side of each
 * syscall and within the thread's time on a CPU, and those that share a stamp are spread out.
 */
#pragma once

#include "calls/step_block.h"
#include "model/model.h"

#define PACER_BATCH_STEPS 512

struct pacer {
    const struct thread *thread;
    struct buffer *out; /* of step blocks */
    VEC(struct step) steps;
    size_t timed_count;  /* steps that have their times; the rest wait at `stamp_ns` */
    size_t joined_count; /* waiting steps that are `joined` */
    uint64_t stamp_ns;
    uint64_t floor_ns;       /* no step may be earlier */
    uint64_t quiet_until_ns; /* no syscall or switch before then; 0 forces the slow path */
    size_t next_syscall;
    bool in_syscall;
    uint64_t on_cpu_from_ns; /* the running interval that was last looked up */
    uint64_t on_cpu_until_ns;
};

/* Gives times up to `until_ns` to the steps that have none, and passes all steps on. */
void pacer_flush(struct pacer *pacer, uint64_t until_ns);
/* Passes on the steps that have their times, and frees the room for more. */
void pacer_shrink(struct pacer *pacer);
void pacer_fini(struct pacer *pacer);

/* Ahead of the steps that the pacer has. */
static inline void pacer_pass_on(struct pacer *pacer, const struct step *steps, size_t count)
{
    step_blocks_add(pacer->out, steps, count);
}

/* The time of the steps that follow. An earlier one than the last is ignored. */
static inline void pacer_stamp(struct pacer *pacer, uint64_t time_ns)
{
    if (time_ns <= pacer->stamp_ns)
        return;
    const size_t count = pacer->steps.count;
    const uint64_t instants = count - pacer->timed_count - pacer->joined_count;
    uint64_t at_ns = max_u64(pacer->stamp_ns, pacer->floor_ns);
    const uint64_t until_ns = max_u64(time_ns, at_ns + instants);
    if (UNLIKELY(until_ns >= pacer->quiet_until_ns || count >= PACER_BATCH_STEPS ||
                 until_ns - at_ns > UINT32_MAX)) {
        pacer_flush(pacer, min_u64(time_ns, TIME_LIMIT_NS));
        return;
    }
    pacer->stamp_ns = time_ns;
    if (!instants)
        return;
    struct step *steps = pacer->steps.items;
    steps[pacer->timed_count].time_ns = at_ns;
    if (count - pacer->timed_count > 1) {
        /* A wider division would cost as much as all else that is done to a call here. */
        const uint64_t stride_ns = (uint32_t)(until_ns - at_ns) / (uint32_t)instants;
        for (size_t i = pacer->timed_count + 1; i < count; i++) {
            at_ns += stride_ns & ((uint64_t)steps[i].joined - 1);
            steps[i].time_ns = at_ns;
        }
    }
    pacer->floor_ns = at_ns;
    pacer->timed_count = count;
    pacer->joined_count = 0;
}

/* Bounds the memory for a trace without any times. */
static inline void pacer_limit_waiting(struct pacer *pacer)
{
    if (pacer->steps.count > 1 << 20)
        pacer_flush(pacer, pacer->stamp_ns);
}

static inline void pacer_add(struct pacer *pacer, struct step step)
{
    *vec_add(&pacer->steps) = step;
    pacer->joined_count += step.joined;
    if (step.kind >= STEP_GAP)
        pacer->quiet_until_ns = 0;
}
