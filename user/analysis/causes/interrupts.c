/*
 * A storm of interrupts took the CPU that the thread had or was queued for. A storm's busy time is
 * known, but not its every moment, so it is put at the start of the storm.
 */
#include "analysis/causes/run_queue.h"
#include "trace/interrupt.h"

#include <string.h>

#define MAX_SOURCES 32

struct interrupt_sources {
    struct report_share shares[MAX_SOURCES]; /* largest first */
    size_t count;
};

static bool claims_within(const struct model_index *index, const struct segment *rest,
                          struct claim *claim)
{
    const struct storms *storms = &index_cpu(index, rest->interval->cpu)->interrupts;
    const size_t next = storms->count ? vec_count_up_to(storms, end_ns, rest->window.start_ns) : 0;
    if (next == storms->count || storms->items[next].start_ns >= rest->window.end_ns)
        return false;
    const struct storm *storm = &storms->items[next];
    /* It is measured against the whole interval, so that it does not depend on the window. */
    const struct window part =
        window_clip(storm_window(storm), interval_own_window(rest->thread, rest->interval));
    const uint64_t busy_ns =
        min_u64(window_share(storm->busy_ns, storm_window(storm), part), window_ns(part));
    const struct window left = window_clip(part, rest->window);
    *claim = (struct claim){
        {left.start_ns, min_u64(max_u64(part.start_ns + busy_ns, left.start_ns), left.end_ns)},
        left.end_ns};
    return true;
}

static void add_source(struct interrupt_sources *sources, struct story *story,
                       const struct interrupt_burst *source, struct window window)
{
    const struct window extent = {source->burst.start_ns, source->burst.end_ns};
    const uint64_t share_ns = window_share(source->burst.busy_ns, extent, window);
    if (!share_ns)
        return;
    struct phrase name = {0};
    phrase_add(&name, *source->name ? "%s (%.28s)" : "%s%s",
               interrupt_name(source->context, source->context_number).text, source->name);
    size_t i = 0;
    while (i < sources->count && strcmp(sources->shares[i].name, name.text) != 0)
        i++;
    if (i == MAX_SOURCES)
        return;
    if (i == sources->count)
        sources->shares[sources->count++] =
            (struct report_share){.name = arena_text(story->arena, name.text, strlen(name.text))};
    sources->shares[i].share_ns += share_ns;
    sources->shares[i].count += max_u64(window_share(source->burst.count, extent, window), 1);
}

static int compare_shares(const void *left, const void *right)
{
    const struct report_share *a = left, *b = right;
    return a->share_ns != b->share_ns ? compare_u64(b->share_ns, a->share_ns)
                                      : strcmp(a->name, b->name);
}

static struct interrupt_sources find_sources(struct story *story, const struct cause_view *view)
{
    const struct segment *segment = view->segment;
    const struct cpu_index *index = index_cpu(view->index, segment->interval->cpu);
    const struct cpu *cpu = index->slices.cpu;
    /* The last segment holds only the busy time of its storm, which may go on for longer. */
    const struct storm *first = storms_at(&index->interrupts, view->extent.start_ns);
    const struct storm *last = storms_at(&index->interrupts, view->extent.end_ns - 1);
    struct window window = view->extent;
    if (last)
        window.end_ns =
            max_u64(window.end_ns,
                    min_u64(last->end_ns, interval_end_ns(segment->thread, segment->interval)));

    struct interrupt_sources sources = {0};
    for (size_t i = vec_first_from(&cpu->interrupts, burst.start_ns,
                                   first ? first->start_ns : window.start_ns);
         i < cpu->interrupts.count && cpu->interrupts.items[i].burst.start_ns < window.end_ns; i++)
        add_source(&sources, story, &cpu->interrupts.items[i], window);
    /* A hard interrupt within a soft one is counted by both. */
    uint64_t total_ns = 0;
    for (size_t i = 0; i < sources.count; i++)
        total_ns += sources.shares[i].share_ns;
    for (size_t i = 0; i < sources.count; i++)
        sources.shares[i].share_ns =
            scale_u64(sources.shares[i].share_ns, min_u64(view->share_ns, total_ns), total_ns);
    qsort(sources.shares, sources.count, sizeof(*sources.shares), compare_shares);
    return sources;
}

static void describe(struct story *story, const struct cause_view *view)
{
    const uint16_t cpu = run_queue_facts(story, view);
    const struct interrupt_sources sources = find_sources(story, view);
    story_shares(story, "interrupts", sources.shares, sources.count);
    phrase_add(&story->summary, "lost CPU %u to ", cpu);
    phrase_name(&story->summary, sources.count ? sources.shares[0].name : "interrupts",
                STORY_COLUMNS);
    for (size_t i = 0; i < min_u64(sources.count, SHOWN_CULPRITS); i++) {
        phrase_add(&story->text, "%s", i ? ", " : "");
        phrase_name(&story->text, sources.shares[i].name, STORY_COLUMNS);
        phrase_add(&story->text, " ");
        phrase_percent(&story->text, sources.shares[i].share_ns, view->whole_ns);
    }
    run_queue_say_ran(story, "cpu_ran", cpu);
}

static void advise(struct story *story, const struct cause_view *view)
{
    const struct interrupt_sources sources = find_sources(story, view);
    if (sources.count)
        story_advise(story, "keep %s and %.100s on different CPUs", sources.shares[0].name,
                     view->segment->thread->name);
}

const struct cause_rules interrupts_rules = {
    .name = "interrupts",
    .meaning = "interrupts took its CPU",
    .is_stall = true,
    .claims_within = claims_within,
    .describe = describe,
    .advise = advise,
    .facts = (const struct fact_key[]){RUN_QUEUE_FACTS, {"interrupts", true}, {NULL, false}},
};
