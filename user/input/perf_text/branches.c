#include "input/perf_text/branches.h"

/* perf's INTEL_PT_ERR_OVR and INTEL_PT_ERR_LOST. */
#define ERROR_OVERFLOW 7
#define ERROR_LOST 8
#define REASON_MAX_LENGTH 200

/* Where a thread's last line left it. */
struct thread_position {
    const struct function *function; /* NULL outside traced code */
    uint64_t time_ns;
    uint64_t mhz;
    bool has_open_time; /* branches were stored, and no later time since */
    bool is_paused;     /* tracing ended, so there are frames to come back to */
};

static struct thread_position *position_of(struct text_branches *branches, uint32_t tid)
{
    struct thread_position *position = map_get_pointer(&branches->positions, tid);
    if (UNLIKELY(!position)) {
        position = arena_alloc(&branches->arena, sizeof(*position));
        map_set_pointer(&branches->positions, tid, position);
    }
    return position;
}

static void store(struct text_branches *branches, uint32_t tid, struct thread_position *position,
                  struct branch branch)
{
    position->time_ns = branch.time_ns;
    position->has_open_time = branch.kind != BRANCH_TIME;
    branch_store_add(branches->store, tid, &branch);
}

static bool is_same_function(const struct function *a, const struct function *b)
{
    return a == b || (a && b && a->flags & b->flags & FUNCTION_UNNAMED && a->module == b->module);
}

/*
 * perf's default columns have no flags. A tail call then looks like a call, which lasts no longer
 * for it, as returns are matched by their addresses.
 */
static uint32_t guess_flags(const struct text_branch *line, struct resolved_location from,
                            struct resolved_location to)
{
    if (!line->from.address || !line->to.address)
        return line->to.address ? TEXT_START : TEXT_END;
    if (to.flags & BRANCH_TO_ENTRY)
        return TEXT_CALL;
    return is_same_function(from.function, to.function) ? TEXT_JUMP : TEXT_RETURN;
}

static enum branch_kind kind_of(uint32_t flags, bool leaves)
{
    if (flags & TEXT_RETURN)
        return BRANCH_RETURN;
    if (flags & TEXT_CALL)
        return BRANCH_CALL;
    if (flags & TEXT_SYSCALL)
        return BRANCH_SYSCALL;
    if (leaves)
        return BRANCH_STOP;
    if (flags & TEXT_ABORT)
        return BRANCH_ABORT;
    return flags & TEXT_INTERRUPT ? BRANCH_INTERRUPT : BRANCH_JUMP;
}

static uint8_t branch_flags_of(uint32_t flags, const struct text_location *to,
                               struct resolved_location named)
{
    const bool is_entry = flags & TEXT_CALL && !to->shows_offset && !text_is_empty(to->symbol);
    return named.flags | (is_entry ? BRANCH_TO_ENTRY : 0) |
           (flags & TEXT_CONDITIONAL ? BRANCH_DIRECT : 0) |
           (flags & TEXT_IN_TRANSACTION ? BRANCH_IN_TRANSACTION : 0) |
           (flags & TEXT_RESUME ? BRANCH_RESUMES : 0);
}

static struct resolved_location name_of(struct text_branches *branches,
                                        const struct text_location *location)
{
    return location->address ? text_names_find(branches->names, location)
                             : (struct resolved_location){0};
}

static void arrive(struct text_branches *branches, uint32_t tid, struct thread_position *position,
                   struct branch branch, struct resolved_location location)
{
    branch.function = position->function = location.function;
    branch.flags = location.flags;
    position->is_paused = false;
    store(branches, tid, position, branch);
}

void text_branches_add(struct text_branches *branches, uint32_t tid, uint64_t time_ns,
                       const struct text_branch *line)
{
    struct thread_position *position = position_of(branches, tid);
    const struct resolved_location from = name_of(branches, &line->from);
    struct resolved_location to = name_of(branches, &line->to);
    uint32_t flags = line->flags;
    branches->lines++;
    if (UNLIKELY(!(flags & (TEXT_IN_TRANSACTION - 1)))) {
        flags |= guess_flags(line, from, to);
        branches->guessed_lines++;
    }

    struct branch branch = {.time_ns = time_ns, .from = line->from.address, .to = line->to.address};
    if (UNLIKELY(flags & TEXT_START)) {
        if (to.function)
            arrive(branches, tid, position,
                   (struct branch){.time_ns = time_ns, .to = branch.to, .kind = BRANCH_START}, to);
        if (!(flags & TEXT_END))
            return;
        branch.from = branch.to ? branch.to : branch.from;
    } else if (from.function && UNLIKELY(!is_same_function(position->function, from.function))) {
        /* The text begins here, or leaves out jumps as --itrace=cr does, or the code ran on. */
        const uint8_t kind = position->is_paused ? BRANCH_START : BRANCH_SYNC;
        arrive(branches, tid, position,
               (struct branch){.time_ns = time_ns, .to = branch.from, .kind = kind}, from);
    }

    if (flags & TEXT_END)
        to = (struct resolved_location){0};
    branch.kind = (uint8_t)kind_of(flags, !to.function);
    if (branch.kind == BRANCH_JUMP && is_same_function(position->function, to.function)) {
        if (position->has_open_time && time_ns > position->time_ns)
            store(branches, tid, position,
                  (struct branch){.time_ns = time_ns, .kind = BRANCH_TIME});
        return;
    }
    branch.to = to.function ? branch.to : 0;
    branch.function = position->function = to.function;
    branch.flags = branch_flags_of(flags, &line->to, to);
    position->is_paused = !to.function;
    store(branches, tid, position, branch);
}

/* The text has to outlive the writers, as the names in the table of functions do. */
static const char *reason_of(struct text_branches *branches, const struct text_trace_error *error)
{
    if (error->code == ERROR_OVERFLOW)
        return "PT overflow";
    if (error->code == ERROR_LOST)
        return "PT data lost: the ring was full";
    char *text = xasprintf("PT decode error: %.*s",
                           (int)min_u64(text_length(error->message), REASON_MAX_LENGTH),
                           error->message.next);
    const struct function *kept =
        function_table_add(branches->names->functions, &(struct function){.name = text});
    free(text);
    return kept->name;
}

void text_branches_add_error(struct text_branches *branches, uint32_t tid,
                             const struct text_trace_error *error)
{
    branches->breaks++;
    branches->losses += error->code == ERROR_OVERFLOW || error->code == ERROR_LOST;
    if (tid == TEXT_NO_ID)
        return;
    struct thread_position *position = position_of(branches, tid);
    position->function = NULL;
    position->is_paused = false;
    store(branches, tid, position,
          (struct branch){.time_ns = error->time_ns ? error->time_ns : position->time_ns,
                          .reason = reason_of(branches, error),
                          .kind = BRANCH_GAP});
}

void text_branches_add_frequency(struct text_branches *branches, uint32_t tid, uint64_t time_ns,
                                 uint64_t mhz)
{
    struct thread_position *position = position_of(branches, tid);
    if (mhz != position->mhz)
        branch_store_add(branches->store, tid,
                         &(struct branch){.time_ns = time_ns, .to = mhz, .kind = BRANCH_FREQUENCY});
    position->mhz = mhz;
}

void text_branches_fini(struct text_branches *branches)
{
    map_fini(&branches->positions);
    arena_fini(&branches->arena);
}
