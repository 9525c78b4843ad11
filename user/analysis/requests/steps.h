/* A request's or a command's critical path: its legs, each cut up by `attribute`. */
#pragma once

#include "analysis/requests/legs.h"

/* What sets a step apart, beyond its thread and causes. */
enum path_step_kind {
    STEP_PLAIN,
    STEP_ANSWER, /* it waited for `answer` */
    STEP_CLIENT, /* it waited for its own client to send more */
    STEP_ASIDE,  /* see LEG_ASIDE */
    STEP_PARKED, /* see LEG_PARKED */
};

struct path_step {
    struct window window;
    struct segment longest; /* of those that it is made of; its cause is the root cause */
    const struct transfer *answer;
    const struct stack *blocker;   /* the event loop's callback that waited for this thread */
    const struct work_queue *pool; /* as in its leg */
    struct segment wait;           /* the sleep for a lock that this thread held, or in a pause */
    uint8_t cause;                 /* enum cause: queued or that of `wait`, else the root cause */
    uint8_t kind;                  /* enum path_step_kind */
    bool is_estimate;              /* it stands for many short steps */
};

/* All the steps of a path that have the same thread, causes and place. */
struct step_group {
    struct path_step longest;
    struct window extent;
    uint64_t share_ns;
    struct code_place place;
    const struct function *caller; /* where its ticks scatter: see place_common_caller */
};

/* Zero-initialised is empty, and it may be used for one path after another. */
struct path_steps {
    VEC(struct path_step) list;    /* they partition the window, in time order */
    VEC(struct step_group) groups; /* by their first steps */
    struct legs legs;
    struct path scratch;
};

/* From steps->legs. */
void steps_find(struct path_steps *steps, const struct attributor *attributor, enum effort effort);
/* Joins the shortest steps until there are about that many. The groups stay exact. */
void steps_shorten(struct path_steps *steps, size_t count);
void steps_fini(struct path_steps *steps);

const struct step_group *steps_largest_group(const struct path_steps *steps);
struct code_place step_place(const struct model_index *index, const struct path_step *step);
bool step_is_on_cpu(const struct path_step *step);
