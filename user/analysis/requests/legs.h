/*
 * Which thread a request depended on at each moment. `attribute` follows wake-ups; but an event
 * loop or a pool's worker also does other requests' work, so the legs first follow the data.
 *
 * They are found backwards from the reply. If the thread had just read an answer from another
 * socket, the time since it asked belongs to whoever sent that. Its other work is in the way only
 * while this request's data lay ready.
 */
#pragma once

#include "analysis/attribute.h"
#include "runtimes/runtime.h"

enum leg_kind {
    LEG_OWN,    /* the thread worked on the request, or waited on its behalf */
    LEG_QUEUED, /* the request was ready, and the thread did other work */
    LEG_REMOTE, /* `answer` was on its way */
    LEG_TIMER,  /* an event loop had set it aside, until a timer ended `sleep` */
    LEG_ASIDE,  /* likewise, until something that does not show */
    LEG_PARKED, /* its goroutine was parked, until a timer ended `sleep` */
};

struct leg {
    struct window window;
    const struct thread *thread;
    const struct transfer *answer;
    const struct interval *sleep;
    const struct work_queue *pool; /* LEG_QUEUED: the runtime's pool that was full, or NULL */
    uint8_t kind;                  /* enum leg_kind */
};

/* In time order, with no gap or overlap. Zero-initialised is empty. */
struct legs {
    VEC(struct leg);
    bool is_inferred; /* the request moved between threads that each serve many */
};

/* Each replaces what `legs` held. `thread` is the one that ended the request. */
void legs_of_request(const struct attributor *attributor, const struct thread *thread,
                     const struct request *request, struct legs *legs);
void legs_of_goroutine_call(const struct attributor *attributor, const struct thread *thread,
                            const struct loose_call *call, struct legs *legs);
/* A command's life, through each child whose exit its parent was waiting for. */
void legs_of_command(const struct model_index *index, const struct thread *thread,
                     struct window life, struct legs *legs);

/* The thread read a request that had arrived during this sleep, as the next thing it did. */
const struct transfer *request_that_ended(const struct thread *thread,
                                          const struct interval *sleep);
