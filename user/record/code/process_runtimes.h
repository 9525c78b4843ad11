/*
 * Attaches the readers of runtimes/ to the processes that map their files, and lends them those
 * processes' memory. A process without a runtime costs one test of a pointer for each stack.
 */
#pragma once

#include "record/code/process_image.h"
#include "runtimes/reader.h"

/* What all processes share. Zero-initialised but for the first two is empty. */
struct runtime_host {
    struct module_store *store;
    const struct notifier *notifier;
    struct managed_names names[RUNTIMES];
    size_t written_counts[RUNTIMES]; /* of the names */
    struct map remarks;              /* the hashes of those that were made */
    VEC(struct runtime_listener) listeners;
};

void runtime_host_fini(struct runtime_host *host);

/* Takes note of a mapping that the image has gained. */
void process_runtimes_note(struct runtime_host *host, struct process_image *image,
                           const struct mapping *mapping);
/* The image has the mappings of `parent`, and so its runtimes. */
void process_runtimes_inherit(struct runtime_host *host, struct process_image *image,
                              const struct process_image *parent);
/* Tells a new listener of the readers that are attached to a live image. */
void process_runtimes_announce(const struct process_image *image,
                               const struct runtime_listener *listener);
/* The image has ended. Its late stacks get only the names that are known already. */
void process_runtimes_end(struct runtime_host *host, const struct process_image *image);
void process_runtimes_free(struct process_image *image);

/* For an image that has `runtimes`. Writes the names that are new to the capture. */
struct unwind_result process_runtimes_unwind(struct runtime_host *host, struct process_image *image,
                                             const struct thread_stack *stack,
                                             const struct code_finder *finder,
                                             struct location *frames, size_t capacity);
