#include "tests/support/plot.h"

#include "arch/x86_64/syscall.h"
#include "base/text.h"
#include "output/json/report.h"
#include "output/profile/folded.h"
#include "output/text/report.h"

#include <string.h>

#define TARGET_PID 1

int plot_set_up(void **state)
{
    struct plot *plot = xcalloc(1, sizeof(*plot));
    plot->functions = function_table_new();
    plot->options = (struct report_options){.min_stall_ns = NS_PER_MS, .top = 10};
    *state = plot;
    return 0;
}

int plot_tear_down(void **state)
{
    struct plot *plot = *state;
    report_free(plot->report);
    model_free(plot->model);
    stack_table_fini(&plot->stacks);
    function_table_free(plot->functions);
    vec_fini(&plot->events);
    free(plot->text);
    free(plot);
    return 0;
}

struct event *plot_add(struct plot *plot, struct event event)
{
    *vec_add(&plot->events) = event;
    return vec_last(&plot->events);
}

struct event *plot_event(struct plot *plot, enum event_kind kind, uint64_t at_us, uint16_t cpu,
                         uint32_t tid)
{
    struct event *event = plot_add(plot, ev_exit(AT(at_us), cpu, tid));
    event->kind = (uint8_t)kind;
    return event;
}

struct event *plot_target(struct plot *plot, uint32_t tid, const char *name)
{
    return plot_add(plot, ev_target(0, TARGET_PID, tid, name));
}

struct event *plot_task(struct plot *plot, uint32_t tid, const char *name)
{
    return plot_add(plot, ev_task(0, tid, tid, name));
}

struct event *plot_switch(struct plot *plot, uint64_t at_us, uint16_t cpu, enum thread_state state,
                          uint32_t next_tid)
{
    const uint32_t tid = plot->holders[cpu];
    plot->holders[cpu] = next_tid;
    return plot_add(plot, ev_switch(AT(at_us), cpu, tid, state, next_tid));
}

struct event *plot_run(struct plot *plot, uint64_t at_us, uint16_t cpu, uint32_t tid)
{
    return plot_switch(plot, at_us, cpu, THREAD_RUNNABLE, tid);
}

struct event *plot_sleep(struct plot *plot, uint64_t at_us, uint16_t cpu)
{
    return plot_switch(plot, at_us, cpu, THREAD_SLEEPING, 0);
}

struct event *plot_wake(struct plot *plot, uint64_t at_us, uint32_t tid, uint16_t cpu,
                        uint16_t waker_cpu)
{
    plot_add(plot, ev_waking(AT(at_us), waker_cpu, tid, plot->holders[waker_cpu]));
    return plot_add(plot, ev_wakeup(AT(at_us), tid, cpu)) - 1;
}

void plot_wake_from(struct plot *plot, uint64_t at_us, uint32_t tid, uint16_t cpu,
                    enum context_kind context)
{
    plot_wake(plot, at_us, tid, cpu, cpu)->waking.context = (uint8_t)context;
}

struct event *plot_enter(struct plot *plot, uint64_t at_us, uint16_t cpu, const char *syscall)
{
    const int32_t number = syscall_number(ABI_X86_64, syscall);
    assert_true(number >= 0);
    return plot_add(plot, ev_enter(AT(at_us), cpu, plot->holders[cpu], (uint32_t)number, 3));
}

void plot_return(struct plot *plot, uint64_t at_us, uint16_t cpu)
{
    plot_add(plot, ev_return(AT(at_us), cpu, plot->holders[cpu], UINT32_MAX, 0));
}

const struct stack *plot_stack(struct plot *plot, const char *frames)
{
    const struct stack *stack = NULL;
    char *names = xstrdup(frames ? frames : "");
    while (*names) {
        char *mark = strrchr(names, '<');
        char *name = mark ? mark + 1 : names;
        const char *module = strchr(name, '`') ? strsep(&name, "`") : ""; /* as in "libc.so`read" */
        const struct function function = {
            .name = name, .module = module, .flags = strstr(name, "+0x") ? FUNCTION_UNNAMED : 0};
        stack =
            stack_table_push(&plot->stacks, stack, function_table_add(plot->functions, &function));
        *(mark ? mark : names) = '\0';
    }
    free(names);
    return stack;
}

void plot_sample(struct plot *plot, enum sample_kind kind, uint64_t at_us, uint64_t told_us,
                 uint16_t cpu, const char *user, const char *kernel)
{
    struct event *event = plot_event(plot, EVENT_SAMPLE, told_us, cpu, plot->holders[cpu]);
    event->sample.kind = (uint8_t)kind;
    event->sample.age_ns = US(told_us - at_us);
    event->sample.user = plot_stack(plot, user);
    event->sample.kernel = plot_stack(plot, kernel);
}

void plot_tick(struct plot *plot, uint64_t at_us, uint16_t cpu, const char *user)
{
    plot_sample(plot, SAMPLE_TICK, at_us, at_us, cpu, user, NULL);
}

struct event *plot_burst(struct plot *plot, enum event_kind kind, uint64_t start_us,
                         uint64_t end_us, uint64_t busy_us, uint16_t cpu)
{
    struct event *event = plot_event(plot, kind, end_us, cpu, plot->holders[cpu]);
    event->burst.age_ns = event->burst.length_ns = US(end_us - start_us);
    event->burst.busy_ns = US(busy_us);
    event->burst.count = 100;
    return event;
}

/* Events of the same moment stay in the order told. */
static int compare_events(const void *left, const void *right)
{
    const struct event *a = *(const struct event *const *)left;
    const struct event *b = *(const struct event *const *)right;
    return a->time_ns != b->time_ns ? compare_u64(a->time_ns, b->time_ns) : (a > b) - (a < b);
}

struct model *plot_model(const struct plot *plot, uint64_t from_us, uint64_t end_us)
{
    VEC(const struct event *) order = {0};
    vec_foreach(event, &plot->events)
        *vec_add(&order) = event;
    vec_sort(&order, compare_events);
    struct model_builder *builder = model_builder_new(AT(from_us));
    vec_foreach(event, &order)
        if ((*event)->time_ns <= AT(end_us))
            model_builder_add(builder, *event);
    vec_fini(&order);
    struct model *model = model_builder_finish(builder, AT(end_us));
    assert_model_is_sound(model);
    return model;
}

const struct report *plot_report(struct plot *plot, uint64_t end_us)
{
    report_free(plot->report);
    model_free(plot->model);
    plot->model = plot_model(plot, 0, end_us);
    plot->report = report_of(plot->model, plot->options);
    return plot->report;
}

const struct finding *plot_stall(const struct plot *plot, uint32_t tid)
{
    vec_foreach(stall, &plot->report->stalls)
        if ((*stall)->task.tid == tid)
            return *stall;
    return NULL;
}

static int write_text(FILE *out, const char *name, const struct report *report, struct error *error)
{
    return report_text_write(out, name, report, false, error);
}

static void render(struct plot *plot, __typeof__(write_text) *write)
{
    size_t size_bytes;
    struct error error;
    free(plot->text);
    FILE *out = open_memstream(&plot->text, &size_bytes);
    assert_int_equal(write(out, "memory", plot->report, &error), 0);
    fclose(out);
}

const char *plot_text(struct plot *plot)
{
    render(plot, write_text);
    for (char *line = plot->text, *end; (end = strchr(line, '\n')); line = end + 1) {
        *end = '\0';
        const struct shown_name shown = text_name(line, 100);
        assert_string_equal(shown.text, line); /* so it is neither too wide nor unsafe */
        *end = '\n';
    }
    return plot->text;
}

const char *plot_json(struct plot *plot)
{
    render(plot, report_json_write);
    return plot->text;
}

struct profile_totals plot_take_profile(struct plot *plot)
{
    const struct profile_totals totals = profile_totals(&plot->report->profile);
    profile_fini(&plot->report->profile);
    series_fini(&plot->report->cpu_series);
    return totals;
}

const char *plot_folded(struct plot *plot)
{
    render(plot, folded_write);
    return plot->text;
}

void assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" is missing from:\n%s", part, text);
}

void assert_lacks(const char *text, const char *part)
{
    if (strstr(text, part))
        fail_msg("\"%s\" must not be in:\n%s", part, text);
}

const struct finding *assert_stall(const struct plot *plot, uint32_t tid, const char *cause,
                                   uint64_t start_us, uint64_t duration_us)
{
    const struct finding *stall = plot_stall(plot, tid);
    assert_non_null(stall);
    assert_string_equal(stall->parts.items[0].cause, cause);
    assert_int_equal(stall->window.start_ns, AT(start_us));
    assert_int_equal(stall->duration_ns, US(duration_us));
    return stall;
}

void assert_part(const struct finding *finding, size_t rank, const char *cause,
                 const char *root_cause, uint64_t share_us)
{
    assert_true(rank < finding->parts.count);
    assert_string_equal(finding->parts.items[rank].cause, cause);
    assert_string_equal(finding->parts.items[rank].root_cause, root_cause);
    assert_int_equal(finding->parts.items[rank].share_ns, US(share_us));
}

void assert_culprit(const struct finding *stall, size_t rank, uint32_t tid, uint64_t share_us,
                    const char *function)
{
    assert_true(rank < stall->culprits.count);
    const struct report_culprit *culprit = &stall->culprits.items[rank];
    assert_int_equal(culprit->task.tid, tid);
    assert_int_equal(culprit->share_ns, US(share_us));
    assert_string_equal(culprit->place.function ? culprit->place.function->name : "",
                        function ? function : "");
}

const struct report_fact *fact_of(const struct finding *stall, const char *key)
{
    size_t i = 0;
    while (i < stall->facts.count && strcmp(stall->facts.items[i].key, key) != 0)
        i++;
    assert_true(i < stall->facts.count);
    return &stall->facts.items[i];
}
