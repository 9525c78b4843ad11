/* What a cause has to say about a stall: a summary, lines for people, facts for programs, advice.
 */
#pragma once

#include "analysis/causes/blame.h"
#include "report/phrase.h"

/* What is left of a row of the text report, after its label. */
#define STORY_COLUMNS 77
#define SHOWN_CULPRITS 3

/* One part of a window, as its cause sees it. */
struct cause_view {
    const struct model_index *index;
    const struct segment *segment;  /* the longest, whose thread is the one that was held up */
    struct window extent;           /* of that thread's segments with this cause */
    uint64_t share_ns;              /* their sum */
    uint64_t whole_ns;              /* of the whole stall, which percentages refer to */
    bool is_own;                    /* the thread is the one that the finding is about */
    bool is_brief;                  /* one of very many, so leave out what is costly */
    const struct culprit *culprits; /* the first few are the largest, in order */
    size_t culprit_count;
    const struct report_culprit *shown; /* the first few again, with their stacks */
};

/* Zero-initialised but for `arena` is empty. */
struct story {
    struct arena *arena;   /* takes the texts */
    struct phrase summary; /* follows the thread's name: "waited for CPU 0, which ran ..." */
    struct phrase advice;  /* with raw names */
    struct phrase text;    /* the line that is being made */
    bool is_inferred;
    bool is_unproven; /* there may have been no stall at all */
    VEC(struct report_line) lines;
    VEC(struct report_fact) facts;
};

/* Empties it, and keeps its memory. */
void story_reset(struct story *story);
void story_fini(struct story *story);

/* Makes a line of story->text, unless that is empty. `key` is a constant. */
void story_say(struct story *story, const char *key, const char *label);
/* Marks the finding as a guess, and says what was guessed. */
void story_guess(struct story *story, const char *what);
/* Adds one more thing to try. */
void story_advise(struct story *story, const char *format, ...) PRINTF_LIKE(2, 3);

void story_number(struct story *story, const char *key, int64_t number);
/* Borrows `name`. Does nothing for NULL. */
void story_name(struct story *story, const char *key, const char *name);
void story_shares(struct story *story, const char *key, const struct report_share *shares,
                  size_t count);
/* Copies the members, and borrows their texts. */
void story_object(struct story *story, const char *key, const struct report_fact *members,
                  size_t count);

/* A line for each of the largest culprits, with their shares. */
void story_culprits(struct story *story, const struct cause_view *view, const char *label);
/* Adds "backup (6) in compress_block" to the summary, and says if there were others. */
void story_summarise_culprits(struct story *story, const struct cause_view *view);

/* For advice: a thread's raw name, with its tid where `other` has the same. `other` may be NULL. */
const char *story_name_apart(struct story *story, const struct thread *thread,
                             const struct thread *other);
/* ", nice 10" or ", SCHED_FIFO 50"; nothing for the default. `policy` may be NULL. */
void phrase_priority(struct phrase *text, const char *policy, int16_t priority);
