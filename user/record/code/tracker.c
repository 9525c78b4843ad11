#include "record/code/tracker.h"

#include "record/code/address_space.h"
#include "trace/clock.h"

/* Ended spaces wait for late stacks, but fewer of them while they hold many files open. */
#define ENDED_SPACE_LIMIT 4096
#define CROWDED_ENDED_SPACE_LIMIT 64
#define CROWDED_MODULE_COUNT 256
#define UNFOLLOWED_LIMIT 4096
#define SWEEP_INTERVAL_NS NS_PER_S
#define REREAD_PAUSE_LIMIT_NS NS_PER_S

struct code_tracker {
    struct module_store store;
    struct map spaces;            /* pid -> its latest address space */
    struct stored_module *kernel; /* NULL until it is needed */
    bool follows_children;
    struct address_space *first_ended; /* a queue, in the order of their ending */
    struct address_space *last_ended;
    size_t ended_count;
    uint64_t swept_ns;
    /* A ring of the latest mappings of processes that are not followed. Their paths are owned. */
    struct code_mapping unfollowed[UNFOLLOWED_LIMIT];
    size_t unfollowed_count; /* ever */
};

struct code_tracker *code_tracker_new(struct capture_writer *capture,
                                      const struct notifier *notifier)
{
    struct code_tracker *tracker = xcalloc(1, sizeof(*tracker));
    module_store_init(&tracker->store, capture, notifier);
    tracker->swept_ns = clock_now_ns();
    return tracker;
}

static struct address_space *space_in_slot(const struct code_tracker *tracker, size_t slot)
{
    return (struct address_space *)(uintptr_t)tracker->spaces.slots[slot].value;
}

void code_tracker_free(struct code_tracker *tracker)
{
    if (!tracker)
        return;
    tracker->store.capture = NULL;
    for (size_t i = 0; i < tracker->spaces.capacity; i++) {
        for (struct address_space *space = space_in_slot(tracker, i), *earlier; space;
             space = earlier) {
            earlier = space->earlier;
            address_space_free(space, &tracker->store);
        }
    }
    for (size_t i = 0; i < UNFOLLOWED_LIMIT; i++)
        free((void *)tracker->unfollowed[i].path);
    map_fini(&tracker->spaces);
    module_store_fini(&tracker->store);
    free(tracker);
}

static struct address_space *latest_space(const struct code_tracker *tracker, uint32_t pid)
{
    return map_get_pointer(&tracker->spaces, pid);
}

static struct address_space *space_at(const struct code_tracker *tracker, uint32_t pid,
                                      uint64_t time_ns)
{
    struct address_space *space = latest_space(tracker, pid);
    while (space && space->earlier && time_ns < space->start_ns)
        space = space->earlier;
    return space;
}

static void end_space(struct code_tracker *tracker, struct address_space *space, uint64_t time_ns)
{
    if (!space || space->end_ns != UINT64_MAX)
        return;
    space->end_ns = min_u64(time_ns, UINT64_MAX - 1);
    *(tracker->first_ended ? &tracker->last_ended->next_ended : &tracker->first_ended) = space;
    tracker->last_ended = space;
    tracker->ended_count++;
}

static struct address_space *begin_space(struct code_tracker *tracker, uint32_t pid,
                                         uint64_t time_ns, const struct address_space *origin)
{
    struct address_space *space = address_space_new(pid, time_ns, origin ? origin->root : NULL);
    space->is_target = origin && origin->is_target;
    space->earlier = latest_space(tracker, pid);
    end_space(tracker, space->earlier, time_ns);
    map_set_pointer(&tracker->spaces, pid, space);
    return space;
}

/* Spaces end in order, so this one is the earliest of its pid. */
static void drop_first_ended(struct code_tracker *tracker)
{
    struct address_space *space = tracker->first_ended;
    tracker->first_ended = space->next_ended;
    tracker->ended_count--;
    struct address_space *later = latest_space(tracker, space->pid);
    if (later == space)
        map_set(&tracker->spaces, space->pid, 0);
    for (; later; later = later->earlier)
        if (later->earlier == space)
            later->earlier = NULL;
    address_space_free(space, &tracker->store);
}

/* Finds the processes whose exit was lost, or never reported. */
static void sweep(struct code_tracker *tracker)
{
    const uint64_t now_ns = clock_now_ns();
    if (now_ns < tracker->swept_ns + SWEEP_INTERVAL_NS)
        return;
    tracker->swept_ns = now_ns;
    for (size_t i = 0; i < tracker->spaces.capacity; i++) {
        struct address_space *space = space_in_slot(tracker, i);
        if (space && space->end_ns == UINT64_MAX && !process_exists(space->pid))
            end_space(tracker, space, now_ns);
    }
}

static void tidy(struct code_tracker *tracker, uint64_t time_ns)
{
    sweep(tracker);
    while (tracker->first_ended) {
        const bool crowded = tracker->store.modules.count > CROWDED_MODULE_COUNT;
        if (tracker->ended_count <= (crowded ? CROWDED_ENDED_SPACE_LIMIT : ENDED_SPACE_LIMIT) &&
            sub_or_zero(time_ns, tracker->first_ended->end_ns) <= LATE_STACK_LIMIT_NS)
            return;
        drop_first_ended(tracker);
    }
}

static void write_region(const struct code_tracker *tracker, const struct address_space *space,
                         const struct code_region *region, uint64_t time_ns)
{
    if (!region || !space->is_target)
        return;
    const struct event event = {.time_ns = time_ns,
                                .tid = space->pid,
                                .cpu = CPU_UNKNOWN,
                                .kind = EVENT_MAP,
                                .map = {.address = region->start,
                                        .size_bytes = region->end - region->start,
                                        .offset = region->offset,
                                        .module = region->module->id}};
    capture_add_event(tracker->store.capture, &event);
}

/* A process at a moment. */
struct lookup {
    struct code_tracker *tracker;
    struct address_space *space;
    uint64_t time_ns;
};

static void take_proc_mapping(void *context, struct code_mapping *mapping)
{
    const struct lookup *lookup = context;
    if (strcmp(mapping->path, "[vsyscall]") == 0) /* emulated: nothing runs there */
        return;
    mapping->time_ns = lookup->time_ns;
    write_region(lookup->tracker, lookup->space,
                 address_space_map(lookup->space, &lookup->tracker->store, mapping),
                 lookup->time_ns);
}

/* What is new counts as mapped since `time_ns`. */
static void read_proc(struct code_tracker *tracker, struct address_space *space, uint64_t time_ns)
{
    space->read_ns = clock_now_ns();
    space->is_stale = false;
    process_each_mapping(space->pid, take_proc_mapping, &(struct lookup){tracker, space, time_ns});
}

static struct address_space *begin_target(struct code_tracker *tracker, uint32_t pid)
{
    struct address_space *space = begin_space(tracker, pid, 0, NULL);
    space->is_target = true;
    space->read_ns = clock_now_ns();
    process_root_update(&space->root, pid);
    return space;
}

void code_tracker_follow(struct code_tracker *tracker, uint32_t pid)
{
    const struct address_space *known = latest_space(tracker, pid);
    if (!known || !known->is_target || known->end_ns != UINT64_MAX)
        read_proc(tracker, begin_target(tracker, pid), 0);
}

void code_tracker_follow_from_exec(struct code_tracker *tracker, uint32_t pid)
{
    begin_target(tracker, pid);
}

void code_tracker_follow_children(struct code_tracker *tracker)
{
    tracker->follows_children = true;
}

void code_tracker_map(struct code_tracker *tracker, const struct code_mapping *mapping)
{
    struct address_space *space = space_at(tracker, mapping->pid, mapping->time_ns);
    if (space) {
        write_region(tracker, space, address_space_map(space, &tracker->store, mapping),
                     mapping->time_ns);
        return;
    }
    struct code_mapping *kept =
        &tracker->unfollowed[tracker->unfollowed_count++ % UNFOLLOWED_LIMIT];
    free((void *)kept->path);
    *kept = *mapping;
    kept->path = xstrdup(mapping->path);
}

/* A short-lived process may wake a target or be in its way, and be gone when we see its stack. */
static void recall_mappings(struct code_tracker *tracker, struct address_space *space)
{
    for (size_t i = sub_or_zero(tracker->unfollowed_count, UNFOLLOWED_LIMIT);
         i < tracker->unfollowed_count; i++)
        if (tracker->unfollowed[i % UNFOLLOWED_LIMIT].pid == space->pid)
            address_space_map(space, &tracker->store, &tracker->unfollowed[i % UNFOLLOWED_LIMIT]);
}

void code_tracker_fork(struct code_tracker *tracker, uint32_t parent_pid, uint32_t child_pid,
                       uint64_t time_ns)
{
    if (parent_pid == child_pid) /* a thread */
        return;
    const struct address_space *parent = space_at(tracker, parent_pid, time_ns);
    struct address_space *known = latest_space(tracker, child_pid);
    if (parent && parent->is_target && tracker->follows_children) {
        /* No EVENT_MAP: whoever reads the capture gives a child its parent's mappings. */
        address_space_inherit(begin_space(tracker, child_pid, time_ns, parent), parent,
                              &tracker->store);
    } else if (known && known->read_ns < time_ns) {
        /* Its pid has gone to a stranger, of whom nothing is known yet. */
        begin_space(tracker, child_pid, time_ns, NULL);
    }
    tidy(tracker, time_ns);
}

void code_tracker_exec(struct code_tracker *tracker, uint32_t pid, uint64_t time_ns)
{
    const struct address_space *old = latest_space(tracker, pid);
    if (!old)
        return;
    begin_space(tracker, pid, time_ns, old);
    tidy(tracker, time_ns);
}

void code_tracker_exit(struct code_tracker *tracker, uint32_t pid, uint64_t time_ns)
{
    struct address_space *space = latest_space(tracker, pid);
    if (!space)
        return;
    /* A leader may exit before its threads do. The sweep finds such a process later. */
    if (time_ns >= space->start_ns && !process_has_other_threads(pid))
        end_space(tracker, space, time_ns);
    tidy(tracker, time_ns);
}

/* Others may be many, so each is read only when it next has a stack. */
void code_tracker_recover(struct code_tracker *tracker, uint64_t time_ns)
{
    for (size_t i = 0; i < tracker->spaces.capacity; i++) {
        struct address_space *space = space_in_slot(tracker, i);
        if (!space || space->end_ns != UINT64_MAX)
            continue;
        if (space->is_target)
            read_proc(tracker, space, max_u64(time_ns, space->start_ns));
        else
            space->is_stale = true;
    }
}

static struct lookup begin_lookup(struct code_tracker *tracker, uint32_t pid, uint64_t time_ns)
{
    tidy(tracker, time_ns);
    struct address_space *space = space_at(tracker, pid, time_ns);
    if (!space) {
        space = begin_space(tracker, pid, 0, NULL);
        read_proc(tracker, space, 0);
        if (!space->regions.count)
            recall_mappings(tracker, space);
    } else if (space->is_stale && space->end_ns == UINT64_MAX) {
        read_proc(tracker, space, time_ns);
    }
    return (struct lookup){tracker, space, time_ns};
}

/*
 * A stack can overtake the news of a mapping, and for some processes no news comes. Reading /proc
 * holds up the process's own mmap calls, so it is done ever more rarely while it does not help.
 */
static const struct code_region *find_in_proc(const struct lookup *lookup, uint64_t address)
{
    struct address_space *space = lookup->space;
    if (space->end_ns != UINT64_MAX || lookup->time_ns < space->read_ns + space->reread_pause_ns)
        return NULL;
    read_proc(lookup->tracker, space, lookup->time_ns);
    const struct code_region *region = address_space_find(space, address, lookup->time_ns);
    space->reread_pause_ns =
        region ? 0 : min_u64(2 * space->reread_pause_ns + NS_PER_MS, REREAD_PAUSE_LIMIT_NS);
    return region;
}

static bool find_code(void *context, uint64_t address, bool is_guess, struct unwind_code *code)
{
    const struct lookup *lookup = context;
    const struct code_region *region = address_space_find(lookup->space, address, lookup->time_ns);
    if (!region && !is_guess)
        region = find_in_proc(lookup, address);
    if (!region)
        return false;
    *code = (struct unwind_code){
        {.module = region->module->id, .offset = address - region->start + region->offset},
        region->module->unwind_table};
    return true;
}

struct unwind_result code_tracker_unwind(struct code_tracker *tracker, uint32_t pid,
                                         uint64_t time_ns, const struct stack_copy *stack,
                                         struct location *frames, size_t capacity)
{
    struct lookup lookup = begin_lookup(tracker, pid, time_ns);
    const struct unwind_result result =
        unwind(stack, &(struct code_finder){find_code, &lookup}, frames, capacity);
    module_store_use(&tracker->store, frames, result.count);
    return result;
}

struct location code_tracker_locate(struct code_tracker *tracker, uint32_t pid, uint64_t time_ns,
                                    uint64_t address)
{
    struct lookup lookup = begin_lookup(tracker, pid, time_ns);
    struct unwind_code code = {.location.offset = address};
    if (find_code(&lookup, address, false, &code))
        module_store_use(&tracker->store, &code.location, 1);
    return code.location;
}

struct module *code_tracker_kernel(struct code_tracker *tracker)
{
    if (!tracker->kernel)
        tracker->kernel = module_store_kernel(&tracker->store);
    return tracker->kernel->module;
}

void code_tracker_locate_kernel(struct code_tracker *tracker, const uint64_t *addresses,
                                size_t count, struct location *frames)
{
    if (count)
        code_tracker_kernel(tracker);
    for (size_t i = 0; i < count; i++)
        frames[i] =
            (struct location){.module = tracker->kernel->id, .offset = addresses[i] - (i > 0)};
    module_store_use(&tracker->store, frames, count);
}

void code_tracker_keep_code(struct code_tracker *tracker)
{
    tracker->store.keeps_code = true;
}

void code_tracker_retell(struct code_tracker *tracker)
{
    for (size_t i = 0; i < tracker->spaces.capacity; i++) {
        for (const struct address_space *space = space_in_slot(tracker, i); space;
             space = space->earlier) {
            vec_foreach(region, &space->replaced)
                write_region(tracker, space, region, region->mapped_ns);
            vec_foreach(region, &space->regions)
                write_region(tracker, space, region, region->mapped_ns);
        }
    }
}

void code_tracker_save(struct code_tracker *tracker, bool with_code)
{
    module_store_save(&tracker->store, with_code);
}
