#include "analysis/stall_finding.h"

#include "analysis/causes/kernel_lock.h"
#include "analysis/causes/runtime_pause.h"
#include "analysis/index/works.h"
#include "base/text.h"

#define SHOWN_LINKS 3

struct stall_site stall_site_of(const struct breakdown *breakdown)
{
    const struct model_index *index = breakdown->attributor->index;
    const struct part *part = breakdown_main_stall(breakdown);
    const struct segment *own = breakdown_own_segment(breakdown, part);
    const struct thread *thread = own->thread;
    if (own->interval->state != THREAD_RUNNING)
        return (struct stall_site){place_of_wait(index, thread, own->interval),
                                   thread_syscall_at(thread, own->interval->start_ns),
                                   own->interval->flags & INTERVAL_PREEMPTED};
    const struct window window = part->extent;
    const struct syscall *call = thread_syscall_at(thread, window_middle_ns(window));
    const bool is_in_call =
        call && is_most_of(window_ns(window_clip(syscall_window(call), window)), window_ns(window));
    return (struct stall_site){place_made_exact(index, thread, window_middle_ns(own->window),
                                                place_of_running(index, thread, window)),
                               is_in_call ? call : NULL, part->cause == CAUSE_INTERRUPTS};
}

/* A thread in a chain that has no stack for its own wait is shown where it passed the wake-up on.
 */
static struct report_place link_place(const struct model_index *index, const struct segment *own,
                                      const struct path_link *before)
{
    struct code_place place = own->interval->state == THREAD_RUNNING
                                  ? place_of_running(index, own->thread, own->window)
                                  : place_of_wait(index, own->thread, own->interval);
    const struct code_place waking = place_of_waking(own->thread, before->woken_ns);
    if ((!place.user || place.is_inferred) && waking.user)
        place = (struct code_place){waking.user, NULL, waking.is_partial, true};
    struct report_place shown = place_for_report(own->thread, place, NULL);
    shown.work = work_at_waking(own->thread, before->woken_ns);
    return shown;
}

static void list_chain(struct explainer *explainer, const struct part *part)
{
    const struct path *path = &explainer->breakdown.path;
    size_t count = 0;
    for (uint32_t link = part->root.link; link; link = path_link(path, link)->sleep.link)
        count++;
    struct report_link *chain = arena_alloc(&explainer->arena, count * sizeof(*chain));
    explainer->finding.chain.items = chain;
    explainer->finding.chain.count = count;
    for (const struct segment *own = &part->root; own->link;) {
        const struct path_link *before = path_link(path, own->link);
        const bool is_root = own == &part->root;
        chain[--count] = (struct report_link){
            .task = thread_task_within(own->thread, own->window),
            .cause = cause_name(is_root ? own->cause : CAUSE_WAKER_DELAYED),
            .stalled_ns = is_root ? part->root_ns : min_u64(part->share_ns, window_ns(own->window)),
            .place = link_place(explainer->index, own, before)};
        own = &before->sleep;
    }
}

static void add_link(struct phrase *text, const struct report_link *link,
                     const struct segment *root)
{
    phrase_task(text, link->task);
    phrase_place(text, &link->place);
    if (!root)
        phrase_add(text, ", itself waiting");
    else if (root->interval->state == THREAD_RUNNABLE)
        phrase_add(text, ", runnable on CPU %u", root->interval->cpu);
    else
        phrase_add(text, ", held up by %s", link->cause);
    phrase_add(text, " for %s", text_duration(link->stalled_ns).text);
}

static void tell_chain(struct explainer *explainer, const struct part *part)
{
    static const char *const keys[SHOWN_LINKS] = {"woken_by", "woken_by_2", "woken_by_3"};
    struct story *story = &explainer->story;
    const struct report_link *chain = explainer->finding.chain.items;
    const size_t count = explainer->finding.chain.count;
    if (!count)
        return;
    const size_t shown = count > SHOWN_LINKS + 1 ? SHOWN_LINKS - 1 : count - 1;
    for (size_t i = 0; i < shown; i++) {
        add_link(&story->text, &chain[i], NULL);
        story_say(story, keys[i], i ? "and that by" : "woken by");
    }
    if (shown + 1 < count)
        phrase_add(&story->text, "%s more threads in turn", text_count(count - shown - 1).text);
    story_say(story, "chain", "and that by");
    add_link(&story->text, &chain[count - 1], &part->root);
    const char *label = part->cause == CAUSE_GIL ? "held by" : "woken by";
    story_say(story, shown ? "root" : "woken_by", shown ? "and that by" : label);
}

static const char *place_label(const struct segment *own)
{
    if (own->interval->state == THREAD_RUNNING)
        return "running in";
    return own->interval->flags & INTERVAL_PREEMPTED ? "preempted in" : "waiting in";
}

static void mark_guess(struct explainer *explainer, const struct segment *sleep)
{
    const struct sleeps *sleeps = &explainer->breakdown.attributor->sleeps;
    if (sleep_class_of(sleeps, sleep->thread, sleep->interval).need == NEED_MAYBE)
        story_guess(&explainer->story,
                    "that it needed the waker, and was not just waiting for work");
}

static const char *remark_of(struct explainer *explainer, const struct part *part)
{
    const bool is_mixed =
        part->share_ns < explainer->finding.stalled_ns - explainer->finding.stalled_ns / 5;
    return arena_printf(&explainer->arena, "%s%s", is_mixed ? "in part, " : "",
                        cause_table[part->cause]->meaning);
}

const struct finding *stall_explain(struct explainer *explainer, const struct stall *stall,
                                    enum effort effort)
{
    struct breakdown *breakdown = &explainer->breakdown;
    struct attribute_options options = {.effort = effort};
    breakdown_find_parts(breakdown, stall->thread, stall->searched, options);
    /* The stall was counted by an estimate, and a full look finds too little to explain. */
    if (breakdown->stalled_ns < explainer->index->min_stall_ns) {
        options.effort = EFFORT_BRIEF;
        breakdown_find_parts(breakdown, stall->thread, stall->searched, options);
    }
    struct finding *finding =
        explain_breakdown(explainer, stall->thread, stall->searched, effort, LIST_STALLS);
    finding->began_earlier = thread_forgot_before(stall->thread, stall->window.start_ns);
    const struct part *part = breakdown_main_stall(breakdown);
    const struct segment *own = breakdown_own_segment(breakdown, part);
    const struct stall_site site = stall_site_of(breakdown);
    finding->window = breakdown->stalled;
    finding->duration_ns = breakdown->stalled_ns;
    finding->remark = remark_of(explainer, part);
    explain_place(explainer, stall->thread, site.place, site.call, place_label(own));
    if (part->root.link && part->root_cause != CAUSE_LOCK_WAIT)
        kernel_lock_say(&explainer->story, explainer->index, own);
    if (part->root.link && part->root_cause != CAUSE_RUNTIME_PAUSE)
        runtime_pause_say(&explainer->story, explainer->index, own);
    list_chain(explainer, part);
    tell_chain(explainer, part);
    explain_root(explainer);
    if (part->root.link)
        mark_guess(explainer, own);
    explain_parts(explainer, 1, "also");
    if (breakdown->tracer_ns > finding->duration_ns / 10)
        phrase_add(&explainer->story.text, "took %s more",
                   text_duration(breakdown->tracer_ns).text);
    story_say(&explainer->story, "tracer", "the tracer");
    return explain_end(explainer);
}
