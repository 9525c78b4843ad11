/*
 * The code of one process from one exec to the next. It holds a reference to the module of each
 * mapping, including those that were replaced so recently that a late stack may still need them.
 */
#pragma once

#include "record/code/mapping_losses.h"
#include "record/code/module_store.h"

/* How late a stack may arrive and still meet the code that it ran in. */
#define LATE_STACK_LIMIT_NS (2 * NS_PER_S)

struct process_image {
    uint32_t pid;
    bool is_target;      /* its mappings go to the capture */
    bool awaits_exec;    /* a launched command that still runs our own code */
    bool is_unread;      /* /proc is to be read once its mappings are needed */
    uint64_t start_ns;   /* 0 if it was there before we looked */
    uint64_t end_ns;     /* UINT64_MAX while it lasts */
    uint64_t read_ns;    /* when /proc was last read; 0 if never */
    uint64_t checked_ns; /* no loss of records that ended before this affects it */
    uint64_t reread_pause_ns;
    struct process_root *root;
    struct stored_module *jit;         /* for all of its anonymous code; NULL until there is some */
    struct process_runtimes *runtimes; /* NULL unless it has mapped a language's runtime */
    struct address_space space;
    struct process_image *earlier; /* with the same pid */
    struct process_image *next_ended;
};

/* An empty one. `root` is shared, and may be NULL. */
struct process_image *process_image_new(uint32_t pid, uint64_t start_ns, struct process_root *root);
void process_image_free(struct process_image *image, struct module_store *store);
void process_image_inherit(struct process_image *child, const struct process_image *parent,
                           struct module_store *store);

/*
 * Takes a mapping that was there at `reported->time_ns`. It counts as mapped from `since_ns` if
 * nothing else is known at its addresses. Gives it, until the next change; NULL if it is not new.
 */
const struct mapping *process_image_map(struct process_image *image, struct module_store *store,
                                        const struct code_mapping *reported,
                                        const struct mapping_losses *losses, uint64_t since_ns);
