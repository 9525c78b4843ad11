/*
 * What an engine makes of one segment. The engine reports addresses and TSC values; the log adds
 * threads, functions and the recording's time, and serves the code. It knows of no other segment.
 */
#pragma once

#include "pt/code_cache.h"
#include "pt/decode.h"
#include "pt/segment.h"

/* Consecutive branches of one thread. */
struct branch_run {
    uint64_t order_ns; /* sorts a thread's runs from different rings */
    size_t first_branch;
    thread_id thread; /* may be THREAD_NONE, or no target */
};

enum break_kind {
    BREAK_ERROR,
    BREAK_LOSS,
    BREAK_OVERWRITTEN,
};

/* Beside enum branch_flags: the target is the entry of __switch_to. It never reaches a branch. */
#define SWITCHES_THREAD (1 << 7)

/* The results of consecutive segments. Zero-initialised is empty. */
struct branch_list {
    VEC(struct branch) branches;
    VEC(struct branch_run) runs;
};

static inline const struct branch *branch_run_first(const struct branch_list *list, size_t run)
{
    return list->branches.items + list->runs.items[run].first_branch;
}

static inline size_t branch_run_count(const struct branch_list *list, size_t run)
{
    const size_t end =
        run + 1 == list->runs.count ? list->branches.count : list->runs.items[run + 1].first_branch;
    return end - list->runs.items[run].first_branch;
}

static inline void branch_list_fini(struct branch_list *list)
{
    vec_fini(&list->branches);
    vec_fini(&list->runs);
}

struct branch_log {
    struct branch_list list;
    struct pt_counts counts;

    const struct function *function; /* where the thread is */
    uint8_t last_target_flags;       /* target_flags of the last target */
    uint8_t transaction_flag;
    bool tracing;
    bool joined_midway; /* the last run began with a PSB in kernel code */
    uint64_t tsc;
    uint64_t now_ns;
    uint64_t over_ns; /* the first timestamp after the last branch; UINT64_MAX until there is one */
    struct clock_line clock_line; /* for the TSC as PT has it */
    const struct pt_segment *segment;
    const struct process *process;

    const struct pt_inputs *inputs;
    struct code_cache *cache;
    struct code_range range; /* of the last target that branch_log_add had to look up */
    struct code_range read_range;
    uint64_t end_ns;
    const char *gap_reason; /* of the break that has not ended yet, else NULL */
    uint64_t gap_start_ns;
    uint8_t ratio;       /* of the core's clock to the bus's; 0 if unknown */
    uint8_t shown_ratio; /* the last ratio logged, which was for `shown_thread` */
    thread_id shown_thread;
};

/* Adds to `list`, which branch_log_end gives back. All else is borrowed until then. */
void branch_log_begin(struct branch_log *log, struct branch_list list,
                      const struct pt_inputs *inputs, const struct pt_segment *segment,
                      struct code_cache *cache);
struct branch_list branch_log_end(struct branch_log *log);

/* BRANCH_START or BRANCH_SYNC: the points at which the thread may change. */
void branch_log_start(struct branch_log *log, enum branch_kind kind, uint64_t ip);
/* Whether there would be code at `ip` after such a start. */
bool branch_log_would_have_code(const struct branch_log *log, uint64_t ip);
/* `to` is 0 if the branch leaves traced code. Jumps within a function are dropped. */
void branch_log_add(struct branch_log *log, enum branch_kind kind, uint64_t from, uint64_t to,
                    uint8_t flags);
/* Branches are missing up to the next start, or the end of the segment. `reason` is static. */
void branch_log_break(struct branch_log *log, enum break_kind kind, const char *reason);
void branch_log_ratio(struct branch_log *log, uint8_t ratio);
void branch_log_ptwrite(struct branch_log *log, uint64_t value);

struct code_range branch_log_range(const struct branch_log *log, uint64_t ip);
/* Copies the code at `ip`, and says how much of it there was. */
size_t branch_log_read(struct branch_log *log, uint64_t ip, uint8_t *out, size_t size_bytes);

/* The flags that a branch to `ip` gets from its target. */
static inline uint8_t target_flags(const struct code_range *range, uint64_t ip)
{
    if (ip && ip == range->entry)
        return BRANCH_TO_ENTRY | (range->switches_thread ? SWITCHES_THREAD : 0);
    return range->is_unbounded ? BRANCH_UNBOUNDED : 0;
}

static inline void branch_log_transaction(struct branch_log *log, bool is_open)
{
    log->transaction_flag = is_open ? BRANCH_IN_TRANSACTION : 0;
}

/* Internal to the function below. */
void branch_log_move_line(struct branch_log *log, uint64_t tsc);

/* `tsc` as PT has it. Time never goes back. */
static ALWAYS_INLINE void branch_log_time(struct branch_log *log, uint64_t tsc)
{
    if (tsc == log->tsc)
        return;
    log->tsc = tsc;
    if (UNLIKELY(!clock_line_holds(&log->clock_line, tsc)))
        branch_log_move_line(log, tsc);
    const uint64_t now_ns = clock_line_to_ns(&log->clock_line, tsc);
    if (now_ns <= log->now_ns)
        return;
    log->now_ns = now_ns;
    log->over_ns = min_u64(log->over_ns, now_ns);
}

/* Internal. Puts a BRANCH_TIME first if the clock moved more than once since the last branch. */
static ALWAYS_INLINE void branch_log_append(struct branch_log *log, enum branch_kind kind,
                                            uint64_t from, uint64_t to,
                                            const struct function *function, uint8_t flags)
{
    const size_t count = log->list.branches.count;
    vec_reserve(&log->list.branches, count + 2);
    struct branch *branch = log->list.branches.items + count;
    const bool has_bare_time = log->over_ns < log->now_ns;
    *branch = (struct branch){.time_ns = log->over_ns, .kind = BRANCH_TIME};
    branch[has_bare_time] = (struct branch){.time_ns = log->now_ns,
                                            .from = from,
                                            .to = to,
                                            .function = function,
                                            .kind = (uint8_t)kind,
                                            .flags = flags};
    log->list.branches.count = count + 1 + has_bare_time;
    log->over_ns = UINT64_MAX;
}

void branch_log_switch(struct branch_log *log, uint64_t ip);

/* branch_log_add for a target that is not 0, whose function and target_flags are known. */
static ALWAYS_INLINE void branch_log_put(struct branch_log *log, enum branch_kind kind,
                                         uint64_t from, uint64_t to,
                                         const struct function *function, uint8_t flags)
{
    const bool stays =
        function == log->function || flags & log->last_target_flags & BRANCH_UNBOUNDED;
    log->function = function;
    log->last_target_flags = flags;
    if (kind == BRANCH_JUMP && stays)
        return;
    branch_log_append(log, kind, from, to, function,
                      (uint8_t)((flags & ~SWITCHES_THREAD) | log->transaction_flag));
    if (UNLIKELY(flags & SWITCHES_THREAD) && (kind == BRANCH_JUMP || kind == BRANCH_CALL))
        branch_log_switch(log, to);
}
