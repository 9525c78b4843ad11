/* Samples and probes through the merger. Each letter is a function; capitals are the kernel's. */
#include "spans/merger.h"
#include "tests/support/events.h"
#include "tests/support/span_log.h"
#include "tests/support/unit.h"

enum {
    TID = 7,
    SYS_READ = 0,
    SYS_WRITE = 1,
    END_NS = 1000
};

struct fixture {
    struct function_table *functions;
    struct stack_table stacks;
    struct model *model;
    thread_id id;
    struct thread *thread;
    struct span_log *log;
};

static int set_up(void **state)
{
    struct fixture *f = *state = xcalloc(1, sizeof(*f));
    f->functions = function_table_new();
    f->log = span_log_new();
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;
    span_log_free(f->log);
    model_free(f->model);
    stack_table_fini(&f->stacks);
    function_table_free(f->functions);
    free(f);
    return 0;
}

static struct fixture *with_model(void **state, struct model *model)
{
    struct fixture *f = *state;
    f->model = model;
    f->id = model_find_thread(model, TID, 0);
    f->thread = &model->threads.items[f->id];
    return f;
}

#define ON_CPU(time_ns) ev_switch(time_ns, 0, 0, THREAD_RUNNABLE, TID)
#define OFF_CPU(time_ns, state) ev_switch(time_ns, 0, TID, state, 0)
#define ENTER(time_ns, number) ev_enter(time_ns, 0, TID, number, 0)
#define RETURN(time_ns, number) ev_return(time_ns, 0, TID, number, 0)
#define SCENE(state, ...) \
    with_model(state, MODEL(1, END_NS, ev_target(0, TID, TID, "t"), __VA_ARGS__))

static const struct function *function(struct fixture *f, char letter)
{
    const char name[] = {letter, '\0'};
    return function_table_add(f->functions, &(struct function){.name = name});
}

/* `letters` is outermost first. */
static void sample(struct fixture *f, uint64_t time_ns, enum sample_kind kind, const char *letters)
{
    struct sample added = {.time_ns = time_ns, .kind = (uint8_t)kind, .event_name = "faults"};
    for (; *letters; letters++) {
        const struct stack **stack = *letters < 'a' ? &added.kernel : &added.user;
        *stack = stack_table_push(&f->stacks, *stack, function(f, *letters));
    }
    *vec_add(&f->thread->samples) = added;
}

static void probe(struct fixture *f, uint64_t start_ns, uint64_t end_ns, char letter)
{
    *vec_add(&f->thread->probes) = (struct probe_span){start_ns, end_ns, function(f, letter), 0};
}

static struct span_merger *begin(struct fixture *f)
{
    const struct span_inputs inputs = {.model = f->model, .functions = f->functions};
    return span_merger_new(&inputs, f->id, &f->log->sink);
}

static void add_call(struct fixture *f, struct span_merger *merger, uint64_t start_ns,
                     uint64_t end_ns, char letter)
{
    const struct span_edge edges[] = {{.time_ns = start_ns, .function = function(f, letter)},
                                      {.time_ns = end_ns, .kind = EDGE_END}};
    const struct call_sink calls = span_merger_call_sink(merger);
    calls.add_calls(calls.context, edges, ARRAY_SIZE(edges));
    calls.end_calls(calls.context);
}

static const char *finish(struct fixture *f, struct span_merger *merger)
{
    span_merger_finish(merger);
    return span_log_timed_text(f->log, f->id);
}

#define assert_merged(f, expected) assert_string_equal(finish(f, begin(f)), expected)

static void ticks_join_where_their_stacks_agree(void **state)
{
    struct fixture *f = SCENE(state, ON_CPU(1));
    f->model->sample_period_ns = 100;
    sample(f, 100, SAMPLE_TICK, "mf");
    sample(f, 200, SAMPLE_TICK, "mfgK");
    sample(f, 300, SAMPLE_TICK, "mg");
    sample(f, 700, SAMPLE_TICK, "mh"); /* three are missing */
    assert_merged(f, "m?@100-900{f?@100-300{g?@200-300{K?@200-300}} g?@300-500 h?@700-900}");
}

static void a_blocked_syscall_lies_under_its_stack_and_holds_the_kernel_s(void **state)
{
    struct fixture *f = SCENE(state, ON_CPU(1), ENTER(200, SYS_READ), OFF_CPU(300, THREAD_SLEEPING),
                              ev_wakeup(500, TID, 0), ON_CPU(600), RETURN(700, SYS_READ));
    sample(f, 100, SAMPLE_TICK, "mf");
    sample(f, 250, SAMPLE_TICK, "rK"); /* not unwound to the end */
    sample(f, 300, SAMPLE_WAIT, "mgrKS");
    sample(f, 800, SAMPLE_TICK, "mgh");
    assert_merged(f, "m?@100-1000{f?@100-200 "
                     "g?@200-1000{r?@200-700{read@200-700{K?@250-600{S?@300-600}}} h?@800-1000}}");
}

static void a_syscall_without_a_stack_has_no_sampled_callers(void **state)
{
    struct fixture *f =
        SCENE(state, ON_CPU(1), ENTER(100, SYS_READ), RETURN(200, SYS_READ), ENTER(300, SYS_WRITE),
              RETURN(400, SYS_WRITE), ENTER(500, SYS_READ), RETURN(600, SYS_READ));
    sample(f, 150, SAMPLE_TICK, "mr");
    sample(f, 550, SAMPLE_WAKE, "mr");
    assert_merged(f, "m?@100-300{r?@100-200{read@100-200}} write@300-400 "
                     "m?@500-600{r?@500-600{read@500-600}}");
}

/* As with ticks in epoll_wait's wrapper before and after an fdatasync. */
static void ticks_that_agree_are_not_the_callers_of_a_syscall_between_them(void **state)
{
    struct fixture *f = SCENE(state, ON_CPU(1), ENTER(300, SYS_WRITE), RETURN(400, SYS_WRITE));
    sample(f, 200, SAMPLE_TICK, "me");
    sample(f, 500, SAMPLE_TICK, "me");
    assert_merged(f, "m?@200-300{e?@200-300} write@300-400 m?@500-1000{e?@500-1000}");
}

/* perf's text has only microseconds, unless it is asked for more. */
static void a_syscall_of_no_length_does_not_get_the_next_one_s_stack(void **state)
{
    struct fixture *f = SCENE(state, ON_CPU(1), ENTER(300, SYS_WRITE), RETURN(300, SYS_WRITE),
                              ENTER(300, SYS_READ), RETURN(400, SYS_READ));
    sample(f, 350, SAMPLE_TICK, "r");
    assert_merged(f, "r?@300-300 write@300-300 r?@300-400{read@300-400}");
}

/* The first letters of the spans that have the flag, in the order in which they begin. */
static const char *flagged(struct fixture *f, enum edge_flags flag)
{
    char letters[32];
    size_t count = 0;
    vec_foreach(span, &f->log->spans)
        if (span->begin.flags & flag && count < sizeof(letters))
            letters[count++] = *span->begin.function->name;
    return arena_text(&f->log->arena, letters, count);
}

static void frames_drawn_for_longer_than_they_are_known_are_marked(void **state)
{
    struct fixture *f = SCENE(state, ON_CPU(1), ENTER(200, SYS_READ), OFF_CPU(300, THREAD_SLEEPING),
                              ON_CPU(600), RETURN(700, SYS_READ));
    sample(f, 300, SAMPLE_WAIT, "mgrS");
    sample(f, 650, SAMPLE_TICK, "mgrK");
    sample(f, 800, SAMPLE_TICK, "mh");
    assert_merged(f, "m?@200-1000{g?@200-700{r?@200-700{read@200-700{S?@300-600 K?@650-699}}} "
                     "h?@800-1000}");
    assert_string_equal(flagged(f, EDGE_STACK_INFERRED), "mKh");
    assert_string_equal(flagged(f, EDGE_STACK_PARTIAL), "");
}

static void a_partial_stack_has_a_root_that_says_so(void **state)
{
    struct fixture *f = SCENE(state, ON_CPU(1));
    sample(f, 100, SAMPLE_TICK, "fg");
    sample(f, 200, SAMPLE_TICK, "fgK");
    vec_last(&f->thread->samples)->flags = SAMPLE_PARTIAL;
    sample(f, 300, SAMPLE_TICK, "m");
    assert_merged(f, "f?@100-200{g?@100-200} "
                     "[outer frames missing]?@200-300{f?@200-300{g?@200-300{K?@200-300}}} "
                     "m?@300-1000");
    assert_string_equal(flagged(f, EDGE_STACK_PARTIAL), "[fg");
}

static void a_syscall_takes_a_whole_stack_before_a_deeper_partial_one(void **state)
{
    struct fixture *f = SCENE(state, ON_CPU(1), ENTER(200, SYS_READ), RETURN(700, SYS_READ));
    sample(f, 300, SAMPLE_TICK, "fgr");
    vec_last(&f->thread->samples)->flags = SAMPLE_PARTIAL;
    sample(f, 400, SAMPLE_TICK, "mr");
    assert_merged(f, "m?@200-700{r?@200-700{read@200-700}}");
}

static void a_tick_at_the_very_end_holds_for_a_period(void **state)
{
    struct fixture *f = SCENE(state, ON_CPU(1));
    f->model->sample_period_ns = 100;
    sample(f, END_NS, SAMPLE_TICK, "mp");
    assert_merged(f, "m?@1000-1100{p?@1000-1100}");
}

static void a_wait_outside_a_syscall_has_its_stack_for_just_that_time(void **state)
{
    struct fixture *f = SCENE(state, ON_CPU(1), OFF_CPU(200, THREAD_RUNNABLE), ON_CPU(400),
                              OFF_CPU(600, THREAD_SLEEPING), ON_CPU(800));
    sample(f, 200, SAMPLE_WAIT, "mfS");
    sample(f, 500, SAMPLE_TICK, "mg");
    assert_merged(f, "m?@200-600{f?@200-400{S?@200-400} g?@500-600}");
}

static void a_mark_names_its_function_and_changes_no_frame(void **state)
{
    struct fixture *f = SCENE(state, ON_CPU(1));
    sample(f, 100, SAMPLE_TICK, "m");
    sample(f, 200, SAMPLE_MARK, "mf");
    sample(f, 300, SAMPLE_MARK, "");
    assert_merged(f, "m?@100-1000{!faults: f@200-200 !faults@300-300}");
}

static void a_sampled_frame_merges_into_the_probe_of_its_function(void **state)
{
    struct fixture *f = SCENE(state, ON_CPU(1));
    sample(f, 100, SAMPLE_TICK, "mh");
    probe(f, 200, 500, 'f');
    probe(f, 250, 400, 'f');
    sample(f, 300, SAMPLE_TICK, "mgfifj");
    probe(f, 600, 610, 'f');
    sample(f, 700, SAMPLE_TICK, "mh");
    assert_merged(
        f, "m?@100-600{h?@100-200 g?@200-600{f*@200-500{i?@250-500{f*@250-400{j?@300-400}}}}} "
           "f*@600-610 m?@700-1000{h?@700-1000}");
}

static void a_probe_holds_its_syscall_and_the_frames_between(void **state)
{
    struct fixture *f = SCENE(state, ON_CPU(1), ENTER(200, SYS_READ), RETURN(300, SYS_READ));
    probe(f, 200, 300, 'f');
    sample(f, 250, SAMPLE_TICK, "mfr");
    assert_merged(f, "m?@200-300{f*@200-300{r?@200-300{read@200-300}}}");
}

static void pt_replaces_samples_where_it_has_data(void **state)
{
    struct fixture *f = SCENE(state, ON_CPU(1));
    for (uint64_t time_ns = 100; time_ns < END_NS; time_ns += 100)
        sample(f, time_ns, SAMPLE_TICK, "mf");
    struct span_merger *merger = begin(f);
    const struct call_sink calls = span_merger_call_sink(merger);
    calls.add_gap(calls.context, 1, 250, "none");
    add_call(f, merger, 250, 650, 'g');
    assert_string_equal(finish(f, merger),
                        "<none>@1-250{m?@100-250{f?@100-250}} g@250-650 m?@700-1000{f?@700-1000}");
}

static void a_probe_stays_whole_across_the_start_of_pt(void **state)
{
    struct fixture *f = SCENE(state, ON_CPU(1));
    probe(f, 100, 500, 'f');
    struct span_merger *merger = begin(f);
    const struct call_sink calls = span_merger_call_sink(merger);
    calls.add_gap(calls.context, 1, 300, "none");
    add_call(f, merger, 300, 700, 'g');
    assert_string_equal(finish(f, merger),
                        "<none>@1-100 f*@100-500{<none>@100-300 g@300-500} ~g@500-700");
}

static void merge_random_samples(struct fixture *f, uint64_t seed)
{
    const char *const stacks[] = {"", "K", "m", "mf", "mfK", "mgf", "mff", "fg", "mgKS"};
    f->thread->samples.count = f->thread->probes.count = 0;
    for (uint64_t time_ns = 1; (time_ns += (seed = hash_u64(seed + 1)) % 8 * 25) < END_NS;)
        sample(f, time_ns, (seed >> 8) % 4, stacks[(seed >> 16) % ARRAY_SIZE(stacks)]);
    probe(f, 51 + seed % 3 * 25, 426 + seed % 5 * 25, 'f');
    probe(f, 301, 301 + seed % 2 * 25, 'g');
    struct span_merger *merger = begin(f);
    if (seed >> 32 & 1) {
        const struct call_sink calls = span_merger_call_sink(merger);
        calls.add_gap(calls.context, 26, 351, "none");
        add_call(f, merger, 351, 576, 'h');
    }
    span_merger_finish(merger);
}

/* Every sampled frame around the syscall is in the stack of a sample that was taken within it. */
static void assert_callers_were_sampled(const struct fixture *f, const struct logged_span *call)
{
    uint32_t depth = call->depth;
    for (const struct logged_span *span = call; depth; span--) {
        if (span->depth >= depth)
            continue;
        depth = span->depth;
        bool was_sampled = span->begin.category != SPAN_SAMPLE;
        /* The callers of an open probe are known from a sample anywhere within that. */
        if (span->begin.category == SPAN_PROBE)
            return;
        vec_foreach(taken, &f->thread->samples)
            if (taken->time_ns >= call->begin.time_ns && taken->time_ns <= call->end_ns)
                for (const struct stack *frame = taken->user; frame; frame = frame->caller)
                    was_sampled |= frame->function == span->begin.function;
        assert_true(was_sampled);
    }
}

static void no_samples_can_move_or_cut_an_exact_span(void **state)
{
    struct fixture *f = SCENE(state, ON_CPU(1), ENTER(101, SYS_READ), OFF_CPU(151, THREAD_SLEEPING),
                              ON_CPU(201), RETURN(251, SYS_READ), OFF_CPU(601, THREAD_RUNNABLE),
                              ON_CPU(701), ENTER(801, SYS_WRITE), RETURN(826, SYS_WRITE));
    for (uint64_t seed = 0; seed < 3000; seed++) {
        span_log_free(f->log);
        f->log = span_log_new();
        merge_random_samples(f, seed);
        size_t syscalls = 0;
        size_t probes = 0;
        vec_foreach(span, &f->log->spans) {
            if (span->begin.category == SPAN_SYSCALL) {
                assert_int_equal(span->begin.time_ns, f->thread->syscalls.items[syscalls].start_ns);
                assert_int_equal(span->end_ns, f->thread->syscalls.items[syscalls++].end_ns);
                assert_callers_were_sampled(f, span);
            } else if (span->begin.category == SPAN_PROBE) {
                assert_int_equal(span->begin.time_ns, f->thread->probes.items[probes].start_ns);
                assert_int_equal(span->end_ns, f->thread->probes.items[probes++].end_ns);
            }
        }
        assert_int_equal(syscalls, 2);
        assert_int_equal(probes, 2);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(ticks_join_where_their_stacks_agree),
        TEST(a_blocked_syscall_lies_under_its_stack_and_holds_the_kernel_s),
        TEST(a_syscall_without_a_stack_has_no_sampled_callers),
        TEST(ticks_that_agree_are_not_the_callers_of_a_syscall_between_them),
        TEST(a_syscall_of_no_length_does_not_get_the_next_one_s_stack),
        TEST(frames_drawn_for_longer_than_they_are_known_are_marked),
        TEST(a_partial_stack_has_a_root_that_says_so),
        TEST(a_syscall_takes_a_whole_stack_before_a_deeper_partial_one),
        TEST(a_tick_at_the_very_end_holds_for_a_period),
        TEST(a_wait_outside_a_syscall_has_its_stack_for_just_that_time),
        TEST(a_mark_names_its_function_and_changes_no_frame),
        TEST(a_sampled_frame_merges_into_the_probe_of_its_function),
        TEST(a_probe_holds_its_syscall_and_the_frames_between),
        TEST(pt_replaces_samples_where_it_has_data),
        TEST(a_probe_stays_whole_across_the_start_of_pt),
        TEST(no_samples_can_move_or_cut_an_exact_span),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
