#include "analysis/causes/limit.h"

#include "base/text.h"

#include <inttypes.h>

/* Of the kernel's own dev_t. */
#define MINOR_BITS 20

static const struct {
    const char *name;
    const char *verb;
} effects[LIMIT_EFFECTS] = {
    [EFFECT_THROTTLED] = {"throttled", "throttled"},
    [EFFECT_RECLAIMED] = {"reclaimed", "reclaimed"},
    [EFFECT_MAJOR_FAULTS] = {"major_faults", "read pages in"},
    [EFFECT_REFAULTED] = {"refaulted", "read evicted pages again"},
};

struct limit_share limit_within(const struct thread *thread, struct window window, uint32_t kinds)
{
    if (!thread->limits.count)
        return (struct limit_share){0};
    struct limit_share shares[LIMIT_SETTINGS] = {0};
    uint64_t counted_until_ns[LIMIT_SETTINGS] = {0};
    const struct limit_share *longest = shares;
    for (size_t i = vec_count_up_to(&thread->limits, window.end_ns, window.start_ns);
         i < thread->limits.count && thread->limits.items[i].window.start_ns < window.end_ns; i++) {
        const struct limit_hold *hold = &thread->limits.items[i];
        struct window held = window_clip(hold->window, window);
        held.start_ns = max_u64(held.start_ns, counted_until_ns[hold->setting]);
        if (!(limit_infos[hold->setting].kind & kinds) || !window_ns(held))
            continue;
        counted_until_ns[hold->setting] = held.end_ns;
        struct limit_share *share = &shares[hold->setting];
        share->held_ns += window_ns(held);
        share->effect_ns[hold->effect] += window_ns(held);
        if (!share->hold || window_ns(hold->window) > window_ns(share->hold->window))
            share->hold = hold;
        if (share->held_ns > longest->held_ns)
            longest = share;
    }
    return *longest;
}

bool limit_explains(const struct limit_share *limit, const struct cause_view *view)
{
    return limit->hold && limit->held_ns >= view->share_ns / 4;
}

struct limit_share limit_behind(const struct cause_view *view, uint32_t kinds)
{
    const struct limit_share limit = limit_within(view->segment->thread, view->extent, kinds);
    return limit_explains(&limit, view) ? limit : (struct limit_share){0};
}

enum limit_effect limit_main_effect(const struct limit_share *limit)
{
    enum limit_effect main = 0;
    for (enum limit_effect effect = 0; effect < LIMIT_EFFECTS; effect++)
        if (limit->effect_ns[effect] > limit->effect_ns[main])
            main = effect;
    return main;
}

static void phrase_value(struct phrase *text, const struct limit_hold *hold)
{
    const enum limit_unit unit = limit_infos[hold->setting].unit;
    if (unit == LIMIT_UNIT_IOPS)
        phrase_add(text, "%s IOPS", text_count(hold->value).text);
    else
        phrase_add(text, "%s%s", text_size(hold->value).text, unit == LIMIT_UNIT_BYTES ? "" : "/s");
}

void phrase_limit(struct phrase *text, const struct limit_hold *hold)
{
    phrase_add(text, "%s of ", limit_infos[hold->setting].name);
    phrase_value(text, hold);
}

static struct report_fact text_fact(const char *key, const char *text)
{
    return (struct report_fact){.key = key, .type = text ? FACT_TEXT : FACT_NONE, .name = text};
}

static struct report_fact number_fact(const char *key, uint64_t number)
{
    return (struct report_fact){
        .key = key, .type = FACT_NUMBER, .number = (int64_t)min_u64(number, INT64_MAX)};
}

void limit_describe(struct story *story, const struct limit_share *limit)
{
    static const char *const kinds[] = {
        [LIMIT_KIND_IO] = "io", [LIMIT_KIND_MEMORY] = "memory", [LIMIT_KIND_DIRTY] = "dirty"};
    const struct limit_hold *hold = limit->hold;
    if (!hold)
        return;
    const char *device =
        hold->device ? arena_printf(story->arena, "%" PRIu32 ":%" PRIu32,
                                    hold->device >> MINOR_BITS, hold->device % (1U << MINOR_BITS))
                     : NULL;
    const struct report_fact members[] = {
        text_fact("kind", kinds[limit_infos[hold->setting].kind]),
        text_fact("cgroup", *hold->cgroup ? hold->cgroup : NULL),
        text_fact("setting", limit_infos[hold->setting].name),
        number_fact("value", hold->value),
        text_fact("device", device),
        text_fact("effect", effects[limit_main_effect(limit)].name),
        number_fact("held_ns", limit->held_ns),
    };
    story_object(story, "limit", members, ARRAY_SIZE(members));

    phrase_limit(&story->text, hold);
    if (device)
        phrase_add(&story->text, " on %s", device);
    if (*hold->cgroup) {
        phrase_add(&story->text, " for ");
        phrase_name(&story->text, hold->cgroup, STORY_COLUMNS);
    }
    const char *separator = "; ";
    for (enum limit_effect effect = 0; effect < LIMIT_EFFECTS; effect++) {
        if (limit->effect_ns[effect] <= limit->held_ns / 20)
            continue;
        phrase_add(&story->text, "%s%s for %s", separator, effects[effect].verb,
                   text_duration(limit->effect_ns[effect]).text);
        separator = ", ";
    }
    story_say(story, "limit", "limit");
}

void limit_advise(struct story *story, const struct limit_share *limit)
{
    if (!limit->hold)
        return;
    struct phrase value = {0};
    phrase_value(&value, limit->hold);
    story_advise(story, "raise %s above %s", limit_infos[limit->hold->setting].name, value.text);
}
