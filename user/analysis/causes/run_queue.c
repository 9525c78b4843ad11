#include "analysis/causes/run_queue.h"

#include "base/text.h"

#include <string.h>

/* Moving one task away does little if it had less than one such part of the time. */
#define CROWD 4

const struct fact_key runner_facts[] = {RUN_QUEUE_FACTS, {"idle_cpu", false}, {NULL, false}};

struct free_cpus {
    uint16_t allowed; /* idle for most of the wait; or CPU_UNKNOWN */
    uint64_t allowed_idle_ns;
    uint16_t barred; /* likewise, outside the affinity */
};

static struct queue_wait wait_of(const struct cause_view *view)
{
    return queue_wait_around(view->segment->thread, view->segment->interval);
}

/* `list` is like "0-3,8". */
static bool lists_cpu(const char *list, size_t cpu)
{
    for (char *end = NULL;; list = end + 1) {
        const uint64_t first = strtoull(list, &end, 10);
        if (end == list)
            return false;
        const uint64_t last = *end == '-' ? strtoull(end + 1, &end, 10) : first;
        if (cpu >= first && cpu <= last)
            return true;
        if (*end != ',')
            return false;
    }
}

/* The recorder notes an affinity as a wait ends, and only if it has changed. */
static const char *affinity_of(const struct queue_wait *wait)
{
    const struct thread *thread = wait->thread;
    const uint64_t latest_ns =
        wait->next < intervals_end(thread) ? interval_end_ns(thread, wait->next) : UINT64_MAX;
    const size_t noted = vec_count_up_to(&thread->affinities, time_ns, latest_ns);
    return noted ? thread->affinities.items[noted - 1].text : NULL;
}

static struct free_cpus find_free_cpus(const struct cause_view *view, const struct queue_wait *wait)
{
    struct free_cpus found = {CPU_UNKNOWN, 0, CPU_UNKNOWN};
    const char *affinity = view->is_brief ? NULL : affinity_of(wait);
    const struct window window = queue_wait_window(wait);
    for (size_t cpu = 0; affinity && cpu < view->index->model->cpus.count; cpu++) {
        const uint64_t idle_ns = cpu_idle_ns(&index_cpu(view->index, cpu)->slices, window);
        if (cpu == wait->cpu || !is_most_of(idle_ns, window_ns(window)))
            continue;
        if (!lists_cpu(affinity, cpu)) {
            found.barred = (uint16_t)min_u64(found.barred, cpu);
        } else if (idle_ns > found.allowed_idle_ns) {
            found.allowed = (uint16_t)cpu;
            found.allowed_idle_ns = idle_ns;
        }
    }
    return found;
}

/* A sleeper's priority is that of its last slice, if it has had one; the next is surer. */
int16_t run_queue_priority(const struct cause_view *view)
{
    const struct queue_wait wait = wait_of(view);
    return (wait.next < intervals_end(wait.thread) ? wait.next : wait.next - 1)->priority;
}

uint16_t run_queue_facts(struct story *story, const struct cause_view *view)
{
    uint16_t cpu = view->segment->interval->cpu;
    if (view->segment->interval->state == THREAD_RUNNABLE) {
        const struct queue_wait wait = wait_of(view);
        const int16_t priority = run_queue_priority(view);
        cpu = wait.cpu;
        if (priority >= REAL_TIME_PRIORITIES)
            story_number(story, "nice", priority - NICE_0_PRIORITY);
        else if (priority >= 0)
            story_number(story, "rt_priority", REAL_TIME_PRIORITIES - 1 - priority);
        story_name(story, "affinity", affinity_of(&wait));
    }
    if (cpu != CPU_UNKNOWN)
        story_number(story, "cpu", cpu);
    return cpu;
}

static struct phrase ran_label(uint16_t cpu)
{
    struct phrase label = {0};
    phrase_add(&label, "CPU %u ran", cpu);
    return label;
}

void run_queue_say_ran(struct story *story, const char *key, uint16_t cpu)
{
    story_say(story, key, ran_label(cpu).text);
}

void runners_blame(struct blame *blame, const struct segment *segment)
{
    const thread_id waiter = index_id_of(blame->index, segment->thread);
    for (struct slice_walk walk =
             blame_walk(blame, segment, segment->interval->cpu, segment->window);
         slice_walk_next(&walk);)
        if (slice_is_task(walk.slice) && walk.slice->thread != waiter)
            blame_charge_slice(blame, &walk, window_ns(walk.part));
}

static bool allows_all(const struct cause_view *view, const char *affinity)
{
    for (size_t cpu = 0; cpu < view->index->model->cpus.count; cpu++)
        if (!lists_cpu(affinity, cpu))
            return false;
    return true;
}

static void tell_affinity(struct story *story, const struct cause_view *view,
                          const struct queue_wait *wait)
{
    const char *affinity = affinity_of(wait);
    if (!affinity)
        return;
    const struct free_cpus free_cpus = find_free_cpus(view, wait);
    const int16_t priority = run_queue_priority(view);
    if (priority == NICE_0_PRIORITY && free_cpus.allowed == CPU_UNKNOWN &&
        allows_all(view, affinity))
        return;
    struct phrase *text = &story->text;
    phrase_name(text, wait->thread->name, STORY_COLUMNS / 3);
    phrase_priority(text, NULL, priority);
    phrase_add(text, "%s may use CPU ", priority == NICE_0_PRIORITY ? "" : ",");
    phrase_name(text, affinity, STORY_COLUMNS / 3);
    if (free_cpus.allowed != CPU_UNKNOWN) {
        phrase_add(text, "; CPU %u was idle for %s", free_cpus.allowed,
                   text_duration(free_cpus.allowed_idle_ns).text);
        story_number(story, "idle_cpu", free_cpus.allowed);
    } else if (free_cpus.barred != CPU_UNKNOWN) {
        phrase_add(text, " only, and CPU %u was idle", free_cpus.barred);
    }
    story_say(story, "affinity", "affinity");
}

void runners_describe(struct story *story, const struct cause_view *view)
{
    const struct queue_wait wait = wait_of(view);
    const uint16_t cpu = run_queue_facts(story, view);
    phrase_add(&story->summary, "waited for CPU %u", cpu);
    if (view->culprit_count) {
        phrase_add(&story->summary, ", which ran ");
        story_summarise_culprits(story, view);
    }
    story_culprits(story, view, ran_label(cpu).text);
    tell_affinity(story, view, &wait);
}

bool runners_advise(struct story *story, const struct cause_view *view)
{
    if (!view->culprit_count)
        return true;
    const struct queue_wait wait = wait_of(view);
    const struct free_cpus free_cpus = find_free_cpus(view, &wait);
    const struct thread *held = wait.thread, *runner = view->culprits->thread;
    const char *held_name = story_name_apart(story, held, runner);
    const char *runner_name = story_name_apart(story, runner, held);
    if (free_cpus.allowed != CPU_UNKNOWN)
        story_advise(story, "pin %s to CPU %u", held_name, free_cpus.allowed);
    else if (free_cpus.barred != CPU_UNKNOWN)
        story_advise(story, "let %s use CPU %u", held_name, free_cpus.barred);
    if (strcmp(runner->name, held->name) == 0 &&
        view->culprits->priority == run_queue_priority(view)) {
        story_advise(story, "run fewer %.100s %s at once", held->name,
                     runner->pid == held->pid ? "threads" : "processes");
        return true;
    }
    if (view->culprit_count > CROWD && view->culprits->share_ns < view->share_ns / CROWD)
        story_advise(story, "keep the %s tasks that shared CPU %u off it",
                     text_count(view->culprit_count).text, wait.cpu);
    else if (runner->is_kernel_thread)
        story_advise(story, "keep %s off CPU %u, where %s ran", held_name, wait.cpu, runner_name);
    else
        story_advise(story, "move %s off CPU %u", runner_name, wait.cpu);
    return free_cpus.allowed != CPU_UNKNOWN || free_cpus.barred != CPU_UNKNOWN;
}
