/* A piece of a critical path: one thread, one cause. */
#pragma once

#include "analysis/index/index.h"

enum cause {
#define CAUSE(tag, name) CAUSE_##tag,
#include "analysis/causes/table.inc"
#undef CAUSE
    CAUSES
};

/* What an unknown cause lacks. */
enum missing {
    MISSING_NOTHING,
    MISSING_LOST_EVENTS,
    MISSING_OTHER_TASKS,
    MISSING_QUOTA,
    MISSING_STATE,
    MISSING_WAKER,
    MISSING_KERNEL_STACK,
    MISSING_TIME,    /* the chain of wakers was too long to follow */
    MISSING_HISTORY, /* it was recorded, but this model of a series no longer holds it */
};

struct segment {
    struct window window;
    struct window observed;          /* the same, unless it is an estimate: see attribute.h */
    const struct thread *thread;     /* the one on the critical path */
    const struct interval *interval; /* its own at that time; NULL outside its life */
    uint32_t link;                   /* see struct path */
    uint8_t cause;                   /* enum cause */
    uint8_t missing;                 /* enum missing */
    bool is_stall;                   /* the thread had work, and could not do it */
};
