/*
 * Where time went, by thread, cause and stack: what flame graphs are drawn from. Profiles add up.
 * Their size is bounded, because rare stacks lose their inner frames; no time is lost by that.
 */
#pragma once

#include "report/finding.h"

/* The names of frames that are no functions. */
#define PROFILE_NO_STACK "[no stack]"
#define PROFILE_OTHER "[other]"
#define PROFILE_KERNEL_MODULE "[kernel]"

struct profile_thread {
    struct report_task task; /* on paths, threads of one name count as one, with ids of 0 */
    uint64_t start_ns;       /* tells apart threads that had the same id */
};

struct profile_entry {
    const struct profile_thread *thread;
    const char *cause;
    bool is_on_cpu;                   /* else it was asleep, or queued for a CPU */
    bool is_idle;                     /* it waited for work */
    bool is_inferred;                 /* `stack` is from a nearby moment, and so a guess */
    const struct stack *stack;        /* never NULL; may be, or end in, one of the frames above */
    const struct stack *kernel_stack; /* called by `stack`; may be NULL */
    const struct function *function;  /* names the place; never NULL */
    uint64_t time_ns;
    uint64_t count; /* of samples on a CPU, and else of waits */
};

/* The time on a CPU with a function innermost in user space (self), or anywhere on that stack. */
struct profile_function {
    const struct function *function;
    uint64_t self_ns;
    uint64_t kernel_ns; /* part of self_ns */
    uint64_t own_ns;    /* in which it names the place: with its calls of libraries */
    uint64_t total_ns;
    uint64_t self_samples;
    uint64_t total_samples;
};

/* The entries of all threads and stacks that agree in these four. */
struct profile_place {
    const char *cause;
    bool is_on_cpu;
    bool is_idle;
    const struct function *function;
    uint64_t time_ns;
    uint64_t count;
};

/* Zero-initialised is empty. The lists are ranked once it is finished, the most time first. */
struct profile {
    VEC(struct profile_entry) entries;
    /* These two are summed up before any stack is cut. Their rarest go to PROFILE_OTHER. */
    VEC(struct profile_function) functions; /* by self_ns */
    VEC(struct profile_place) places;
    uint64_t request_count; /* on paths: how many requests the times are the sum of */

    bool is_summed_up;
    struct map thread_by_key;
    struct map entry_by_key;
    struct map function_by_key;
    struct map place_by_key;
};

struct profile_totals {
    uint64_t cpu_ns;
    uint64_t samples;
    uint64_t waiting_ns;
    uint64_t idle_ns; /* part of waiting_ns */
};

/* Adds one if there is none, and else renames it. The result is in the store. */
const struct profile_thread *profile_thread(struct profile *profile, struct report_store *store,
                                            struct report_task task, uint64_t start_ns);
/*
 * `thread` is this profile's; the other pointers are copied. `stack` may be NULL here, and
 * `function` too, for the innermost.
 */
void profile_add(struct profile *profile, struct report_store *store, struct profile_entry entry);
/* `from` is finished, and `into` holds nothing but other merged ones. */
void profile_merge(struct profile *into, struct report_store *store, const struct profile *from);
/* Cuts it to about `entry_limit` entries, but leaves one for each thread and cause; and ranks. */
void profile_finish(struct profile *profile, struct report_store *store, size_t entry_limit);
void profile_fini(struct profile *profile);

struct profile_totals profile_totals(const struct profile *profile);
/* False for PROFILE_NO_STACK and PROFILE_OTHER. */
bool profile_is_function(const struct function *function);
