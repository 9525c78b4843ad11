#include "record/code/tracker.h"

#include "record/code/process_runtimes.h"
#include "trace/clock.h"

/* Ended images wait for late stacks, but fewer of them while they hold many files open. */
#define ENDED_IMAGE_LIMIT 4096
#define CROWDED_ENDED_IMAGE_LIMIT 64
#define CROWDED_MODULE_COUNT 256
#define UNFOLLOWED_LIMIT 4096
#define SWEEP_INTERVAL_NS NS_PER_S
#define REREAD_PAUSE_LIMIT_NS NS_PER_S

struct code_tracker {
    struct module_store store;
    struct runtime_host runtimes;
    struct map images;            /* pid -> its latest image */
    struct stored_module *kernel; /* NULL until it is needed */
    bool follows_children;
    struct process_image *first_ended; /* a queue, in the order of their ending */
    struct process_image *last_ended;
    size_t ended_count;
    uint64_t swept_ns;
    struct mapping_losses losses;
    VEC(struct target_listener) listeners;
    /*
     * A ring of the latest mappings of processes that are not followed. Their paths are owned, and
     * an entry without one marks the fork that gave its pid to a new process.
     */
    struct code_mapping unfollowed[UNFOLLOWED_LIMIT];
    size_t unfollowed_count; /* of all entries ever added */
};

#define TELL_LISTENERS(tracker, function, ...)   \
    vec_foreach(listener, &(tracker)->listeners) \
        if (listener->function)                  \
    listener->function(listener->context, __VA_ARGS__)

struct code_tracker *code_tracker_new(struct capture_writer *capture,
                                      const struct notifier *notifier)
{
    struct code_tracker *tracker = xcalloc(1, sizeof(*tracker));
    module_store_init(&tracker->store, capture, notifier);
    tracker->runtimes = (struct runtime_host){.store = &tracker->store, .notifier = notifier};
    tracker->swept_ns = clock_now_ns();
    return tracker;
}

static struct process_image *image_in_slot(const struct code_tracker *tracker, size_t slot)
{
    return (struct process_image *)(uintptr_t)tracker->images.slots[slot].value;
}

void code_tracker_free(struct code_tracker *tracker)
{
    if (!tracker)
        return;
    tracker->store.capture = NULL;
    for (size_t i = 0; i < tracker->images.capacity; i++) {
        for (struct process_image *image = image_in_slot(tracker, i), *earlier; image;
             image = earlier) {
            earlier = image->earlier;
            process_runtimes_free(image);
            process_image_free(image, &tracker->store);
        }
    }
    for (size_t i = 0; i < UNFOLLOWED_LIMIT; i++)
        free((void *)tracker->unfollowed[i].path);
    vec_fini(&tracker->listeners);
    map_fini(&tracker->images);
    mapping_losses_fini(&tracker->losses);
    runtime_host_fini(&tracker->runtimes);
    module_store_fini(&tracker->store);
    free(tracker);
}

static struct process_image *latest_image(const struct code_tracker *tracker, uint32_t pid)
{
    return map_get_pointer(&tracker->images, pid);
}

static struct process_image *image_at(const struct code_tracker *tracker, uint32_t pid,
                                      uint64_t time_ns)
{
    struct process_image *image = latest_image(tracker, pid);
    while (image && image->earlier && time_ns < image->start_ns)
        image = image->earlier;
    return image;
}

static void end_image(struct code_tracker *tracker, struct process_image *image, uint64_t time_ns)
{
    if (!image || image->end_ns != UINT64_MAX)
        return;
    image->end_ns = min_u64(time_ns, UINT64_MAX - 1);
    *(tracker->first_ended ? &tracker->last_ended->next_ended : &tracker->first_ended) = image;
    tracker->last_ended = image;
    tracker->ended_count++;
    process_runtimes_end(&tracker->runtimes, image);
}

static bool is_live_target(const struct process_image *image)
{
    return image && image->is_target && image->end_ns == UINT64_MAX;
}

static void end_process(struct code_tracker *tracker, struct process_image *image, uint64_t time_ns)
{
    if (is_live_target(image))
        TELL_LISTENERS(tracker, on_end, image->pid);
    end_image(tracker, image, time_ns);
}

static struct process_image *begin_image(struct code_tracker *tracker, uint32_t pid,
                                         uint64_t time_ns, const struct process_image *origin)
{
    struct process_image *image = process_image_new(pid, time_ns, origin ? origin->root : NULL);
    image->is_target = origin && origin->is_target;
    image->earlier = latest_image(tracker, pid);
    end_image(tracker, image->earlier, time_ns);
    map_set_pointer(&tracker->images, pid, image);
    return image;
}

/* Images end in order, so this one is the earliest of its pid. */
static void drop_first_ended(struct code_tracker *tracker)
{
    struct process_image *image = tracker->first_ended;
    tracker->first_ended = image->next_ended;
    tracker->ended_count--;
    struct process_image *later = latest_image(tracker, image->pid);
    if (later == image)
        map_set(&tracker->images, image->pid, 0);
    for (; later; later = later->earlier)
        if (later->earlier == image)
            later->earlier = NULL;
    process_runtimes_free(image);
    process_image_free(image, &tracker->store);
}

/* Finds the processes whose exit was lost, or never reported. */
static void sweep(struct code_tracker *tracker)
{
    const uint64_t now_ns = clock_now_ns();
    if (now_ns < tracker->swept_ns + SWEEP_INTERVAL_NS)
        return;
    tracker->swept_ns = now_ns;
    for (size_t i = 0; i < tracker->images.capacity; i++) {
        struct process_image *image = image_in_slot(tracker, i);
        if (image && image->end_ns == UINT64_MAX && !process_exists(image->pid))
            end_process(tracker, image, now_ns);
    }
}

static void drop_old_images(struct code_tracker *tracker, uint64_t time_ns)
{
    sweep(tracker);
    time_ns = min_u64(time_ns, tracker->store.drained_ns);
    while (tracker->first_ended) {
        const bool crowded = tracker->store.modules.count > CROWDED_MODULE_COUNT;
        if (tracker->ended_count <= (crowded ? CROWDED_ENDED_IMAGE_LIMIT : ENDED_IMAGE_LIMIT) &&
            sub_or_zero(time_ns, tracker->first_ended->end_ns) <= LATE_STACK_LIMIT_NS)
            return;
        drop_first_ended(tracker);
    }
}

static void write_mapping(const struct code_tracker *tracker, const struct process_image *image,
                          const struct mapping *mapping)
{
    if (!mapping || !image->is_target)
        return;
    const struct event event = {.time_ns = mapping->start_ns,
                                .tid = image->pid,
                                .cpu = CPU_UNKNOWN,
                                .kind = EVENT_MAP,
                                .map = {.address = mapping->address,
                                        .size_bytes = mapping->size_bytes,
                                        .offset = mapping->offset,
                                        .module = mapping->module}};
    capture_add_event(tracker->store.capture, &event);
}

/* Gives what process_image_map does. */
static const struct mapping *add_mapping(struct code_tracker *tracker, struct process_image *image,
                                         const struct code_mapping *reported, uint64_t since_ns)
{
    const struct mapping *mapping =
        process_image_map(image, &tracker->store, reported, &tracker->losses, since_ns);
    if (mapping)
        process_runtimes_note(&tracker->runtimes, image, mapping);
    return mapping;
}

static void inherit(struct code_tracker *tracker, struct process_image *image,
                    const struct process_image *parent)
{
    process_image_inherit(image, parent, &tracker->store);
    process_runtimes_inherit(&tracker->runtimes, image, parent);
}

/* A process at a moment. */
struct code_lookup {
    struct code_tracker *tracker;
    struct process_image *image;
    uint64_t time_ns;
    struct mapping last;        /* of the previous frame, which the next one mostly shares */
    struct unwind_table *table; /* of `last` */
};

static void take_proc_mapping(void *context, struct code_mapping *mapping)
{
    const struct code_lookup *since = context;
    if (strcmp(mapping->path, "[vsyscall]") == 0) /* emulated: nothing runs there */
        return;
    mapping->time_ns = since->image->read_ns;
    write_mapping(since->tracker, since->image,
                  add_mapping(since->tracker, since->image, mapping, since->time_ns));
}

/*
 * /proc tells what is mapped now. Code at an address that no record has told of counts as mapped
 * from `since_ns`, but not from before the end of a loss, in which anything may have been there.
 */
static void read_proc(struct code_tracker *tracker, struct process_image *image, uint64_t since_ns)
{
    if (image->is_unread)
        process_root_update(&image->root, image->pid);
    image->is_unread = image->awaits_exec = false;
    image->read_ns = image->checked_ns = clock_now_ns();
    since_ns = max_u64(since_ns, mapping_losses_end_ns(&tracker->losses, image->read_ns));
    process_each_mapping(
        image->pid, take_proc_mapping,
        &(struct code_lookup){.tracker = tracker, .image = image, .time_ns = since_ns});
}

/* Whether reading /proc may tell what lost records would have. */
static bool is_stale(const struct code_tracker *tracker, const struct process_image *image,
                     uint64_t at_ns)
{
    return image->end_ns == UINT64_MAX && !image->is_unread &&
           mapping_losses_end_ns(&tracker->losses, at_ns) > image->checked_ns;
}

static void read_if_unread(struct code_tracker *tracker, struct process_image *image)
{
    if (image && image->is_unread && image->end_ns == UINT64_MAX)
        read_proc(tracker, image, 0);
}

static struct process_image *begin_target(struct code_tracker *tracker, uint32_t pid)
{
    struct process_image *image = begin_image(tracker, pid, 0, NULL);
    image->is_target = true;
    image->read_ns = clock_now_ns();
    return image;
}

void code_tracker_follow_lazily(struct code_tracker *tracker, uint32_t pid)
{
    if (is_live_target(latest_image(tracker, pid)))
        return;
    struct process_image *image = begin_target(tracker, pid);
    image->is_unread = true;
    if (tracker->store.keeps_code)
        read_if_unread(tracker, image);
    TELL_LISTENERS(tracker, on_process, pid, 0, image->read_ns);
}

void code_tracker_follow(struct code_tracker *tracker, uint32_t pid)
{
    code_tracker_follow_lazily(tracker, pid);
    read_if_unread(tracker, latest_image(tracker, pid));
}

void code_tracker_follow_from_exec(struct code_tracker *tracker, uint32_t pid)
{
    struct process_image *image = begin_target(tracker, pid);
    image->awaits_exec = true;
    process_root_update(&image->root, pid);
}

void code_tracker_unfollow(struct code_tracker *tracker, uint32_t pid, uint64_t time_ns)
{
    struct process_image *old = latest_image(tracker, pid);
    if (!is_live_target(old))
        return;
    end_process(tracker, old, time_ns);
    struct process_image *image = begin_image(tracker, pid, time_ns, old);
    image->is_target = false;
    inherit(tracker, image, old);
}

bool code_tracker_is_target(const struct code_tracker *tracker, uint32_t pid, uint64_t time_ns)
{
    const struct process_image *image = image_at(tracker, pid, time_ns);
    return time_ns == UINT64_MAX ? is_live_target(image)
                                 : image && image->is_target && !image->awaits_exec;
}

void code_tracker_list_targets(const struct code_tracker *tracker, struct id_list *pids)
{
    for (size_t i = 0; i < tracker->images.capacity; i++)
        if (is_live_target(image_in_slot(tracker, i)))
            *vec_add(pids) = image_in_slot(tracker, i)->pid;
}

void code_tracker_follow_children(struct code_tracker *tracker)
{
    tracker->follows_children = true;
}

void code_tracker_listen(struct code_tracker *tracker, struct target_listener listener)
{
    *vec_add(&tracker->listeners) = listener;
}

void code_tracker_listen_to_runtimes(struct code_tracker *tracker, struct runtime_listener listener)
{
    *vec_add(&tracker->runtimes.listeners) = listener;
    for (size_t i = 0; i < tracker->images.capacity; i++)
        if (image_in_slot(tracker, i))
            process_runtimes_announce(image_in_slot(tracker, i), &listener);
}

void code_tracker_unlisten(struct code_tracker *tracker, const void *context)
{
    size_t kept = 0;
    vec_foreach(listener, &tracker->listeners)
        if (listener->context != context)
            tracker->listeners.items[kept++] = *listener;
    tracker->listeners.count = kept;
    kept = 0;
    vec_foreach(listener, &tracker->runtimes.listeners)
        if (listener->context != context)
            tracker->runtimes.listeners.items[kept++] = *listener;
    tracker->runtimes.listeners.count = kept;
}

static void keep_unfollowed(struct code_tracker *tracker, const struct code_mapping *mapping)
{
    struct code_mapping *kept =
        &tracker->unfollowed[tracker->unfollowed_count++ % UNFOLLOWED_LIMIT];
    free((void *)kept->path);
    *kept = *mapping;
    kept->path = mapping->path ? xstrdup(mapping->path) : NULL;
}

void code_tracker_map(struct code_tracker *tracker, const struct code_mapping *mapping)
{
    struct process_image *image = image_at(tracker, mapping->pid, mapping->time_ns);
    if (!image) {
        keep_unfollowed(tracker, mapping);
        return;
    }
    write_mapping(tracker, image, add_mapping(tracker, image, mapping, mapping->time_ns));
    if (image->is_target)
        TELL_LISTENERS(tracker, on_mapping, mapping);
}

/*
 * A process that wakes a target or is in its way may have changed its code, or be gone, by the
 * time that we see its first stack.
 */
static void recall_mappings(struct code_tracker *tracker, struct process_image *image)
{
    size_t first = tracker->unfollowed_count;
    for (; first > sub_or_zero(tracker->unfollowed_count, UNFOLLOWED_LIMIT); first--) {
        const struct code_mapping *kept = &tracker->unfollowed[(first - 1) % UNFOLLOWED_LIMIT];
        if (kept->pid == image->pid && !kept->path)
            break;
    }
    for (size_t i = first; i < tracker->unfollowed_count; i++) {
        const struct code_mapping *kept = &tracker->unfollowed[i % UNFOLLOWED_LIMIT];
        if (kept->pid == image->pid)
            add_mapping(tracker, image, kept, kept->time_ns);
    }
}

void code_tracker_fork(struct code_tracker *tracker, uint32_t parent_pid, uint32_t child_pid,
                       uint64_t time_ns)
{
    if (parent_pid == child_pid) /* a thread */
        return;
    struct process_image *parent = image_at(tracker, parent_pid, time_ns);
    struct process_image *known = latest_image(tracker, child_pid);
    if (parent && parent->is_target && tracker->follows_children) {
        read_if_unread(tracker, parent);
        end_process(tracker, known, time_ns);
        /* No EVENT_MAP: whoever reads the capture gives a child its parent's mappings. */
        inherit(tracker, begin_image(tracker, child_pid, time_ns, parent), parent);
        TELL_LISTENERS(tracker, on_process, child_pid, parent_pid, time_ns);
    } else if (known && known->read_ns < time_ns) {
        /* The pid was reused by a process that is not followed. */
        end_process(tracker, known, time_ns);
        begin_image(tracker, child_pid, time_ns, NULL);
    } else if (!known) {
        keep_unfollowed(tracker, &(struct code_mapping){.time_ns = time_ns, .pid = child_pid});
    }
    drop_old_images(tracker, time_ns);
}

void code_tracker_exec(struct code_tracker *tracker, uint32_t pid, uint64_t time_ns)
{
    const struct process_image *old = latest_image(tracker, pid);
    if (!old)
        return;
    if (begin_image(tracker, pid, time_ns, old)->is_target)
        TELL_LISTENERS(tracker, on_exec, pid, time_ns);
    drop_old_images(tracker, time_ns);
}

void code_tracker_exit(struct code_tracker *tracker, uint32_t pid, uint64_t time_ns)
{
    struct process_image *image = latest_image(tracker, pid);
    if (!image)
        return;
    /* A leader may exit before its threads do. The sweep finds such a process later. */
    if (time_ns >= image->start_ns && !process_has_other_threads(pid))
        end_process(tracker, image, time_ns);
    drop_old_images(tracker, time_ns);
}

void code_tracker_lose(struct code_tracker *tracker, uint64_t start_ns, uint64_t end_ns)
{
    mapping_losses_add(&tracker->losses, (struct mapping_loss){start_ns, end_ns});
    vec_foreach(listener, &tracker->listeners)
        if (listener->on_loss)
            listener->on_loss(listener->context);
}

/* Bystanders may be many, so each of those is read only when it next has a stack. */
void code_tracker_recover(struct code_tracker *tracker)
{
    for (size_t i = 0; i < tracker->images.capacity; i++) {
        struct process_image *image = image_in_slot(tracker, i);
        if (image && image->is_target && is_stale(tracker, image, UINT64_MAX))
            read_proc(tracker, image, image->start_ns);
    }
}

static struct code_lookup begin_lookup(struct code_tracker *tracker, uint32_t pid, uint64_t time_ns)
{
    drop_old_images(tracker, time_ns);
    struct process_image *image = image_at(tracker, pid, time_ns);
    read_if_unread(tracker, image);
    if (!image) {
        image = begin_image(tracker, pid, 0, NULL);
        recall_mappings(tracker, image);
        read_proc(tracker, image, 0);
    } else if (is_stale(tracker, image, time_ns)) {
        read_proc(tracker, image, image->start_ns);
    }
    return (struct code_lookup){.tracker = tracker, .image = image, .time_ns = time_ns};
}

/*
 * No record tells of what a bystander inherited, or of an mremap. Reading /proc holds up the
 * process's own mmap calls, so it is done ever more rarely while it does not help.
 */
static const struct mapping *find_in_proc(const struct code_lookup *lookup, uint64_t address)
{
    struct process_image *image = lookup->image;
    if (image->end_ns != UINT64_MAX || lookup->time_ns < image->read_ns + image->reread_pause_ns)
        return NULL;
    read_proc(lookup->tracker, image, lookup->time_ns);
    const struct mapping *mapping = address_space_at(&image->space, address, lookup->time_ns);
    image->reread_pause_ns =
        mapping ? 0 : min_u64(2 * image->reread_pause_ns + NS_PER_MS, REREAD_PAUSE_LIMIT_NS);
    return mapping;
}

static bool find_mapping(struct code_lookup *lookup, uint64_t address, bool is_guess)
{
    const struct mapping *mapping =
        address_space_at(&lookup->image->space, address, lookup->time_ns);
    if (!mapping && !is_guess) {
        lookup->last = (struct mapping){0}; /* reading /proc may evict its module */
        mapping = find_in_proc(lookup, address);
    }
    if (!mapping || mapping_is_in_doubt(mapping, &lookup->tracker->losses, lookup->time_ns))
        return false;
    lookup->last = *mapping;
    lookup->table =
        module_unwind_table(module_store_get(&lookup->tracker->store, mapping->module)->module);
    return true;
}

static bool find_code(void *context, uint64_t address, bool is_guess, struct unwind_code *code)
{
    struct code_lookup *lookup = context;
    const struct mapping *last = &lookup->last;
    if (address - last->address >= last->size_bytes && !find_mapping(lookup, address, is_guess))
        return false;
    *code = (struct unwind_code){
        {.module = last->module, .offset = mapping_offset_of(last, address)}, lookup->table};
    return true;
}

struct unwind_result code_tracker_unwind(struct code_tracker *tracker,
                                         const struct thread_stack *stack, struct location *frames,
                                         size_t capacity)
{
    struct code_lookup lookup = begin_lookup(tracker, stack->pid, stack->time_ns);
    const struct code_finder finder = {find_code, &lookup};
    const struct unwind_result result =
        lookup.image->runtimes ? process_runtimes_unwind(&tracker->runtimes, lookup.image, stack,
                                                         &finder, frames, capacity)
                               : unwind(stack->copy, &finder, frames, capacity);
    module_store_use(&tracker->store, frames, result.count);
    return result;
}

struct location code_tracker_locate(struct code_tracker *tracker, uint32_t pid, uint64_t time_ns,
                                    uint64_t address)
{
    struct code_lookup lookup = begin_lookup(tracker, pid, time_ns);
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

void code_tracker_note_drained(struct code_tracker *tracker, uint64_t time_ns)
{
    tracker->store.drained_ns = time_ns;
}

void code_tracker_keep_code(struct code_tracker *tracker)
{
    tracker->store.keeps_code = true;
}

void code_tracker_write_mappings(struct code_tracker *tracker)
{
    for (size_t i = 0; i < tracker->images.capacity; i++) {
        for (const struct process_image *image = image_in_slot(tracker, i); image;
             image = image->earlier) {
            vec_foreach(mapping, &image->space)
                write_mapping(tracker, image, mapping);
        }
    }
}

void code_tracker_save(struct code_tracker *tracker, bool with_code)
{
    module_store_save(&tracker->store, with_code);
}
