/* Merges each CPU's sched slices and each thread's wake-ups through a heap of their next times. */
#include "output/fxt/sched_replay.h"

#define NEVER UINT64_MAX
#define DEFAULT_PRIORITY 120
#define EVENTS_PER_PROGRESS 65536

/* CPUs are numbered before threads, so that at equal times a switch precedes a wake-up. */
struct replay_source {
    uint64_t time_ns;
    size_t number;
};

struct cpu_cursor {
    size_t next_turn;
    thread_id thread;
    uint32_t tid;
    int16_t priority;
    bool has_begun;
};

struct thread_cursor {
    size_t waking;  /* the interval with the next wake-up */
    size_t current; /* the interval at its last switch */
    bool is_awake;  /* as drawn so far: viewers mishandle a wake-up of such a thread */
    bool is_held;   /* likewise, in a sleep that is not drawn blank */
};

struct sched_replay {
    struct canvas *canvas;
    const struct model *model;
    const struct sched_encoder *encoder;
    size_t cpu_count;
    struct window period; /* drawn without a break */
    struct window part;   /* of it, which the model owns */
    bool hides_states;    /* threads leave their CPUs in an unknown state */
    VEC(struct cpu_cursor) cpus;
    VEC(struct thread_cursor) threads;
    VEC(struct replay_source) heap;
};

static bool is_before(const struct replay_source *a, const struct replay_source *b)
{
    return a->time_ns != b->time_ns ? a->time_ns < b->time_ns : a->number < b->number;
}

static void sift_down(struct replay_source *heap, size_t count, size_t at)
{
    const struct replay_source moving = heap[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_before(&heap[child + 1], &heap[child]);
        if (!is_before(&heap[child], &moving))
            break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

/* Fills in the state in which a thread leaves its CPU. */
static void describe_departure(struct sched_replay *replay, thread_id id,
                               struct replayed_switch *event)
{
    const struct thread *thread = &replay->model->threads.items[id];
    struct thread_cursor *cursor = &replay->threads.items[id];
    const struct interval *intervals = thread->intervals.items;
    while (cursor->current + 1 < thread->intervals.count &&
           intervals[cursor->current + 1].start_ns <= event->time_ns)
        cursor->current++;
    if (thread->died && event->time_ns >= thread->end_ns) {
        event->state = THREAD_DEAD;
    } else if (thread->intervals.count && !replay->hides_states) {
        event->state = intervals[cursor->current].state;
        event->flags = intervals[cursor->current].flags;
    }
    cursor->is_awake = event->state == THREAD_RUNNING || event->state == THREAD_RUNNABLE;
    cursor->is_held = state_is_blocked(event->state) && event->state != THREAD_SLEEPING;
}

static bool is_task(thread_id thread)
{
    return thread != THREAD_IDLE_TASK && thread != THREAD_NONE;
}

static void switch_to(struct sched_replay *replay, uint16_t cpu, uint64_t time_ns, thread_id next,
                      int16_t priority)
{
    struct cpu_cursor *cursor = &replay->cpus.items[cpu];
    struct replayed_switch event = {
        .time_ns = time_ns,
        .cpu = cpu,
        .tid = cursor->tid,
        .priority = cursor->priority,
        .state = cursor->thread == THREAD_IDLE_TASK ? THREAD_RUNNABLE : THREAD_UNKNOWN,
        .next_priority = priority,
    };
    if (is_task(cursor->thread))
        describe_departure(replay, cursor->thread, &event);
    if (is_task(next)) {
        event.next_tid = replay->model->threads.items[next].tid;
        replay->threads.items[next].is_awake = true;
    } else if (next == THREAD_NONE) {
        event.next_tid = canvas_unknown_runner(replay->canvas, cpu);
    }
    replay->encoder->add_switch(replay->encoder->context, &event);
    cursor->has_begun = true;
    cursor->thread = next;
    cursor->tid = event.next_tid;
    cursor->priority = priority;
}

static uint64_t next_turn_ns(const struct sched_replay *replay, size_t cpu)
{
    const struct cpu *recorded = &replay->model->cpus.items[cpu];
    const size_t next = replay->cpus.items[cpu].next_turn;
    return next < recorded->slices.count
               ? max_u64(recorded->slices.items[next].start_ns, replay->period.start_ns)
               : NEVER;
}

static uint64_t first_turn_ns(struct sched_replay *replay, size_t cpu)
{
    const struct cpu *recorded = &replay->model->cpus.items[cpu];
    size_t first =
        sub_or_zero(vec_count_up_to(&recorded->slices, start_ns, replay->period.start_ns), 1);
    struct cpu_cursor *cursor = &replay->cpus.items[cpu];
    if (replay->part.start_ns > replay->period.start_ns)
        first = vec_first_from(&recorded->slices, start_ns, replay->part.start_ns);
    while (!cursor->has_begun && first < recorded->slices.count &&
           recorded->slices.items[first].thread == THREAD_NONE)
        first++;
    cursor->next_turn = first;
    return next_turn_ns(replay, cpu);
}

static uint64_t take_turn(struct sched_replay *replay, size_t cpu, uint64_t time_ns)
{
    const struct sched_slice *slice =
        &replay->model->cpus.items[cpu].slices.items[replay->cpus.items[cpu].next_turn++];
    switch_to(replay, (uint16_t)cpu, time_ns, slice->thread, slice->priority);
    return next_turn_ns(replay, cpu);
}

static bool has_waking(const struct interval *interval)
{
    return state_is_blocked(interval->state) && interval->woken_ns;
}

/* When this interval makes its thread runnable without a switch; NEVER if it does not. */
static uint64_t wakeup_ns(const struct sched_replay *replay, const struct thread *thread,
                          const struct interval *interval)
{
    const uint64_t first_ns = replay->period.start_ns;
    /* Perfetto orders equal times by CPU, and ignores a wake-up that precedes the switch. */
    if (has_waking(interval))
        return max_u64(max_u64(interval->woken_ns, interval->start_ns + 1), first_ns);
    if (interval->state != THREAD_RUNNABLE)
        return NEVER;
    if (interval == thread->intervals.items || interval->start_ns <= first_ns)
        return max_u64(interval->start_ns, first_ns);
    const struct interval *before = interval - 1;
    const bool is_drawn =
        before->state == THREAD_RUNNING || before->state == THREAD_RUNNABLE || has_waking(before);
    return is_drawn ? NEVER : interval->start_ns;
}

static uint64_t next_wakeup_ns(struct sched_replay *replay, thread_id id)
{
    const struct thread *thread = &replay->model->threads.items[id];
    for (size_t *next = &replay->threads.items[id].waking; *next < thread->intervals.count;
         ++*next) {
        const uint64_t time_ns = wakeup_ns(replay, thread, &thread->intervals.items[*next]);
        if (time_ns != NEVER && time_ns >= replay->part.start_ns)
            return time_ns;
    }
    return NEVER;
}

static uint64_t first_wakeup_ns(struct sched_replay *replay, thread_id id)
{
    const struct thread *thread = &replay->model->threads.items[id];
    const uint64_t start_ns = replay->part.start_ns;
    /* A sleep that ends just as an earlier model does may have its wake-up in this one. */
    const size_t first =
        vec_index_at(&thread->intervals, start_ns, start_ns - (start_ns > replay->period.start_ns));
    replay->threads.items[id].waking = replay->threads.items[id].current = first;
    return thread->end_ns > start_ns ? next_wakeup_ns(replay, id) : NEVER;
}

static uint16_t cpu_or(const struct sched_replay *replay, uint16_t cpu, uint16_t fallback)
{
    return cpu < replay->cpu_count ? cpu : fallback;
}

static void wake(struct sched_replay *replay, const struct thread *thread,
                 const struct interval *interval, uint64_t time_ns)
{
    const bool was_seen = has_waking(interval);
    const struct interval *queued =
        interval + (was_seen && interval != vec_last(&thread->intervals));
    const enum context_kind context = was_seen ? interval->context : CONTEXT_UNKNOWN;
    struct replayed_wakeup event = {
        .time_ns = time_ns,
        .tid = thread->tid,
        .priority = queued->priority,
        .target_cpu = cpu_or(replay, queued->cpu, 0),
    };
    event.cpu = cpu_or(replay, was_seen ? interval->waker_cpu : CPU_UNKNOWN, event.target_cpu);
    if (context == CONTEXT_TASK && interval->waker != THREAD_NONE)
        event.waker_tid = replay->model->threads.items[interval->waker].tid;
    else
        event.waker_tid = canvas_waker(replay->canvas, context, interval->context_number);
    replay->encoder->add_wakeup(replay->encoder->context, &event);
}

static uint64_t take_wakeup(struct sched_replay *replay, thread_id id, uint64_t time_ns)
{
    const struct thread *thread = &replay->model->threads.items[id];
    struct thread_cursor *cursor = &replay->threads.items[id];
    if (!cursor->is_awake)
        wake(replay, thread, &thread->intervals.items[cursor->waking], time_ns);
    cursor->is_awake = true;
    cursor->waking++;
    return max_u64(next_wakeup_ns(replay, id), time_ns);
}

static void fill_heap(struct sched_replay *replay)
{
    const size_t cpus = replay->cpu_count;
    for (size_t number = 0; number < cpus + replay->model->threads.count; number++) {
        const uint64_t time_ns = number < cpus
                                     ? first_turn_ns(replay, number)
                                     : first_wakeup_ns(replay, (thread_id)(number - cpus));
        if (time_ns < replay->part.end_ns)
            *vec_add(&replay->heap) = (struct replay_source){time_ns, number};
    }
    for (size_t i = replay->heap.count / 2; i-- > 0;)
        sift_down(replay->heap.items, replay->heap.count, i);
}

static void drain_heap(struct sched_replay *replay, const struct progress *progress)
{
    const struct canvas *canvas = replay->canvas;
    const size_t cpus = replay->cpu_count;
    for (uint64_t events = 1; replay->heap.count; events++) {
        struct replay_source *top = replay->heap.items;
        if (events % EVENTS_PER_PROGRESS == 0)
            progress_show(progress, "writing thread states", top->time_ns - canvas->start_ns,
                          canvas->end_ns - canvas->start_ns);
        top->time_ns = top->number < cpus
                           ? take_turn(replay, top->number, top->time_ns)
                           : take_wakeup(replay, (thread_id)(top->number - cpus), top->time_ns);
        if (top->time_ns >= replay->part.end_ns)
            *top = replay->heap.items[--replay->heap.count];
        sift_down(replay->heap.items, replay->heap.count, 0);
    }
}

/* A sched slice that no switch ends would have no length. */
static void end_period(struct sched_replay *replay)
{
    const uint64_t end_ns = replay->period.end_ns;
    /* A viewer shows a state until the next, and so across what is left out. */
    replay->hides_states = end_ns < replay->canvas->end_ns;
    for (size_t cpu = 0; cpu < replay->cpu_count; cpu++)
        if (replay->cpus.items[cpu].thread != THREAD_IDLE_TASK)
            switch_to(replay, (uint16_t)cpu, end_ns, THREAD_IDLE_TASK, DEFAULT_PRIORITY);
    for (thread_id id = 0; replay->hides_states && replay->cpu_count && id < replay->threads.count;
         id++) {
        if (!replay->threads.items[id].is_awake && !replay->threads.items[id].is_held)
            continue;
        switch_to(replay, 0, end_ns, id, DEFAULT_PRIORITY);
        switch_to(replay, 0, end_ns, THREAD_IDLE_TASK, DEFAULT_PRIORITY);
    }
}

void sched_replay_forget(struct canvas *canvas)
{
    if (!canvas->replay)
        return;
    vec_fini(&canvas->replay->heap);
    vec_fini(&canvas->replay->cpus);
    vec_fini(&canvas->replay->threads);
    free(canvas->replay);
    canvas->replay = NULL;
}

static void replay_period(struct canvas *canvas, struct window period,
                          const struct sched_encoder *encoder, const struct progress *progress)
{
    const struct model *model = canvas->model;
    const struct window part = window_clip(period, model_owned(model));
    if (!window_ns(part))
        return;
    if (!canvas->replay)
        canvas->replay = xcalloc(1, sizeof(*canvas->replay));
    struct sched_replay *replay = canvas->replay;
    replay->canvas = canvas;
    replay->model = model;
    replay->encoder = encoder;
    replay->period = period;
    replay->part = part;
    replay->cpu_count = min_u64(model->cpus.count, CPU_LIMIT);
    while (replay->cpus.count < replay->cpu_count)
        *vec_add(&replay->cpus) = (struct cpu_cursor){.priority = DEFAULT_PRIORITY};
    while (replay->threads.count < model->threads.count)
        *vec_add(&replay->threads) = (struct thread_cursor){0};
    fill_heap(replay);
    drain_heap(replay, progress);
    if (part.end_ns < period.end_ns)
        return;
    end_period(replay);
    sched_replay_forget(canvas);
}

void sched_replay(struct canvas *canvas, const struct sched_encoder *encoder,
                  const struct progress *progress)
{
    const struct window shown = {canvas->start_ns, canvas->end_ns};
    if (!canvas->kept)
        replay_period(canvas, shown, encoder, progress);
    else
        vec_foreach(period, canvas->kept)
            replay_period(canvas, window_clip(*period, shown), encoder, progress);
}
