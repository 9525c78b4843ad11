#include "output/triggers.h"

#include "analysis/frames.h"
#include "output/json/parts.h"
#include "output/json/stalls.h"
#include "output/stall_story.h"
#include "output/text/stalls.h"

#include <inttypes.h>
#include <string.h>

/* Only a crash has a value that is not the indicator's. */
static const char *signal_name(const struct trigger *trigger, struct short_text *scratch)
{
    if (trigger->has_indicator || !trigger->value)
        return NULL;
    const char *known = trigger->value <= INT32_MAX ? sigabbrev_np((int)trigger->value) : NULL;
    if (known)
        snprintf(scratch->text, sizeof(scratch->text), "SIG%s", known);
    else
        snprintf(scratch->text, sizeof(scratch->text), "signal %" PRIu64, trigger->value);
    return scratch->text;
}

static uint64_t pt_before_ns(const struct report *report, const struct trigger *trigger)
{
    return sub_or_zero(trigger->time_ns, max_u64(report->pt_since_ns, report->model->start_ns));
}

static void add_time(struct phrase *text, uint64_t duration_ns, const char *state)
{
    if (duration_ns)
        phrase_add(text, "%s%s %s", *text->text ? ", " : "", text_duration(duration_ns).text,
                   state);
}

/* A moment in a library's function is that function's, though stacks leave out such frames. */
static void phrase_frames(struct phrase *text, const struct fired *fired)
{
    const struct stack *stack = place_stack(fired->place);
    const struct stack *own = frames_own(stack);
    if (!fired->trigger->duration_ns && stack != own && stack->caller != own) {
        phrase_name(text, stack->function->name, STORY_COLUMNS / 3);
        phrase_add(text, " < ... < ");
    }
    phrase_stack(text, fired->syscall, stack, STORY_COLUMNS - phrase_columns(text));
}

static void text_details(const struct page *page, const struct fired *fired)
{
    const struct trigger *trigger = fired->trigger;
    const struct stall *stall = fired->explanation.stall;
    struct phrase stack = {0}, times = {0}, passed = {0}, pt = {0};
    if (!stall || !is_most_of(stall->duration_ns, trigger->duration_ns)) {
        phrase_frames(&stack, fired);
        add_time(&times, fired->during.running_ns, "running");
        add_time(&times, fired->during.runnable_ns, "runnable");
        add_time(&times, fired->during.blocked_ns, "blocked");
        add_time(&times, fired->during.unknown_ns, "unknown");
    }
    if (trigger->has_indicator)
        phrase_add(&passed, "start TSC %" PRIu64 ", value %" PRId64, trigger->start_tsc,
                   (int64_t)trigger->value);
    if (page->report->pt_since_ns)
        phrase_add(&pt, "covers %s before the trigger, and %s after it",
                   text_duration(pt_before_ns(page->report, trigger)).text,
                   text_duration(trigger->freeze_delay_ns).text);
    page_detail(page, "in", stack.text);
    page_detail(page, "spent", times.text);
    page_detail(page, "was passed", passed.text);
    page_detail(page, "Intel PT", pt.text);
}

void text_triggers(const struct page *page)
{
    vec_foreach(fired, &page->report->fired) {
        const struct trigger *trigger = fired->trigger;
        struct short_text scratch;
        const char *signal = signal_name(trigger, &scratch);
        struct phrase note = {0};
        phrase_add(&note, " ");
        phrase_name(&note, trigger->spec, PAGE_COLUMNS / 2);
        phrase_add(&note, " at ");
        page_phrase_time(page, &note, trigger->time_ns);
        page_heading(page, "Triggered by", note.text);
        const struct stall *stall = fired->explanation.stall;
        const bool stall_says_all = stall && !trigger->has_indicator &&
                                    is_most_of(stall->duration_ns, trigger->duration_ns);
        if (fired->thread && !stall_says_all)
            page_entry(page,
                       (struct rank){trigger->duration_ns, fired->window.start_ns, fired->thread},
                       0, signal ? signal : "");
        if (stall_says_all)
            text_stall(page, &fired->explanation, 0);
        text_details(page, fired);
        if (stall && !stall_says_all)
            text_stall(page, &fired->explanation, 0);
    }
}

static void json_trigger(struct json *json, const struct report *report, const struct fired *fired)
{
    const struct trigger *trigger = fired->trigger;
    struct short_text scratch;
    json_open_object(json, NULL);
    json_string(json, "spec", trigger->spec);
    if (fired->thread) {
        json_thread(json, "thread", fired->thread);
    } else {
        json_null(json, "pid");
        json_null(json, "tid");
        json_null(json, "thread");
    }
    json_uint(json, "time_ns", trigger->time_ns);
    json_uint_if(json, "duration_ns", trigger->duration_ns, trigger->duration_ns);
    json_states(json, &fired->during);
    json_syscall(json, fired->syscall);
    json_place(json, fired->place.user);
    json_string(json, "signal", signal_name(trigger, &scratch));
    if (trigger->has_indicator) {
        json_open_object(json, "indicator");
        json_uint(json, "start_tsc", trigger->start_tsc);
        json_int(json, "value", (int64_t)trigger->value);
        json_close_object(json);
    } else {
        json_null(json, "indicator");
    }
    json_uint(json, "freeze_delay_ns", trigger->freeze_delay_ns);
    json_uint_if(json, "pt_before_ns", report->pt_since_ns, pt_before_ns(report, trigger));
    json_uint_if(json, "pt_after_ns", report->pt_since_ns, trigger->freeze_delay_ns);
    if (fired->explanation.stall)
        json_stall(json, "stall", &fired->explanation);
    else
        json_null(json, "stall");
    json_close_object(json);
}

void json_triggers(struct json *json, const struct report *report)
{
    json_open_array(json, "triggers");
    vec_foreach(fired, &report->fired)
        json_trigger(json, report, fired);
    json_close_array(json);
}

void draw_triggers(struct canvas *canvas, const struct report *report)
{
    struct fxt *fxt = canvas->fxt;
    vec_foreach(fired, &report->fired) {
        const struct trigger *trigger = fired->trigger;
        if (!canvas_shows(canvas, fired->window.start_ns, fired->window.end_ns))
            continue;
        const fxt_thread track = canvas_trigger_track(canvas, fired->thread);
        const fxt_string category = fxt_constant(fxt, "trigger");
        struct short_text scratch;
        const char *signal = signal_name(trigger, &scratch);
        if (fired->thread)
            fxt_arg_int(fxt, "tid", fired->thread->tid);
        if (signal)
            fxt_arg_text(fxt, "signal", signal);
        if (trigger->has_indicator) {
            fxt_arg_int(fxt, "start_tsc", (int64_t)trigger->start_tsc);
            fxt_arg_int(fxt, "value", (int64_t)trigger->value);
        }
        if (report->pt_since_ns) {
            fxt_arg_int(fxt, "pt_before_ns", (int64_t)pt_before_ns(report, trigger));
            fxt_arg_int(fxt, "pt_after_ns", (int64_t)trigger->freeze_delay_ns);
        }
        fxt_event(fxt,
                  fxt_event_header(trigger->duration_ns ? FXT_BEGIN : FXT_INSTANT, track, category,
                                   fxt_string_once(fxt, trigger->spec)),
                  canvas_clamp(canvas, fired->window.start_ns));
        if (trigger->duration_ns)
            fxt_bare_event(fxt, fxt_event_header(FXT_END, track, 0, 0),
                           canvas_clamp(canvas, fired->window.end_ns));
    }
}
