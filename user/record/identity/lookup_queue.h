/*
 * Runs, on a thread of its own, the reading of files that another process can hold up for ever,
 * such as its command line. A thread that gets stuck is left behind, and a new one takes over the
 * queue. All functions are for one thread.
 */
#pragma once

#include "base/util.h"

/* The first member of each kind of lookup, which must own all that `run` uses. */
struct lookup {
    void (*run)(struct lookup *lookup);
    void (*free)(struct lookup *lookup);
    size_t size_bytes; /* about how much memory it holds */
    struct lookup *next;
};

struct lookup_queue;

struct lookup_queue *lookup_queue_new(void);
/* Does not wait for a lookup that is running. */
void lookup_queue_free(struct lookup_queue *queue);

/* Takes it over. It is dropped if too much is waiting. */
void lookup_queue_add(struct lookup_queue *queue, struct lookup *lookup);
/* Gives back one that has run, or NULL. Call it often, as it also replaces a stuck thread. */
struct lookup *lookup_queue_take(struct lookup_queue *queue);
/* Waits until all have run but those that are stuck, or until `deadline_ns`. */
void lookup_queue_wait(struct lookup_queue *queue, uint64_t deadline_ns);
