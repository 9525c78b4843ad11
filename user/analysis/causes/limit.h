/* Names the limit, other than a CPU quota, that is behind a part of a stall. */
#pragma once

#include "analysis/causes/cause.h"
#include "model/limits.h"

/* The key that limit_describe adds, for a cause's own list. */
#define LIMIT_FACTS    \
    {                  \
        "limit", false \
    }

/* What one setting did to a thread within a window. */
struct limit_share {
    const struct limit_hold *hold; /* the longest; NULL if there is no limit */
    uint64_t held_ns;
    uint64_t effect_ns[LIMIT_EFFECTS]; /* add up to held_ns */
};

/* Of the settings of those kinds (enum limit_kind), the one that held the thread longest. */
struct limit_share limit_within(const struct thread *thread, struct window window, uint32_t kinds);
/* Whether it has enough of the part to be named as its reason. */
bool limit_explains(const struct limit_share *limit, const struct cause_view *view);
/* limit_within for the part's thread and extent; no limit unless that explains the part. */
struct limit_share limit_behind(const struct cause_view *view, uint32_t kinds);
enum limit_effect limit_main_effect(const struct limit_share *limit);

/* "memory.max of 64.0 MiB". */
void phrase_limit(struct phrase *text, const struct limit_hold *hold);
/* Adds the line and the fact `limit`, and leaves the summary alone. Does nothing for no limit. */
void limit_describe(struct story *story, const struct limit_share *limit);
/* "raise memory.max above 64.0 MiB". Does nothing for no limit. */
void limit_advise(struct story *story, const struct limit_share *limit);
