/* What each trigger of the flight recorder caught. */
#include "analysis/context.h"
#include "base/text.h"
#include "runtimes/frames.h"

#include <inttypes.h>
#include <string.h>

/* Only a crash has a value that is not the indicator's. */
static const char *signal_name(struct report_store *store, const struct trigger *trigger)
{
    if (trigger->has_indicator || !trigger->value)
        return NULL;
    const char *known = trigger->value <= INT32_MAX ? sigabbrev_np((int)trigger->value) : NULL;
    struct phrase name = {0};
    if (known)
        phrase_add(&name, "SIG%s", known);
    else
        phrase_add(&name, "signal %" PRIu64, trigger->value);
    return store_text(store, name.text);
}

static struct code_place place_of(const struct model_index *index, const struct trigger *trigger,
                                  const struct thread *thread, const struct finding *timed)
{
    const uint64_t middle_ns = window_middle_ns(timed->window);
    const struct interval *middle = thread_interval_at(thread, middle_ns);
    const struct code_place marked = place_of_mark(thread, trigger->time_ns);
    if (marked.user && (!trigger->duration_ns || trigger->has_indicator))
        return place_made_exact(index, thread, middle_ns, marked);
    if (middle && middle->state != THREAD_RUNNING &&
        !is_most_of(timed->times.running_ns, timed->duration_ns))
        return place_of_wait(index, thread, middle);
    return place_made_exact(index, thread, middle_ns,
                            place_of_running(index, thread, timed->window));
}

static void tell_thread(struct explainer *explainer, const struct trigger *trigger,
                        const struct thread *thread)
{
    const struct finding *timed = &explainer->finding;
    const struct syscall *call = thread_syscall_at(thread, window_middle_ns(timed->window));
    if (call && !is_most_of(window_ns(window_clip(syscall_window(call), timed->window)),
                            timed->duration_ns))
        call = NULL;
    /* A moment in a library's function is that function's, though stacks leave out such frames. */
    const struct code_place place = place_of(explainer->index, trigger, thread, timed);
    const struct stack *own = frames_own(place.user);
    if (!trigger->duration_ns && place.user != own && place.user->caller != own) {
        phrase_function(&explainer->story.text, place.user->function->name, STORY_COLUMNS / 3);
        phrase_add(&explainer->story.text, " < ... < ");
    }
    explain_place(explainer, thread, place, call, "in");
    phrase_state_times(&explainer->story.text, timed->times);
    story_say(&explainer->story, "spent", "spent");
    explain_parts(explainer, 0, "of that");
    if (trigger->duration_ns && !call && thread_runs_goroutines(explainer->index, thread))
        story_guess(&explainer->story, "that a goroutine was on this thread throughout");
}

static void tell_details(struct story *story, const struct report_trigger *trigger)
{
    if (trigger->has_indicator)
        phrase_add(&story->text, "start TSC %" PRIu64 ", value %" PRId64, trigger->start_tsc,
                   trigger->value);
    story_say(story, "indicator", "was passed");
    if (trigger->has_pt)
        phrase_add(&story->text, "covers %s before the trigger, and %s after it",
                   text_duration(trigger->pt_before_ns).text,
                   text_duration(trigger->freeze_delay_ns).text);
    story_say(story, "intel_pt", "Intel PT");
}

static void add_trigger(struct analysis *analysis, const struct trigger *trigger)
{
    struct report *report = analysis->report;
    struct explainer *explainer = &analysis->explainer;
    const bool has_thread = trigger->thread != THREAD_NONE;
    const struct thread *thread =
        index_thread(&analysis->index, has_thread ? trigger->thread : THREAD_IDLE_TASK);
    const struct window window = {trigger->time_ns - trigger->duration_ns, trigger->time_ns};
    const struct stall *stall = stalls_main_within(&analysis->stalls, thread, window);
    struct report_trigger added = {
        .spec = store_text(&report->store, trigger->spec),
        .time_ns = trigger->time_ns,
        .stall = stall && window_ns(window) ? analysis_stall_finding(analysis, stall) : NULL,
        .signal = signal_name(&report->store, trigger),
        .has_indicator = trigger->has_indicator,
        .start_tsc = trigger->start_tsc,
        .value = (int64_t)trigger->value,
        .freeze_delay_ns = trigger->freeze_delay_ns,
        /* A trigger that came while PT was frozen for another did not freeze it. */
        .has_pt = analysis->pt_since_ns && trigger->freeze_delay_ns,
        .pt_before_ns =
            sub_or_zero(trigger->time_ns, max_u64(analysis->pt_since_ns, report->window.start_ns))};
    added.stall_says_all = added.stall && !trigger->has_indicator &&
                           is_most_of(added.stall->duration_ns, trigger->duration_ns);

    struct finding *timed =
        explain_begin(explainer, thread, window,
                      (struct attribute_options){EFFORT_FULL, .is_work = true}, LIST_ALL);
    timed->remark = added.signal ? added.signal : "";
    if (has_thread)
        tell_thread(explainer, trigger, thread);
    else
        *timed = (struct finding){.window = window, .duration_ns = window_ns(window), .remark = ""};
    if (added.stall_says_all)
        explainer->story.lines.count = 0;
    tell_details(&explainer->story, &added);
    added.timed = analysis_keep_finding(analysis);
    *vec_add(&report->triggers) = added;
}

void triggers_add(struct analysis *analysis)
{
    vec_foreach(trigger, &analysis->index.model->triggers)
        if (model_owns(analysis->index.model, trigger->time_ns))
            add_trigger(analysis, trigger);
}
