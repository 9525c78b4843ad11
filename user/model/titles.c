/* Titles: made of a command line, or set by a server, which may change its own all the time. */
#include "model/titles.h"

#include "model/build_state.h"

#include <string.h>

/* Between a sleep and the next run lie a wait for a CPU and its migrations. */
#define WAIT_INTERVALS 8

/* The words that both begin with; NULL if they are fewer than two. */
static const char *common_start(struct model_builder *builder, const char *a, const char *b)
{
    size_t length = 0;
    for (size_t i = 0;; i++) {
        if ((!a[i] || a[i] == ' ') && (!b[i] || b[i] == ' '))
            length = i;
        if (!a[i] || a[i] != b[i])
            break;
    }
    return memchr(a, ' ', length) ? string_pool_add(&builder->model->strings, a, length) : NULL;
}

static void add_own_title(struct model_builder *builder, struct process_state *state,
                          const char *title)
{
    struct process *process = &state->process;
    if (!state->own_title || state->has_only_parents_title)
        process->title = title;
    else if (process->title && title != state->own_title)
        process->title = common_start(builder, process->title, title);
    state->has_only_parents_title =
        title == state->parents_title && (!state->own_title || state->has_only_parents_title);
    state->own_title = title;
}

void titles_add(struct model_builder *builder, const struct event *event)
{
    if (!event->tid || !event->text || !*event->text)
        return;
    const uint32_t index = identity_process(builder, event->tid);
    struct process_state *state = &builder->processes.items[index];
    const char *title = string_pool_add(&builder->model->strings, event->text, strlen(event->text));
    if (event->title.kind == TITLE_ARGUMENTS) {
        state->process.title = state->own_title ? state->process.title : title;
        return;
    }
    add_own_title(builder, state, title);
    const struct note *last = state->process.titles.count ? vec_last(&state->process.titles) : NULL;
    if (event->title.kind != TITLE_SAMPLED || (last && last->text == title))
        return;
    const struct note note = {
        max_u64(sub_or_zero(builder->now_ns, event->title.age_ns), last ? last->time_ns : 0),
        title};
    *vec_add(&state->process.titles) = note;
}

void titles_reset(struct model_builder *builder, uint32_t process)
{
    struct process_state *state = &builder->processes.items[process];
    state->process.title = state->own_title = state->parents_title = NULL;
    state->process.titles.count = 0;
}

/* A title that the parent set for itself says what the parent is, and not the child. */
void titles_inherit(struct model_builder *builder, uint32_t child, uint32_t parent)
{
    const struct process_state *from = &builder->processes.items[parent];
    struct process_state *state = &builder->processes.items[child];
    titles_reset(builder, child);
    state->process.title = from->own_title ? NULL : from->process.title;
    state->parents_title = from->own_title;
}

/* A thread or process that has taken a name of its own goes by that. */
void titles_finish(struct model_builder *builder)
{
    struct model *model = builder->model;
    vec_foreach(thread, &model->threads) {
        const struct process *process = &model->processes.items[thread->process];
        thread->owner = process;
        thread->goes_by_title = strcmp(thread->name, process->name) == 0 &&
                                (builder->processes.items[thread->process].own_title ||
                                 (process->title && strstr(process->title, process->name)));
    }
}

const char *process_title_at(const struct process *process, uint64_t at_ns)
{
    const size_t begun = vec_count_up_to(&process->titles, time_ns, at_ns);
    return begun ? process->titles.items[begun - 1].text : process->title;
}

/* Whether the thread has run none of its own code from that stack until `until_ns`. */
static bool still_holds(const struct thread *thread, const struct sample *sample, uint64_t until_ns)
{
    const struct syscall *call = thread_syscall_at(thread, sample->time_ns);
    if (sample->time_ns >= until_ns || (call && call->end_ns >= until_ns))
        return true;
    const struct interval *interval = thread_interval_at(thread, sample->time_ns);
    for (size_t i = 0; interval && i < WAIT_INTERVALS && interval_is_off_cpu(interval); i++) {
        if (interval_end_ns(thread, interval) >= until_ns)
            return true;
        interval = interval == vec_last(&thread->intervals) ? NULL : interval + 1;
    }
    return false;
}

const char *thread_title_within(const struct thread *thread, struct window window)
{
    const struct process *process = thread->owner;
    if (!process->titles.count)
        return process->title;
    const size_t next = vec_count_up_to(&thread->samples, time_ns, window_middle_ns(window));
    const struct sample *sample = next ? &thread->samples.items[next - 1] : NULL;
    if (!sample || !sample->user || !still_holds(thread, sample, window.start_ns))
        sample = next < thread->samples.count ? &thread->samples.items[next] : NULL;
    if (!sample || !sample->user || sample->time_ns > window.end_ns)
        return process->title;
    /* A syscall's waits share one user stack, which is dated at the last of them. */
    const struct syscall *call =
        sample->kind == SAMPLE_WAIT ? thread_syscall_at(thread, sample->time_ns) : NULL;
    return process_title_at(process, call ? call->end_ns - 1 : sample->time_ns);
}
