#include "analysis/causes/story.h"

#include "analysis/index/stack_text.h"
#include "base/text.h"
#include "report/crowds.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* A smaller share is named only if it is the largest. */
#define LEAST_SHARE_PERCENT 3

void story_reset(struct story *story)
{
    story->summary.text[0] = story->advice.text[0] = story->text.text[0] = '\0';
    story->is_inferred = story->is_unproven = false;
    story->lines.count = story->facts.count = 0;
}

void story_fini(struct story *story)
{
    vec_fini(&story->lines);
    vec_fini(&story->facts);
}

void story_say(struct story *story, const char *key, const char *label)
{
    char *text = story->text.text;
    if (*text)
        *vec_add(&story->lines) =
            (struct report_line){key, arena_text(story->arena, label, strlen(label)),
                                 arena_text(story->arena, text, strlen(text))};
    *text = '\0';
}

void story_guess(struct story *story, const char *what)
{
    if (story->is_inferred)
        return;
    story->is_inferred = true;
    phrase_add(&story->text, "%s", what);
    story_say(story, "guess", "a guess");
}

void story_advise(struct story *story, const char *format, ...)
{
    struct phrase added;
    va_list args;
    va_start(args, format);
    vsnprintf(added.text, sizeof(added.text), format, args);
    va_end(args);
    phrase_add(&story->advice, "%s%s", *story->advice.text ? ", or " : "", added.text);
}

void story_number(struct story *story, const char *key, int64_t number)
{
    *vec_add(&story->facts) =
        (struct report_fact){.key = key, .type = FACT_NUMBER, .number = number};
}

void story_name(struct story *story, const char *key, const char *name)
{
    if (name)
        *vec_add(&story->facts) = (struct report_fact){.key = key, .type = FACT_TEXT, .name = name};
}

void story_shares(struct story *story, const char *key, const struct report_share *shares,
                  size_t count)
{
    struct report_share *copy = arena_alloc(story->arena, count * sizeof(*copy));
    for (size_t i = 0; i < count; i++)
        copy[i] = shares[i];
    *vec_add(&story->facts) =
        (struct report_fact){.key = key, .type = FACT_SHARES, .shares = {copy, count}};
}

void story_object(struct story *story, const char *key, const struct report_fact *members,
                  size_t count)
{
    struct report_fact *copy = arena_alloc(story->arena, count * sizeof(*copy));
    memcpy(copy, members, count * sizeof(*copy));
    *vec_add(&story->facts) =
        (struct report_fact){.key = key, .type = FACT_OBJECT, .members = {copy, count}};
}

void phrase_priority(struct phrase *text, const char *policy, int16_t priority)
{
    if (priority < 0)
        phrase_add(text, ", SCHED_DEADLINE");
    else if (priority < REAL_TIME_PRIORITIES)
        phrase_add(text, ", %s %d", policy ? policy : "real-time priority",
                   REAL_TIME_PRIORITIES - 1 - priority);
    else if (priority != NICE_0_PRIORITY)
        phrase_add(text, ", nice %d", priority - NICE_0_PRIORITY);
}

/* A holder gets several frames, since the one that took the lock is seldom the innermost. */
static void add_culprit(struct phrase *text, const struct cause_view *view, size_t rank)
{
    const struct culprit *culprit = &view->culprits[rank];
    const struct report_culprit *shown = &view->shown[rank];
    phrase_label(text, shown->task, TITLE_COLUMNS);
    phrase_add(text, " (%" PRIu32, shown->task.tid);
    phrase_service(text, shown->task);
    if (culprit->role == CULPRIT_RAN)
        phrase_priority(text, shown->policy, culprit->priority);
    phrase_add(text, ")");
    if (culprit->role == CULPRIT_RAN || culprit->share_ns < view->whole_ns - view->whole_ns / 20) {
        phrase_add(text, " ");
        phrase_percent(text, culprit->share_ns, view->whole_ns);
        phrase_add(text, "%s", shown->place.stack || shown->place.work ? "," : "");
    }
    if (culprit->role != CULPRIT_HELD || !shown->place.stack || shown->place.work) {
        phrase_place(text, &shown->place);
        return;
    }
    phrase_add(text, " in ");
    phrase_stack(text, &shown->place, (uint32_t)sub_or_zero(STORY_COLUMNS, phrase_columns(text)));
}

void story_culprits(struct story *story, const struct cause_view *view, const char *label)
{
    static const char *const keys[SHOWN_CULPRITS] = {"culprit", "culprit_2", "culprit_3"};
    const uint64_t least_ns = scale_u64(view->whole_ns, LEAST_SHARE_PERCENT, 100);
    uint64_t rest_ns = 0;
    size_t shown = 0;
    for (size_t i = 0; i < view->culprit_count; i++) {
        if (i >= SHOWN_CULPRITS || (i && view->culprits[i].share_ns < least_ns)) {
            rest_ns += view->culprits[i].share_ns;
            continue;
        }
        add_culprit(&story->text, view, i);
        story_say(story, keys[shown++], i ? "" : label);
    }
    if (!rest_ns || rest_ns < least_ns)
        return;
    phrase_count(&story->text, view->culprit_count - shown, "other");
    phrase_add(&story->text, " ");
    phrase_percent(&story->text, rest_ns, view->whole_ns);
    story_say(story, "other_culprits", "");
}

void story_summarise_culprits(struct story *story, const struct cause_view *view)
{
    uint64_t total_ns = 0;
    struct crowd crowd = {0};
    for (size_t i = 0; i < view->culprit_count; i++) {
        const struct culprit *culprit = &view->culprits[i];
        const bool is_alike = strcmp(culprit->thread->name, view->culprits->thread->name) == 0;
        total_ns += culprit->share_ns;
        crowd.share_ns += is_alike ? culprit->share_ns : 0;
        crowd.count += is_alike;
    }
    phrase_task(&story->summary, view->shown->task);
    /* Where one of many happened to be says nothing about the rest. */
    if (crowd.count >= LEAST_CROWD && crowd.share_ns >= total_ns - total_ns / 4 &&
        !is_most_of(view->culprits->share_ns, crowd.share_ns)) {
        phrase_crowd_rest(&story->summary, &crowd);
        return;
    }
    phrase_place(&story->summary, &view->shown->place);
    if (view->culprits->share_ns < total_ns - total_ns / 4) {
        phrase_add(&story->summary, ", and ");
        phrase_count(&story->summary, view->culprit_count - 1, "other");
    }
}

const char *story_name_apart(struct story *story, const struct thread *thread,
                             const struct thread *other)
{
    if (other && strcmp(thread->name, other->name) == 0)
        return arena_printf(story->arena, "%.100s (%" PRIu32 ")", thread->name, thread->tid);
    return arena_printf(story->arena, "%.100s", thread->name);
}
