/* From a window's breakdown to a finding: its parts, culprits and lines. */
#pragma once

#include "analysis/breakdown.h"

/* Which parts a finding lists. */
enum listed_parts {
    LIST_STALLS,
    LIST_ALL_BUT_TRACER,
    LIST_ALL,
};

/* Makes one finding after another. Each is valid until the next is begun. */
struct explainer {
    const struct model_index *index;
    struct breakdown breakdown;
    enum effort effort;
    struct finding finding;
    struct story story; /* its lines become the finding's */
    struct story aside; /* for the summaries of further parts */
    struct arena arena;
    uint32_t findings_in_arena;
    VEC(const struct part *) listed;
    struct blame all_parts;
    VEC(struct culprit) culprits; /* of one part */
    struct report_culprit shown[SHOWN_CULPRITS];
};

void explainer_init(struct explainer *explainer, const struct attributor *attributor);
void explainer_fini(struct explainer *explainer);

/* Fills in all but the place, remark, chain, facts and lines. The duration is the window's. */
struct finding *explain_begin(struct explainer *explainer, const struct thread *thread,
                              struct window window, struct attribute_options options,
                              enum listed_parts listed);
/* The same, for a breakdown whose parts have been found. */
struct finding *explain_breakdown(struct explainer *explainer, const struct thread *thread,
                                  struct window window, enum effort effort,
                                  enum listed_parts listed);
/* Sets the place, and adds a line for it. `call` may be NULL. */
void explain_place(struct explainer *explainer, const struct thread *thread,
                   struct code_place place, const struct syscall *call, const char *label);
/* Has the first part's cause add its lines, facts and advice. */
void explain_root(struct explainer *explainer);
/* Adds a line for each large part from that one on, other than the thread's own running. */
void explain_parts(struct explainer *explainer, size_t first, const char *label);
const struct finding *explain_end(struct explainer *explainer);

/* "running 4.00 ms, blocked 2.00 ms". */
void phrase_state_times(struct phrase *text, struct state_times times);
/* A copy that lasts as long as the finding. */
const char *explainer_keep(struct explainer *explainer, const char *text);
