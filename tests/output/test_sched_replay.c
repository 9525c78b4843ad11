/* Whatever nonsense was recorded and wherever it is cut, the replay is one that viewers accept. */
#include "cli/pipeline.h"
#include "output/fxt/sched_replay.h"
#include "tests/support/events.h"
#include "tests/support/unit.h"

#include <sys/mman.h>
#include <unistd.h>

#define CPUS 3
#define TIDS 6
#define START_NS 100
#define ROUNDS 300

struct viewer {
    uint64_t now_ns;
    uint32_t running[CPUS];
    uint64_t since_ns[CPUS];
    bool is_awake[TIDS];
    uint64_t running_ns[TIDS];
    uint64_t wakeups;
};

static uint32_t below(uint64_t *seed, uint32_t limit)
{
    return (uint32_t)(hash_u64(hash_u64(++*seed)) % limit);
}

static struct event random_event(uint64_t *seed, uint64_t time_ns)
{
    const uint16_t cpu = (uint16_t)below(seed, CPUS);
    const uint32_t tid = below(seed, TIDS), other = below(seed, TIDS);
    const enum thread_state state = THREAD_RUNNABLE + below(seed, 3);
    switch (below(seed, 16)) {
    case 0:
        return ev_lost(time_ns, cpu, below(seed, 30), 1);
    case 1:
        return ev_migrate(time_ns, tid, cpu);
    case 2:
        return ev_switch_in(time_ns, cpu, tid);
    case 3:
        return ev_switch_out(time_ns, cpu, tid, state);
    case 4:
        return ev_waking(time_ns, cpu, tid, other);
    case 5:
        return ev_waking_from(time_ns, cpu, tid, other, below(seed, CONTEXT_UNKNOWN + 1), 12);
    case 6:
    case 7:
        return ev_wakeup(time_ns, tid, cpu);
    case 8:
        return ev_enter(time_ns, cpu, tid, below(seed, 600), 0);
    case 9:
        return ev_return(time_ns, cpu, tid, 0, -(int64_t)below(seed, 200));
    default:
        return ev_switch(time_ns, cpu, tid, state, other);
    }
}

static struct model *random_model(uint64_t *seed)
{
    struct event events[200];
    uint64_t time_ns = START_NS;
    for (uint32_t i = 0; i < ARRAY_SIZE(events); i++, time_ns += below(seed, 8))
        events[i] = i < TIDS - 1 ? ev_target(0, 1, i + 1, "thread") : random_event(seed, time_ns);
    return model_of(START_NS, time_ns, events, ARRAY_SIZE(events));
}

static void see_switch(void *context, const struct replayed_switch *event)
{
    struct viewer *viewer = context;
    assert_true(event->time_ns >= viewer->now_ns);
    assert_int_equal(event->tid, viewer->running[event->cpu]);
    if (event->tid < TIDS) {
        viewer->running_ns[event->tid] += event->time_ns - viewer->since_ns[event->cpu];
        viewer->is_awake[event->tid] =
            event->state == THREAD_RUNNING || event->state == THREAD_RUNNABLE;
    }
    if (event->next_tid < TIDS)
        viewer->is_awake[event->next_tid] = true;
    viewer->running[event->cpu] = event->next_tid;
    viewer->now_ns = viewer->since_ns[event->cpu] = event->time_ns;
}

static void see_wakeup(void *context, const struct replayed_wakeup *event)
{
    struct viewer *viewer = context;
    assert_true(event->time_ns >= viewer->now_ns);
    assert_true(event->cpu < CPUS && event->target_cpu < CPUS && event->tid < TIDS);
    assert_false(viewer->is_awake[event->tid]);
    viewer->is_awake[event->tid] = true;
    viewer->now_ns = event->time_ns;
    viewer->wakeups++;
}

static uint64_t time_on_cpus_ns(const struct canvas *canvas, uint32_t tid)
{
    const struct model *model = canvas->model;
    uint64_t total_ns = 0;
    vec_foreach(cpu, &model->cpus)
        vec_foreach(slice, &cpu->slices)
            if (slice->thread != THREAD_NONE && model->threads.items[slice->thread].tid == tid)
                total_ns += canvas_clamp(canvas, sched_slice_end_ns(model, cpu, slice)) -
                            canvas_clamp(canvas, slice->start_ns);
    return total_ns;
}

static void switches_chain_and_add_up_to_the_model(void **state)
{
    (void)state;
    uint64_t seed = 0, wakeups = 0;
    const int fd = memfd_create("timeline", 0);
    for (uint32_t round = 0; round < ROUNDS; round++) {
        struct model *model = random_model(&seed);
        struct canvas canvas = {.fxt = fxt_new(fd, false, 1),
                                .model = model,
                                .start_ns = START_NS + round % 2 * below(&seed, 200),
                                .end_ns = model->end_ns - round % 2 * below(&seed, 200)};
        struct viewer viewer = {.now_ns = canvas.start_ns};
        sched_replay(&canvas, &(struct sched_encoder){see_switch, see_wakeup, &viewer}, NULL);
        assert_true(viewer.now_ns <= canvas.end_ns);
        for (uint32_t cpu = 0; cpu < CPUS; cpu++)
            assert_int_equal(viewer.running[cpu], 0);
        for (uint32_t tid = 1; tid < TIDS; tid++)
            assert_int_equal(viewer.running_ns[tid], time_on_cpus_ns(&canvas, tid));
        wakeups += viewer.wakeups;
        assert_int_equal(fxt_finish(canvas.fxt), 0);
        map_fini(&canvas.named);
        model_free(model);
    }
    assert_true(wakeups > ROUNDS);
    close(fd);
}

static void any_model_makes_a_timeline_of_whole_words(void **state)
{
    (void)state;
    uint64_t seed = 0;
    struct function_table *functions = function_table_new();
    for (uint32_t round = 0; round < ROUNDS; round++) {
        struct model *model = random_model(&seed);
        const struct span_inputs inputs = {.model = model, .functions = functions};
        const struct timeline_options options = {.sched_records = round % 2,
                                                 .from_ns = round % 3 * below(&seed, 500),
                                                 .to_ns = round % 3 * below(&seed, 500)};
        const int fd = memfd_create("timeline", 0);
        struct error error;
        struct timeline *timeline = timeline_start(fd, &inputs, &options);
        struct report *report =
            pipeline_run(&inputs, &(struct report_options){0, .top = 3}, timeline);
        assert_int_equal(timeline_finish(timeline, "memory", &error), 0);
        const off_t size_bytes = lseek(fd, 0, SEEK_END);
        assert_true(size_bytes > 0 && size_bytes % 8 == 0);
        close(fd);
        report_free(report);
        model_free(model);
    }
    function_table_free(functions);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(switches_chain_and_add_up_to_the_model),
        cmocka_unit_test(any_model_makes_a_timeline_of_whole_words),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
