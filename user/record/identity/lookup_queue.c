#include "record/identity/lookup_queue.h"

#include "base/alloc.h"
#include "base/threads.h"
#include "trace/clock.h"

#include <sched.h>

#define PATIENCE_NS (200 * NS_PER_MS)
#define MAX_THREADS 8
#define WAITING_LIMIT_BYTES (8 * MIB)

struct lookup_list {
    struct lookup *first;
    struct lookup *last;
};

/* Whoever lets go of it last frees it, be that a thread that was stuck. */
struct lookup_queue {
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    pthread_cond_t is_idle;
    struct lookup_list waiting;
    struct lookup_list done;
    size_t waiting_bytes;
    uint32_t thread_count;
    bool is_closed;
    bool has_thread;        /* one that has not been left behind, namely: */
    pthread_t thread;       /* it alone takes lookups */
    uint64_t busy_since_ns; /* with its current lookup; or 0 */
};

static void push(struct lookup_list *list, struct lookup *lookup)
{
    lookup->next = NULL;
    *(list->first ? &list->last->next : &list->first) = lookup;
    list->last = lookup;
}

static struct lookup *pop(struct lookup_list *list)
{
    struct lookup *lookup = list->first;
    if (lookup)
        list->first = lookup->next;
    return lookup;
}

static void unlock_and_let_go(struct lookup_queue *queue)
{
    const bool is_last = queue->is_closed && !queue->thread_count;
    pthread_mutex_unlock(&queue->lock);
    if (!is_last)
        return;
    for (struct lookup *lookup; (lookup = pop(&queue->waiting)) || (lookup = pop(&queue->done));)
        lookup->free(lookup);
    free(queue);
}

static bool is_in_charge(const struct lookup_queue *queue)
{
    return !queue->is_closed && queue->has_thread && pthread_equal(queue->thread, pthread_self());
}

/* Not at SCHED_IDLE, as reading a command line holds a lock of that process. */
static void *work(void *context)
{
    struct lookup_queue *queue = context;
    pthread_setname_np(pthread_self(), "ht-names");
    thread_become_background();
    pthread_mutex_lock(&queue->lock);
    while (is_in_charge(queue)) {
        struct lookup *lookup = pop(&queue->waiting);
        queue->busy_since_ns = lookup ? clock_now_ns() : 0;
        if (!lookup) {
            pthread_cond_signal(&queue->is_idle);
            pthread_cond_wait(&queue->has_work, &queue->lock);
            continue;
        }
        queue->waiting_bytes -= lookup->size_bytes;
        pthread_mutex_unlock(&queue->lock);
        lookup->run(lookup);
        pthread_mutex_lock(&queue->lock);
        push(&queue->done, lookup);
    }
    queue->thread_count--;
    unlock_and_let_go(queue);
    return NULL;
}

static void keep_thread_going(struct lookup_queue *queue)
{
    if (queue->busy_since_ns && clock_now_ns() > queue->busy_since_ns + PATIENCE_NS) {
        queue->has_thread = false;
        queue->busy_since_ns = 0;
    }
    if (queue->has_thread || !queue->waiting.first || queue->thread_count == MAX_THREADS ||
        !thread_start(&queue->thread, work, queue))
        return;
    pthread_detach(queue->thread);
    queue->has_thread = true;
    queue->thread_count++;
}

/* The caller keeps off the targets' CPUs while it can. */
static void share_cpus(const struct lookup_queue *queue)
{
    cpu_set_t cpus;
    if (queue->has_thread && sched_getaffinity(0, sizeof(cpus), &cpus) == 0)
        pthread_setaffinity_np(queue->thread, sizeof(cpus), &cpus);
}

struct lookup_queue *lookup_queue_new(void)
{
    struct lookup_queue *queue = xmalloc(sizeof(*queue));
    *queue = (struct lookup_queue){.lock = PTHREAD_MUTEX_INITIALIZER,
                                   .has_work = PTHREAD_COND_INITIALIZER,
                                   .is_idle = PTHREAD_COND_INITIALIZER};
    return queue;
}

void lookup_queue_free(struct lookup_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->is_closed = true;
    pthread_cond_signal(&queue->has_work);
    unlock_and_let_go(queue);
}

void lookup_queue_add(struct lookup_queue *queue, struct lookup *lookup)
{
    pthread_mutex_lock(&queue->lock);
    if (queue->waiting_bytes + lookup->size_bytes > WAITING_LIMIT_BYTES) {
        lookup->free(lookup);
    } else {
        if (!queue->waiting.first)
            share_cpus(queue);
        queue->waiting_bytes += lookup->size_bytes;
        push(&queue->waiting, lookup);
        keep_thread_going(queue);
        pthread_cond_signal(&queue->has_work);
    }
    pthread_mutex_unlock(&queue->lock);
}

struct lookup *lookup_queue_take(struct lookup_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    keep_thread_going(queue);
    struct lookup *lookup = pop(&queue->done);
    pthread_mutex_unlock(&queue->lock);
    return lookup;
}

void lookup_queue_wait(struct lookup_queue *queue, uint64_t deadline_ns)
{
    pthread_mutex_lock(&queue->lock);
    share_cpus(queue);
    for (uint64_t now_ns; (now_ns = clock_now_ns()) < deadline_ns;) {
        keep_thread_going(queue);
        if (!queue->has_thread || (!queue->waiting.first && !queue->busy_since_ns))
            break;
        const uint64_t until_ns = min_u64(deadline_ns, now_ns + PATIENCE_NS / 4);
        const struct timespec until = {(time_t)(until_ns / NS_PER_S), (long)(until_ns % NS_PER_S)};
        pthread_cond_clockwait(&queue->is_idle, &queue->lock, CLOCK_MONOTONIC, &until);
    }
    pthread_mutex_unlock(&queue->lock);
}
