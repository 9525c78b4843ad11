/* Hands over the code that the targets map while they are recorded, or had when they entered. */
#pragma once

#include "record/perf/event_set.h"

struct mapping_feed {
    const struct source_context *context;
    VEC(struct code_mapping) queued; /* from the sideband; their paths are owned */
    struct id_list unread;           /* processes that came with mappings */
    bool has_lost;                   /* the sideband has lost records */
    struct perf_set doorbell;
    uint32_t remark_count;
};

/* Needs the sideband. The feed must stay in place. */
void mapping_feed_init(struct mapping_feed *feed, const struct source_context *context);
/* Takes one that is all zero. */
void mapping_feed_fini(struct mapping_feed *feed);

/*
 * The sideband is read in batches, too late for a library that is used as soon as it is loaded.
 * From now on each mapping wakes the recorder, if the kernel allows. Call it before the targets'
 * release.
 */
void mapping_feed_hurry(struct mapping_feed *feed);
void mapping_feed_relax(struct mapping_feed *feed);
void mapping_feed_retarget(struct mapping_feed *feed, const struct target_change *change);

/* A mapping may be given again. `take` may drain the sideband. */
void mapping_feed_drain(struct mapping_feed *feed,
                        void (*take)(void *context, struct code_mapping *mapping), void *context);
/* Tells the user, the first few times, that the code could run unwatched until now. */
void mapping_feed_tell_delay(struct mapping_feed *feed, const struct code_mapping *mapping,
                             const char *remedy);
