#include "analysis/index/disk_waits.h"

#include "analysis/index/places.h"
#include "model/limits.h"

/* From a request's completion to the wake-up that it causes in the same interrupt. */
#define WAKE_DELAY_NS (200 * NS_PER_US)
#define MAX_DISKS_SEARCHED 64
#define MAX_REQUESTS_SEARCHED 256
/* Requests that end after a sleep may have been in flight during it. */
#define LATER_REQUESTS 8
#define MAX_OWN_REQUESTS 4096
/* A device's cache has emptied by itself after this long. */
#define CACHED_FOR_NS NS_PER_S
/* 50 MB/s: no device takes longer to empty its cache. */
#define FLUSH_NS_PER_BYTE 20
/* What a limit has released is out of the disk after this long. */
#define LIMITED_FOR_NS NS_PER_S
#define WAIT_DEPTH 12

static const struct owned_requests *requests_of(const struct model_index *index,
                                                const struct thread *thread)
{
    return &index->disks.by_thread[index_id_of(index, thread)];
}

static struct window in_flight(const struct disk_request *request)
{
    return (struct window){request->submitted_ns, request->end_ns};
}

static const struct disk_request *last_to_end(const struct model_index *index,
                                              const struct thread *thread, struct window window)
{
    const struct owned_requests *requests = requests_of(index, thread);
    const size_t ended = vec_count_up_to(requests, end_ns, window.end_ns);
    return ended && requests->items[ended - 1].end_ns > window.start_ns
               ? requests->items[ended - 1].request
               : NULL;
}

/* Anyone's request, such as another thread's readahead, whose interrupt ended the sleep. */
static const struct disk_request *waking_request(const struct model *model,
                                                 const struct interval *sleep)
{
    if (sleep->context == CONTEXT_TASK || sleep->context == CONTEXT_TIMER || !sleep->woken_ns)
        return NULL;
    const struct disk_request *found = NULL;
    for (size_t i = 0; i < min_u64(model->disks.count, MAX_DISKS_SEARCHED); i++) {
        const struct disk *disk = &model->disks.items[i];
        const size_t ended = vec_count_up_to(&disk->requests, end_ns, sleep->woken_ns);
        const struct disk_request *last = ended ? &disk->requests.items[ended - 1] : NULL;
        if (last && last->cpu == sleep->waker_cpu &&
            sleep->woken_ns - last->end_ns < WAKE_DELAY_NS &&
            (!found || last->end_ns > found->end_ns))
            found = last;
    }
    return found;
}

/* A thread that waits for room in a disk's queue submits its request afterwards. */
static const struct disk_request *next_in_call(const struct disk_wait *wait, struct window asleep)
{
    const struct owned_requests *requests = requests_of(wait->index, wait->thread);
    const size_t next = vec_count_up_to(requests, end_ns, asleep.end_ns);
    const struct syscall *call = thread_syscall_at(wait->thread, asleep.start_ns);
    const uint64_t latest_ns = call ? call->end_ns : asleep.end_ns;
    const struct disk_request *request =
        next < requests->count ? requests->items[next].request : NULL;
    return request && !(request->flags & DISK_BY_KERNEL) &&
                   request->submitted_ns <= latest_ns + WAKE_DELAY_NS
               ? request
               : NULL;
}

/* The first hold of a limit on I/O or dirty pages that reaches into the window; or NULL. */
static const struct limit_hold *hold_within(const struct thread *thread, struct window window)
{
    const size_t next = vec_count_up_to(&thread->limits, window.end_ns, window.start_ns);
    const struct limit_hold *hold =
        next < thread->limits.count ? &thread->limits.items[next] : NULL;
    return hold && hold->window.start_ns < window.end_ns &&
                   limit_infos[hold->setting].kind != LIMIT_KIND_MEMORY
               ? hold
               : NULL;
}

static const struct disk *disk_of_hold(const struct model *model, const struct limit_hold *hold)
{
    for (size_t i = 0; hold && i < min_u64(model->disks.count, MAX_DISKS_SEARCHED); i++)
        if (model->disks.items[i].device == hold->device)
            return &model->disks.items[i];
    return NULL;
}

struct disk_wait disk_wait_of(const struct model_index *index, const struct thread *thread,
                              const struct interval *sleep, struct window window)
{
    struct disk_wait wait = {.index = index, .thread = thread, .window = window};
    if (!index->disks.by_thread)
        return wait;
    if (sleep->context == CONTEXT_TASK && sleep->waker != THREAD_NONE &&
        index_thread(index, sleep->waker)->is_kernel_thread)
        wait.helper = index_thread(index, sleep->waker);
    const struct window asleep = sleep_window(thread, sleep);
    wait.request = last_to_end(index, thread, asleep);
    if (!wait.request && wait.helper)
        wait.request = last_to_end(index, wait.helper, asleep);
    if (!wait.request)
        wait.request = waking_request(index->model, sleep);
    if (!wait.request)
        wait.request = next_in_call(&wait, asleep);
    wait.disk = wait.request ? &index->model->disks.items[wait.request->disk]
                             : disk_of_hold(index->model, hold_within(thread, asleep));
    wait.is_limited = hold_within(
        thread, (struct window){sub_or_zero(asleep.start_ns, LIMITED_FOR_NS), asleep.end_ns});
    return wait;
}

/* ---- Queue and service ---- */

/* The length of a union of windows, which are added latest end first. */
struct coverage {
    struct window rest; /* what later ones can still add to */
    uint64_t covered_ns;
};

static void cover(struct coverage *coverage, struct window window)
{
    const struct window added = window_clip(window, coverage->rest);
    coverage->covered_ns += window_ns(added);
    if (window_ns(added))
        coverage->rest.end_ns = added.start_ns;
}

static struct disk_times times_of_owner(const struct disk_wait *wait, const struct thread *owner)
{
    const struct owned_requests *requests = requests_of(wait->index, owner);
    const size_t first = vec_count_up_to(requests, end_ns, wait->window.start_ns);
    const size_t end = min_u64(
        vec_count_up_to(requests, end_ns, wait->window.end_ns) + LATER_REQUESTS, requests->count);
    struct coverage open = {wait->window, 0}, served = open;
    for (size_t i = min_u64(end, first + MAX_OWN_REQUESTS); i-- > first;) {
        const struct disk_request *request = requests->items[i].request;
        if (request->disk != wait->request->disk)
            continue;
        cover(&open, in_flight(request));
        cover(&served, (struct window){request->issued_ns, request->end_ns});
    }
    return (struct disk_times){served.covered_ns, open.covered_ns - served.covered_ns};
}

static struct disk_times times_of_request(const struct disk_request *request, struct window window)
{
    return (struct disk_times){
        window_ns(window_clip((struct window){request->issued_ns, request->end_ns}, window)),
        window_ns(window_clip((struct window){request->submitted_ns, request->issued_ns}, window))};
}

/* The queue is full, or the kernel rations it: there is no request yet. */
static bool waits_for_room(const struct stack *kernel)
{
    static const char *const waits[] = {"blk_mq_get_tag", "rq_qos_wait", "ioc_rqos_throttle", NULL};
    return stack_find(kernel, WAIT_DEPTH, waits) != NULL;
}

struct disk_times disk_wait_times(const struct disk_wait *wait, const struct interval *sleep)
{
    if (!wait->request)
        return (struct disk_times){0};
    struct disk_times times = times_of_owner(wait, wait->thread);
    if (!times.service_ns && !times.queue_ns && wait->request->owner != THREAD_NONE) {
        const struct thread *owner = index_thread(wait->index, wait->request->owner);
        times = owner == wait->helper ? times_of_owner(wait, owner)
                                      : times_of_request(wait->request, wait->window);
    }
    if (index_stack_is(wait->index, place_sampled_at_wait(wait->thread, sleep).kernel,
                       waits_for_room))
        times.queue_ns = window_ns(wait->window) - times.service_ns;
    return times;
}

/* ---- The disk's work ---- */

/* The index of the first request whose data the flush may have had to write. */
static size_t first_cached(const struct disk *disk, const struct disk_request *flush, size_t limit)
{
    size_t first = vec_count_up_to(&disk->requests, end_ns, flush->submitted_ns);
    uint64_t since_ns = sub_or_zero(flush->submitted_ns, CACHED_FOR_NS);
    for (; limit && first && disk->requests.items[first - 1].end_ns > since_ns; limit--, first--)
        if (disk->requests.items[first - 1].flags & DISK_FLUSHES)
            since_ns = max_u64(since_ns, disk->requests.items[first - 1].issued_ns);
    return first;
}

struct disk_walk disk_walk_start(const struct disk_wait *wait, size_t limit)
{
    const struct disk *disk = wait->disk;
    const struct window window = wait->window;
    size_t first = vec_count_up_to(&disk->requests, end_ns, window.start_ns);
    if (wait->request && wait->request->flags & DISK_FLUSHES &&
        is_most_of(window_ns(window_clip(in_flight(wait->request), window)), window_ns(window)))
        first = min_u64(first,
                        first_cached(disk, wait->request, min_u64(limit, MAX_REQUESTS_SEARCHED)));
    const size_t total =
        vec_count_up_to(&disk->requests, end_ns, window.end_ns + window_ns(window)) - first;
    return (struct disk_walk){
        .wait = wait, .first = first, .total = total, .steps = min_u64(total, limit)};
}

static bool is_made_for(const struct disk_wait *wait, const struct disk_request *request)
{
    if (request->owner == THREAD_NONE)
        return false;
    const struct thread *owner = index_thread(wait->index, request->owner);
    return owner == wait->thread || (owner == wait->helper && !request->file) ||
           (owner->is_kernel_thread && request->flags & DISK_WAS_HELD && wait->is_limited);
}

bool disk_walk_next(struct disk_walk *walk)
{
    const struct window window = walk->wait->window;
    while (walk->step < walk->steps) {
        const struct window group =
            window_nth((struct window){0, walk->total}, walk->step++, walk->steps);
        const struct disk_request *request =
            &walk->wait->disk->requests.items[walk->first + window_pick_ns(group)];
        const uint64_t overlap_ns = window_ns(window_clip(in_flight(request), window));
        const bool was_cached = request->end_ns <= window.start_ns &&
                                request->flags & DISK_WRITES && request->size_bytes;
        if (!overlap_ns && !was_cached)
            continue;
        walk->request = request;
        walk->is_own = is_made_for(walk->wait, request);
        walk->count = window_ns(group) * request->weight;
        walk->size_bytes = walk->count * request->size_bytes;
        walk->busy_ns =
            was_cached ? walk->size_bytes * FLUSH_NS_PER_BYTE : walk->count * overlap_ns;
        if (request->end_ns > window.end_ns) /* the disk did only some of it meanwhile */
            walk->size_bytes = window_share(walk->size_bytes, in_flight(request), window);
        return true;
    }
    return false;
}
