/*
 * The thread's own runtime stopped it, or made it do the collector's work. runtimes/pauses.h says
 * which stacks show that. A sleep goes to the last thread to stop, and from then on to its waker.
 */
#include "analysis/causes/runtime_pause.h"

#include "runtimes/frames.h"

/* Woken threads may wake the next, in a chain this long and this quick. */
#define MAX_RELAYS 16
#define RELAY_NS NS_PER_MS

static const struct thread *task_that_woke(const struct model_index *index,
                                           const struct interval *sleep)
{
    return sleep->context == CONTEXT_TASK && sleep->waker != THREAD_NONE
               ? index_thread(index, sleep->waker)
               : NULL;
}

/* The sleep from which a thread had only just come; else NULL. */
static const struct interval *sleep_just_before(const struct thread *thread, uint64_t at_ns)
{
    const struct interval *run = thread_interval_at(thread, at_ns);
    if (!run || at_ns - run->start_ns > RELAY_NS)
        return NULL;
    while (run > thread->intervals.items && (--run)->state == THREAD_RUNNABLE)
        continue;
    return run->state == THREAD_SLEEPING ? run : NULL;
}

/* The stack of whoever ended the pause, if that is what ended this sleep; else NULL. */
static const struct stack *releasing_stack(const struct model_index *index,
                                           const struct interval *sleep)
{
    for (uint32_t relays = 0; sleep && relays < MAX_RELAYS; relays++) {
        const struct thread *waker = task_that_woke(index, sleep);
        if (!waker)
            break;
        const struct stack *stack = place_of_waking(waker, sleep->woken_ns).user;
        if (index_pause_role(index, stack) != PAUSE_NONE)
            return stack;
        sleep = sleep_just_before(waker, sleep->woken_ns);
        if (sleep &&
            index_pause_role(index, place_sampled_at_wait(waker, sleep).user) != PAUSE_PARKS)
            break;
    }
    return NULL;
}

static bool claims_sleep(const struct model_index *index, const struct sleep *sleep)
{
    const enum pause_role role = index_pause_role(index, sleep->place.user);
    return !sleep_is_uninterruptible(sleep) &&
           (role == PAUSE_WAITS || role == PAUSE_WORKS ||
            pause_poll_at(index, sleep->thread, sleep->window.start_ns) ||
            (role == PAUSE_PARKS && releasing_stack(index, sleep->interval)));
}

static bool is_harmless(const struct model_index *index, const struct sleep *sleep)
{
    return index_stack_is(index, sleep->place.user, frames_are_housekeeping);
}

static bool claims_within(const struct model_index *index, const struct segment *rest,
                          struct claim *claim)
{
    const struct storms *spent = index_paused(index, rest->thread);
    if (!spent->count || rest->interval->state != THREAD_RUNNING)
        return false;
    const size_t next = vec_count_up_to(spent, end_ns, rest->window.start_ns);
    if (next == spent->count)
        return false;
    claim->taken = window_clip(storm_window(&spent->items[next]), rest->window);
    claim->resume_ns = claim->taken.end_ns;
    return window_ns(claim->taken);
}

static bool continues(const struct model_index *index, const struct segment *last,
                      const struct segment *next)
{
    const struct pause_poll *poll = pause_poll_at(index, last->thread, last->window.start_ns);
    if (poll && next->window.start_ns < poll->window.end_ns)
        return true;
    return next->window.start_ns - last->window.end_ns <= pause_reach_ns(index->model) &&
           (last->interval->state == THREAD_RUNNING || next->interval->state == THREAD_RUNNING);
}

static const struct stack *own_stack(const struct segment *segment)
{
    if (segment->interval->state != THREAD_RUNNING)
        return place_sampled_at_wait(segment->thread, segment->interval).user;
    return NULL;
}

static struct straggler straggler_of(const struct model_index *index, const struct segment *sleep)
{
    const struct pause_poll *poll = pause_poll_at(index, sleep->thread, sleep->window.start_ns);
    if (poll)
        return poll->straggler;
    if (sleep->interval->state != THREAD_SLEEPING ||
        index_pause_role(index, own_stack(sleep)) == PAUSE_WORKS)
        return (struct straggler){0};
    return pause_straggler(index, sleep->thread, sleep->interval);
}

static const struct thread *held_first_by(const struct model_index *index,
                                          const struct segment *sleep, uint64_t *until_ns)
{
    const struct straggler straggler = straggler_of(index, sleep);
    *until_ns = straggler.stopped_ns;
    return straggler.thread;
}

/* The stack of the tick in a pause that is nearest to the segment's start. */
static const struct stack *working_stack(const struct model_index *index,
                                         const struct segment *segment)
{
    const struct thread *thread = segment->thread;
    const uint64_t reach_ns = pause_reach_ns(index->model);
    const struct stack *found = NULL;
    for (size_t i = vec_first_from(&thread->samples, time_ns,
                                   sub_or_zero(segment->observed.start_ns, reach_ns));
         i < thread->samples.count; i++) {
        const struct sample *sample = &thread->samples.items[i];
        if (sample->time_ns > segment->observed.end_ns + reach_ns ||
            (found && sample->time_ns > segment->observed.start_ns + reach_ns))
            break;
        if (index_pause_role(index, sample->user) != PAUSE_NONE)
            found = sample->user;
    }
    return found;
}

/* The thread that does the work knows best what it is. NULL if no stack tells. */
static const struct pause_rule *operation_of(const struct model_index *index,
                                             const struct segment *segment)
{
    const struct interval *interval = segment->interval;
    if (interval->state == THREAD_RUNNING)
        return pause_operation_of(working_stack(index, segment));
    const struct pause_poll *poll = pause_poll_at(index, segment->thread, interval->start_ns);
    if (poll)
        return pause_operation_of(poll->stack);
    const struct stack *own = own_stack(segment);
    const struct thread *waker = task_that_woke(index, interval);
    const struct pause_rule *rule = NULL;
    if (waker && index_pause_role(index, own) != PAUSE_WORKS) {
        struct window working = sleep_window(segment->thread, interval);
        const struct straggler straggler = straggler_of(index, segment);
        working.start_ns = straggler.thread ? straggler.stopped_ns : working.start_ns;
        rule = pause_operation_of(place_of_holder(index, waker, working, working.end_ns).user);
        rule = rule ? rule : pause_operation_of(releasing_stack(index, interval));
    }
    return rule ? rule : pause_operation_of(own);
}

const char *runtime_pause_name(const struct model_index *index, const struct segment *segment)
{
    const struct pause_rule *rule = operation_of(index, segment);
    return rule ? rule->operation : "a pause of its runtime";
}

void runtime_pause_say(struct story *story, const struct model_index *index,
                       const struct segment *segment)
{
    if (segment->cause != CAUSE_RUNTIME_PAUSE)
        return;
    const char *name = runtime_pause_name(index, segment);
    const struct straggler straggler = straggler_of(index, segment);
    story_name(story, "pause", name);
    phrase_add(&story->text, "%s", name);
    if (straggler.thread) {
        story_number(story, "straggler_tid", straggler.thread->tid);
        phrase_add(&story->text, "; the last to stop was ");
        phrase_task(&story->text, thread_task(straggler.thread));
    }
    story_say(story, "pause", "paused for");
}

static bool waited_for_straggler(const struct cause_view *view)
{
    return view->culprit_count &&
           view->culprits->thread == straggler_of(view->index, view->segment).thread;
}

static void describe(struct story *story, const struct cause_view *view)
{
    const struct segment *segment = view->segment;
    const char *name = runtime_pause_name(view->index, segment);
    const bool is_late = waited_for_straggler(view);
    if (segment->interval->state == THREAD_RUNNING) {
        phrase_add(&story->summary, "was busy with %s", name);
        const struct report_place place =
            place_for_report(segment->thread, place_of_ticks(segment->thread, view->extent), NULL);
        if (place.function && !function_is_runtime(place.function)) {
            phrase_add(&story->summary, ", set off");
            phrase_place(&story->summary, &place);
        }
    } else {
        phrase_add(&story->summary, "was paused for %s", name);
    }
    if (view->culprit_count) {
        phrase_add(&story->summary, is_late ? ", which waited for " : ", by ");
        story_summarise_culprits(story, view);
    }
    runtime_pause_say(story, view->index, segment);
    story_culprits(story, view, is_late ? "late was" : "paused by");
}

static void advise(struct story *story, const struct cause_view *view)
{
    const struct pause_rule *rule = operation_of(view->index, view->segment);
    if (!waited_for_straggler(view)) {
        if (rule && rule->remedy)
            story_advise(story, "%s", rule->remedy);
        return;
    }
    const struct report_place *place = &view->shown->place;
    if (place->function && !place->is_inferred)
        story_advise(story, "split up the work in %.100s, where the runtime cannot stop a thread",
                     place->function->name);
}

const struct cause_rules runtime_pause_rules = {
    .name = "runtime_pause",
    .meaning = "its runtime paused it",
    .is_stall = true,
    .hands_over = true,
    .claims_sleep = claims_sleep,
    .claims_within = claims_within,
    .is_harmless = is_harmless,
    .continues = continues,
    .held_first_by = held_first_by,
    .describe = describe,
    .advise = advise,
    .facts = (const struct fact_key[]){{"pause", false}, {"straggler_tid", false}, {NULL, false}},
};
