/*
 * Waits for a reply that are no stall, but took far longer than is usual at their call site. Only
 * long waits have stacks, so a site is a thread's syscall with its first argument, and counts the
 * calls that did not sleep at all. Where its long waits are the rule, the stack tells sites apart.
 */
#include "analysis/outliers.h"
#include "base/text.h"

#define UNUSUAL_FACTOR 5
#define LEAST_WAITS 5

struct call_site {
    struct histogram waits;
    uint64_t median_ns; /* 0 until it is needed */
};

struct wait_survey {
    struct outliers *waits;
    const struct thread *thread;
    VEC(const struct interval *) suspects;
    VEC(struct call_site) sites;
    struct map site_by_key;
};

static uint64_t key_of(const struct syscall *call, const struct stack *stack)
{
    return hash_u64(hash_u64(hash_u64(call->number + UINT64_C(1)) + call->args[0]) +
                    (uintptr_t)stack);
}

/* NULL if no suspect is there. */
static struct call_site *site_at(const struct wait_survey *survey, uint64_t key)
{
    const uint64_t index = map_get(&survey->site_by_key, key);
    return index ? &survey->sites.items[index - 1] : NULL;
}

static void open_site(struct wait_survey *survey, uint64_t key)
{
    if (site_at(survey, key))
        return;
    *vec_add(&survey->sites) = (struct call_site){0};
    map_set(&survey->site_by_key, key, survey->sites.count);
}

static void count_wait(struct call_site *site, uint64_t wait_ns)
{
    if (site)
        histogram_add(&site->waits, wait_ns);
}

static uint64_t usual_ns(struct call_site *site)
{
    if (!site->median_ns)
        site->median_ns = max_u64(histogram_percentile(&site->waits, 50), 1);
    return site->median_ns;
}

static bool is_suspect(const struct wait_survey *survey, const struct interval *sleep)
{
    const struct analysis *analysis = survey->waits->analysis;
    const struct thread *thread = survey->thread;
    const struct window window = sleep_window(thread, sleep);
    if (sleep->state != THREAD_SLEEPING || window_ns(window) < analysis->index.min_stall_ns ||
        sleep->flags & INTERVAL_OPEN_START || sleep == vec_last(&thread->intervals) ||
        sleep_class_of(&analysis->attributor.sleeps, thread, sleep).need != NEED_REPLY)
        return false;
    const struct stall *stall = stalls_main_within(&analysis->stalls, thread, window);
    return !stall || !is_most_of(stall_share_ns(stall, window), window_ns(window));
}

static void find_suspects(struct wait_survey *survey)
{
    const struct thread *thread = survey->thread;
    vec_foreach(sleep, &thread->intervals) {
        const struct syscall *call =
            is_suspect(survey, sleep) ? thread_syscall_at(thread, sleep->start_ns) : NULL;
        if (!call)
            continue;
        *vec_add(&survey->suspects) = sleep;
        open_site(survey, key_of(call, NULL));
        open_site(survey, key_of(call, place_sampled_at_wait(thread, sleep).user));
    }
}

static void count_waits(struct wait_survey *survey)
{
    const struct thread *thread = survey->thread;
    vec_foreach(call, &thread->syscalls)
        count_wait(site_at(survey, key_of(call, NULL)), window_ns(syscall_window(call)));
    vec_foreach(sleep, &thread->intervals) {
        const struct stack *stack =
            sleep->state == THREAD_SLEEPING ? place_sampled_at_wait(thread, sleep).user : NULL;
        const struct syscall *call = stack ? thread_syscall_at(thread, sleep->start_ns) : NULL;
        if (call)
            count_wait(site_at(survey, key_of(call, stack)),
                       window_ns(sleep_window(thread, sleep)));
    }
}

static void judge(const struct wait_survey *survey, const struct interval *sleep)
{
    const struct thread *thread = survey->thread;
    const struct syscall *call = thread_syscall_at(thread, sleep->start_ns);
    const struct code_place place = place_sampled_at_wait(thread, sleep);
    struct call_site *site = site_at(survey, key_of(call, NULL));
    struct call_site *exact = site_at(survey, key_of(call, place.user));
    if (!site || !exact)
        return;
    if (exact->waits.count >= LEAST_WAITS &&
        usual_ns(site) >= survey->waits->analysis->index.min_stall_ns)
        site = exact;
    const struct window window = sleep_window(thread, sleep);
    if (site->waits.count >= LEAST_WAITS && window_ns(window) / UNUSUAL_FACTOR >= usual_ns(site))
        outliers_add(survey->waits, &(struct outlier){.thread = thread,
                                                      .window = window,
                                                      .duration_ns = window_ns(window),
                                                      .call = call,
                                                      .place = place,
                                                      .sleep = sleep,
                                                      .usual_ns = usual_ns(site)});
}

static void survey_thread(struct outliers *waits, const struct thread *thread)
{
    struct wait_survey survey = {.waits = waits, .thread = thread};
    find_suspects(&survey);
    if (survey.suspects.count)
        count_waits(&survey);
    vec_foreach(sleep, &survey.suspects)
        judge(&survey, *sleep);
    vec_foreach(site, &survey.sites)
        histogram_fini(&site->waits);
    vec_fini(&survey.suspects);
    vec_fini(&survey.sites);
    map_fini(&survey.site_by_key);
}

static const struct finding *explain_wait(struct analysis *analysis, const struct outlier *wait)
{
    struct explainer *explainer = &analysis->explainer;
    struct finding *finding = explain_begin(
        explainer, wait->thread, wait->window,
        (struct attribute_options){EFFORT_FULL, .is_work = true}, LIST_ALL_BUT_TRACER);
    finding->usual_ns = wait->usual_ns;
    finding->remark =
        arena_printf(&explainer->arena, "usually %s", text_duration(wait->usual_ns).text);
    explain_place(explainer, wait->thread,
                  place_of_wait(&analysis->index, wait->thread, wait->sleep), wait->call,
                  "waiting in");
    if (sleep_class_of(&analysis->attributor.sleeps, wait->thread, wait->sleep).has_waker) {
        finding->waker = thread_task(index_thread(&analysis->index, wait->sleep->waker));
        phrase_task(&explainer->story.text, finding->waker);
        story_say(&explainer->story, "woken_by", "woken by");
    }
    explain_parts(explainer, 0, "meanwhile");
    return analysis_keep_finding(analysis);
}

void unusual_waits_add(struct analysis *analysis)
{
    struct outliers waits = {.analysis = analysis, .groups = &analysis->report->unusual_waits};
    vec_foreach(thread, &analysis->index.model->threads)
        if (thread->is_target && thread->syscalls.count)
            survey_thread(&waits, thread);
    outliers_finish(&waits, explain_wait);
}
