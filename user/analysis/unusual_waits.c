/*
 * Waits for a reply that are no stall, but took far longer than is usual at their call site. Only
 * long waits have stacks, so a site is a thread's syscall with its first argument, and counts the
 * calls that did not sleep at all. Where its long waits are the rule, the stack tells sites apart.
 */
#include "analysis/index/works.h"
#include "analysis/outliers.h"
#include "base/text.h"
#include "runtimes/frames.h"

#define UNUSUAL_FACTOR 5
#define LEAST_WAITS 5
/* Learned sites take about 64 MB at this many buckets. Past it, each model has only its own. */
#define MAX_LEARNED_BUCKETS 800000
#define BUCKETS_PER_SITE 4

struct wait_survey {
    struct outliers *waits;
    const struct thread *thread;
    VEC(const struct interval *) suspects;
    struct call_sites sites;
};

static uint64_t key_of(const struct syscall *call, const struct stack *stack)
{
    return hash_u64(hash_u64(hash_u64(call->number + UINT64_C(1)) + call->args[0]) +
                    (uintptr_t)stack);
}

/* NULL if no suspect is there. */
static struct call_site *site_at(const struct call_sites *sites, uint64_t key)
{
    const uint64_t index = map_get(&sites->by_key, key);
    return index ? &sites->items[index - 1] : NULL;
}

static struct call_site *open_site(struct call_sites *sites, uint64_t key)
{
    struct call_site *site = site_at(sites, key);
    if (site)
        return site;
    *vec_add(sites) = (struct call_site){0};
    map_set(&sites->by_key, key, sites->count);
    return vec_last(sites);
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
        if (!call || !model_owns(survey->waits->analysis->index.model, call->end_ns))
            continue;
        *vec_add(&survey->suspects) = sleep;
        open_site(&survey->sites, key_of(call, NULL));
        open_site(&survey->sites, key_of(call, place_sampled_at_wait(thread, sleep).user));
    }
}

static void count_waits(struct wait_survey *survey)
{
    const struct thread *thread = survey->thread;
    vec_foreach(call, &thread->syscalls)
        count_wait(site_at(&survey->sites, key_of(call, NULL)), window_ns(syscall_window(call)));
    vec_foreach(sleep, &thread->intervals) {
        const struct stack *stack =
            sleep->state == THREAD_SLEEPING ? place_sampled_at_wait(thread, sleep).user : NULL;
        const struct syscall *call = stack ? thread_syscall_at(thread, sleep->start_ns) : NULL;
        if (call)
            count_wait(site_at(&survey->sites, key_of(call, stack)),
                       window_ns(sleep_window(thread, sleep)));
    }
}

static uint64_t learned_key(thread_id thread, uint64_t key)
{
    return hash_u64(key + thread);
}

static void learn_wait(struct lessons *lessons, uint64_t key, uint64_t wait_ns)
{
    if (lessons->has_too_many_sites)
        return;
    struct call_sites *sites = &lessons->sites;
    struct histogram *waits = &open_site(sites, key)->waits;
    const size_t before = waits->buckets.count;
    histogram_add(waits, wait_ns);
    sites->buckets += before ? waits->buckets.count - before : BUCKETS_PER_SITE;
    lessons->has_too_many_sites = sites->buckets > MAX_LEARNED_BUCKETS;
    if (lessons->has_too_many_sites)
        call_sites_fini(sites);
}

static bool teaches(const struct model_index *index, const struct syscall *call)
{
    return index_roles(index, call) & (ROLE_SEND | ROLE_CONNECT | ROLE_RECEIVE | ROLE_POLL_ONE) &&
           model_owns(index->model, call->end_ns);
}

/* Like count_waits, at every site that can have a suspect. */
void unusual_waits_learn(const struct model_index *index)
{
    vec_foreach(thread, &index->model->threads) {
        const thread_id id = index_id_of(index, thread);
        vec_foreach(call, &thread->syscalls)
            if (teaches(index, call))
                learn_wait(index->lessons, learned_key(id, key_of(call, NULL)),
                           window_ns(syscall_window(call)));
        vec_foreach(sleep, &thread->intervals) {
            const struct stack *stack =
                sleep->state == THREAD_SLEEPING ? place_sampled_at_wait(thread, sleep).user : NULL;
            const struct syscall *call = stack ? thread_syscall_at(thread, sleep->start_ns) : NULL;
            if (call && teaches(index, call))
                learn_wait(index->lessons, learned_key(id, key_of(call, stack)),
                           window_ns(sleep_window(thread, sleep)));
        }
    }
}

static struct call_site *best_known_site(const struct wait_survey *survey, uint64_t key)
{
    const struct model_index *index = &survey->waits->analysis->index;
    struct call_site *learned =
        site_at(&index->lessons->sites, learned_key(index_id_of(index, survey->thread), key));
    return learned ? learned : site_at(&survey->sites, key);
}

static void judge(const struct wait_survey *survey, const struct interval *sleep)
{
    const struct thread *thread = survey->thread;
    const struct syscall *call = thread_syscall_at(thread, sleep->start_ns);
    const struct code_place place = place_sampled_at_wait(thread, sleep);
    struct call_site *site = best_known_site(survey, key_of(call, NULL));
    struct call_site *exact = best_known_site(survey, key_of(call, place.user));
    if (!site || !exact)
        return;
    if (exact->waits.count >= LEAST_WAITS &&
        usual_ns(site) >= survey->waits->analysis->index.min_stall_ns)
        site = exact;
    const struct window window = sleep_window(thread, sleep);
    /* An event loop should never sleep with a request in hand, however often it does. */
    const struct model_index *index = &survey->waits->analysis->index;
    const bool is_pause = index_roles(index, call) & ROLE_TIMER ||
                          index_stack_is(index, place.user, frames_block_loop);
    if (is_pause ||
        (site->waits.count >= LEAST_WAITS && window_ns(window) / UNUSUAL_FACTOR >= usual_ns(site)))
        outliers_add(survey->waits, &(struct outlier){.thread = thread,
                                                      .window = window,
                                                      .duration_ns = window_ns(window),
                                                      .call = call,
                                                      .place = place,
                                                      .sleep = sleep,
                                                      .usual_ns = is_pause ? 0 : usual_ns(site)});
}

static void survey_thread(struct outliers *waits, const struct thread *thread)
{
    struct wait_survey survey = {.waits = waits, .thread = thread};
    find_suspects(&survey);
    if (survey.suspects.count)
        count_waits(&survey);
    vec_foreach(sleep, &survey.suspects)
        judge(&survey, *sleep);
    vec_fini(&survey.suspects);
    call_sites_fini(&survey.sites);
}

static const struct finding *explain_wait(struct analysis *analysis, const struct outlier *wait)
{
    struct explainer *explainer = &analysis->explainer;
    struct finding *finding = explain_begin(
        explainer, wait->thread, wait->window,
        (struct attribute_options){EFFORT_FULL, .is_work = true}, LIST_ALL_BUT_TRACER);
    const bool blocks_loop = frames_block_loop(wait->place.user);
    finding->usual_ns = wait->usual_ns;
    finding->remark = wait->usual_ns ? arena_printf(&explainer->arena, "usually %s",
                                                    text_duration(wait->usual_ns).text)
                      : blocks_loop  ? "blocking its event loop"
                                     : "between a request and its reply";
    explain_place(explainer, wait->thread,
                  place_of_wait(&analysis->index, wait->thread, wait->sleep), wait->call,
                  "waiting in");
    if (sleep_class_of(&analysis->attributor.sleeps, wait->thread, wait->sleep).has_waker) {
        finding->waker = thread_task(index_thread(&analysis->index, wait->sleep->waker));
        phrase_task(&explainer->story.text, finding->waker);
        const char *work = work_at_waking(index_thread(&analysis->index, wait->sleep->waker),
                                          wait->sleep->woken_ns);
        phrase_place(&explainer->story.text, &(struct report_place){.work = work});
        story_say(&explainer->story, "woken_by", "woken by");
    }
    explain_parts(explainer, 0, "meanwhile");
    if (blocks_loop)
        story_advise(&explainer->story, "await a call that does not block, or make it in a thread");
    if (idleness_guesses_reply(&analysis->index, wait->thread, wait->call))
        story_guess(&explainer->story,
                    "that it is a client, as it pauses before each thing it sends");
    return analysis_keep_finding(analysis);
}

void unusual_waits_add(struct analysis *analysis)
{
    struct outliers waits = {.analysis = analysis, .groups = &analysis->report->unusual_waits};
    vec_foreach(thread, &analysis->index.covered)
        if (thread->is_target && thread->syscalls.count)
            survey_thread(&waits, thread);
    outliers_finish(&waits, explain_wait);
}
