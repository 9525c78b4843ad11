#include "analysis/explain.h"

#include "analysis/index/stack_text.h"
#include "arch/x86_64/syscall.h"
#include "base/text.h"

#include <string.h>

/* Findings share a block of the arena, as clearing one for each would cost more than they do. */
#define FINDINGS_PER_ARENA 64
#define SHOWN_PARTS 3
#define LEAST_PART_PERCENT 5

void explainer_init(struct explainer *explainer, const struct attributor *attributor)
{
    *explainer = (struct explainer){.index = attributor->index};
    explainer->story.arena = explainer->aside.arena = &explainer->arena;
    blame_init(&explainer->all_parts, attributor->index);
    breakdown_init(&explainer->breakdown, attributor);
}

void explainer_fini(struct explainer *explainer)
{
    blame_fini(&explainer->all_parts);
    breakdown_fini(&explainer->breakdown);
    story_fini(&explainer->story);
    story_fini(&explainer->aside);
    arena_fini(&explainer->arena);
    vec_fini(&explainer->listed);
    vec_fini(&explainer->culprits);
}

const char *explainer_keep(struct explainer *explainer, const char *text)
{
    return arena_text(&explainer->arena, text, strlen(text));
}

/* A cause never sees the thread that it held up among the culprits, unless it asks to. */
static struct cause_view view_of(struct explainer *explainer, const struct part *part)
{
    const struct culprit *culprits = part_culprits(&explainer->breakdown, part);
    explainer->culprits.count = 0;
    for (size_t i = 0; i < part->culprit_count; i++)
        if (culprits[i].role != CULPRIT_STALLED &&
            (culprits[i].thread != part->root.thread ||
             cause_table[part->root_cause]->may_blame_itself))
            *vec_add(&explainer->culprits) = culprits[i];
    culprits_rank_first(explainer->culprits.items, explainer->culprits.count, SHOWN_CULPRITS);
    for (size_t i = 0; i < min_u64(explainer->culprits.count, SHOWN_CULPRITS); i++)
        explainer->shown[i] = culprit_for_report(explainer->index, &explainer->culprits.items[i]);
    return (struct cause_view){.index = explainer->index,
                               .segment = &part->root,
                               .extent = part->extent,
                               .share_ns = part->root_ns,
                               .whole_ns = explainer->finding.stalled_ns,
                               .is_own = part->is_own,
                               .is_brief = explainer->effort == EFFORT_BRIEF,
                               .culprits = explainer->culprits.items,
                               .culprit_count = explainer->culprits.count,
                               .shown = explainer->shown};
}

static const char *summary_of(struct explainer *explainer, const struct part *part)
{
    const struct cause_view view = view_of(explainer, part);
    story_reset(&explainer->aside);
    cause_table[part->root_cause]->describe(&explainer->aside, &view);
    struct phrase text = {0};
    if (part->is_own)
        phrase_add(&text, "it");
    else
        phrase_task(&text, thread_task_within(part->root.thread, part->root.window));
    if (part->cause == CAUSE_GIL && part->root_cause != CAUSE_GIL)
        phrase_add(&text, " held the GIL and");
    phrase_add(&text, " %s", explainer->aside.summary.text);
    return explainer_keep(explainer, text.text);
}

static bool is_large(const struct explainer *explainer, const struct part *part)
{
    return part->share_ns >=
           scale_u64(explainer->listed.items[0]->share_ns, LEAST_PART_PERCENT, 100);
}

static void list_parts(struct explainer *explainer, enum listed_parts listed)
{
    explainer->listed.count = 0;
    vec_foreach(part, &explainer->breakdown.parts)
        if (part->is_stall || listed == LIST_ALL ||
            (listed == LIST_ALL_BUT_TRACER && part->cause != CAUSE_TRACER))
            *vec_add(&explainer->listed) = part;
    const size_t count = explainer->listed.count;
    struct report_part *parts = arena_alloc(&explainer->arena, count * sizeof(*parts));
    for (size_t i = 0; i < count; i++) {
        const struct part *part = explainer->listed.items[i];
        const bool needs_text =
            explainer->effort == EFFORT_FULL || (i && is_large(explainer, part));
        parts[i] =
            (struct report_part){.cause = cause_name(part->cause),
                                 .root_cause = cause_name(part->root_cause),
                                 .task = thread_task_within(part->root.thread, part->root.window),
                                 .share_ns = part->share_ns,
                                 .is_stall = part->is_stall,
                                 .text = needs_text ? summary_of(explainer, part) : ""};
    }
    explainer->finding.parts.items = parts;
    explainer->finding.parts.count = count;
}

/* A thread that is to blame in several parts is listed once, as it was in the largest of them. */
static void list_culprits(struct explainer *explainer)
{
    struct blame *all = &explainer->all_parts;
    all->culprits.count = 0;
    vec_foreach(culprit, &explainer->breakdown.blame.culprits)
        blame_add_up(all, culprit);
    size_t count = all->culprits.count;
    if (explainer->effort == EFFORT_BRIEF)
        culprits_rank_first(all->culprits.items, all->culprits.count, count = min_u64(count, 1));
    else
        vec_sort(&all->culprits, culprit_compare);
    struct report_culprit *culprits = arena_alloc(&explainer->arena, count * sizeof(*culprits));
    for (size_t i = 0; i < count; i++)
        culprits[i] = culprit_for_report(explainer->index, &all->culprits.items[i]);
    explainer->finding.culprits.items = culprits;
    explainer->finding.culprits.count = count;
}

struct finding *explain_begin(struct explainer *explainer, const struct thread *thread,
                              struct window window, struct attribute_options options,
                              enum listed_parts listed)
{
    breakdown_find_parts(&explainer->breakdown, thread, window, options);
    return explain_breakdown(explainer, thread, window, options.effort, listed);
}

struct finding *explain_breakdown(struct explainer *explainer, const struct thread *thread,
                                  struct window window, enum effort effort,
                                  enum listed_parts listed)
{
    if (++explainer->findings_in_arena % FINDINGS_PER_ARENA == 0)
        arena_fini(&explainer->arena);
    story_reset(&explainer->story);
    explainer->effort = effort;
    breakdown_find_culprits(&explainer->breakdown);
    explainer->finding = (struct finding){.task = thread_task_within(thread, window),
                                          .window = window,
                                          .duration_ns = window_ns(window),
                                          .stalled_ns = explainer->breakdown.stalled_ns,
                                          .times = state_times_within(thread, window),
                                          .remark = ""};
    list_parts(explainer, listed);
    list_culprits(explainer);
    return &explainer->finding;
}

void explain_place(struct explainer *explainer, const struct thread *thread,
                   struct code_place place, const struct syscall *call, const char *label)
{
    char scratch[SYSCALL_NAME_BYTES];
    const char *syscall =
        call ? explainer_keep(explainer, syscall_name(call->abi, call->number, scratch)) : NULL;
    /* A nearby sample was taken outside this syscall, and so says nothing of its callers. */
    if (call && place.is_inferred)
        place = (struct code_place){.kernel = place.kernel};
    explainer->finding.place = place_for_report(thread, place, syscall);
    struct report_place shown = explainer->finding.place;
    if (!shown.stack && !syscall)
        shown.stack = shown.kernel_stack;
    phrase_stack(&explainer->story.text, &shown, STORY_COLUMNS);
    story_say(&explainer->story, "stack", label);
}

static size_t find_key(const struct report_fact *facts, size_t count, const char *key)
{
    size_t i = 0;
    while (i < count && strcmp(facts[i].key, key) != 0)
        i++;
    return i;
}

/* Every cause's keys are there, so that a program need not know which cause has which. */
static void list_facts(struct explainer *explainer)
{
    size_t room = 0, count = 0;
    for (enum cause cause = 0; cause < CAUSES; cause++)
        for (const struct fact_key *key = cause_table[cause]->facts; key && key->key; key++)
            room++;
    struct report_fact *facts = arena_alloc(&explainer->arena, room * sizeof(*facts));
    for (enum cause cause = 0; cause < CAUSES; cause++)
        for (const struct fact_key *key = cause_table[cause]->facts; key && key->key; key++)
            if (find_key(facts, count, key->key) == count)
                facts[count++] = (struct report_fact){
                    .key = key->key, .type = key->is_list ? FACT_SHARES : FACT_NONE};
    vec_foreach(fact, &explainer->story.facts) {
        const size_t i = find_key(facts, count, fact->key);
        if (i < count)
            facts[i] = *fact;
    }
    explainer->finding.facts.items = facts;
    explainer->finding.facts.count = count;
}

void explain_root(struct explainer *explainer)
{
    const struct part *part = explainer->listed.items[0];
    const struct cause_rules *rules = cause_table[part->root_cause];
    const struct cause_view view = view_of(explainer, part);
    rules->describe(&explainer->story, &view);
    if (rules->advise)
        rules->advise(&explainer->story, &view);
    if (explainer->effort == EFFORT_FULL)
        list_facts(explainer);
}

void explain_parts(struct explainer *explainer, size_t first, const char *label)
{
    static const char *const keys[SHOWN_PARTS] = {"also", "also_2", "also_3"};
    size_t shown = 0;
    for (size_t i = first; i < explainer->listed.count && shown < SHOWN_PARTS; i++) {
        const struct part *part = explainer->listed.items[i];
        if (!is_large(explainer, part) || (part->cause == CAUSE_RUNNING && part->is_own))
            continue;
        phrase_add(&explainer->story.text, "%s %s: %s", text_duration(part->share_ns).text,
                   cause_name(part->cause), explainer->finding.parts.items[i].text);
        story_say(&explainer->story, keys[shown], shown ? "" : label);
        shown++;
    }
}

const struct finding *explain_end(struct explainer *explainer)
{
    struct story *story = &explainer->story;
    struct finding *finding = &explainer->finding;
    if (*story->advice.text) {
        finding->advice = story->advice.text;
        phrase_name(&story->text, story->advice.text, 4 * STORY_COLUMNS);
        story_say(story, "advice", "try");
    }
    finding->is_inferred = story->is_inferred;
    finding->is_unproven = story->is_unproven;
    finding->lines.items = story->lines.items;
    finding->lines.count = story->lines.count;
    return finding;
}

static void add_time(struct phrase *text, const char *state, uint64_t duration_ns)
{
    if (duration_ns)
        phrase_add(text, "%s%s %s", *text->text ? ", " : "", state,
                   text_duration(duration_ns).text);
}

void phrase_state_times(struct phrase *text, struct state_times times)
{
    add_time(text, "running", times.running_ns);
    add_time(text, "runnable", times.runnable_ns);
    add_time(text, "blocked", times.blocked_ns);
    add_time(text, "unknown", times.unknown_ns);
}
