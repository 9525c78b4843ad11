#include "record/source/copier.h"

#include "base/threads.h"
#include "base/vec.h"
#include "record/source/time_slice.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#define POOL_BYTES (128 * MIB)
#define HIGH_NICE (-20)
#define TICK_NS (50 * NS_PER_MS)
/* A worker that has not ended its round by then gets its own priority back, for that round. */
#define PATIENCE_NS (100 * NS_PER_MS)
/* A worker that is this late has no CPU to itself, and may use the targets' idle time too. */
#define CROWDED_AFTER_NS (20 * NS_PER_MS)
#define CROWDED_FOR_NS (10 * NS_PER_S)
#define SHORT_PATIENCE_NS (10 * NS_PER_MS)
/* Faulting a block in costs several times its copy, so pages stay until copying has ended. */
#define KEEP_PAGES_NS NS_PER_S
#define TRIMMED_BLOCKS_PER_TICK 4

struct watched_ring {
    struct copied_ring ring;
    uint64_t copied; /* in this tick */
};

struct copier {
    struct spool_pool pool;
    VEC(struct watched_ring) rings;
    pthread_mutex_t rings_lock; /* the copier never waits for it, as the worker may be starved */
    int epoll_fd;
    int wake_fd; /* eventfds, for the worker */
    int quit_fd; /* and for the copier */
    bool has_thread;
    pthread_t thread;
    uint64_t last_copy_ns;

    pid_t worker;
    bool is_urgent;
    int low_policy;
    int own_policy; /* these three as the worker came to us */
    int own_nice;
    cpu_set_t own_cpus;

    uint64_t due_ns;     /* both threads use these four */
    uint64_t late_ns;    /* when the worker should long have ended its round */
    uint64_t crowded_ns; /* when it last had not */
    bool is_raised;

    cpu_set_t preferred_cpus; /* the worker's alone */
    uint64_t impatient_until_ns;
    struct time_slice slice;
    bool uses_all_cpus;
};

void copier_give_way(struct copier *copier)
{
    if (copier && (copier->is_urgent || !__atomic_load_n(&copier->is_raised, __ATOMIC_RELAXED)))
        time_slice_check(&copier->slice);
}

static void before_batch(struct spool_pool *pool)
{
    copier_give_way(CONTAINER_OF(pool, struct copier, pool));
}

struct copier *copier_new(int epoll_fd)
{
    struct copier *copier = xcalloc(1, sizeof(*copier));
    spool_pool_init(&copier->pool, POOL_BYTES);
    copier->pool.before_batch = before_batch;
    pthread_mutex_init(&copier->rings_lock, NULL);
    copier->epoll_fd = epoll_fd;
    copier->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    copier->quit_fd = eventfd(0, EFD_CLOEXEC);
    copier->is_raised = true;
    return copier;
}

void copier_free(struct copier *copier)
{
    if (!copier)
        return;
    copier_stop(copier);
    close(copier->wake_fd);
    close(copier->quit_fd);
    spool_pool_fini(&copier->pool);
    vec_fini(&copier->rings);
    free(copier);
}

void copier_add(struct copier *copier, struct copied_ring ring)
{
    if (!copier)
        return;
    ring.spool->pool = &copier->pool;
    pthread_mutex_lock(&copier->rings_lock);
    *vec_add(&copier->rings) = (struct watched_ring){.ring = ring};
    pthread_mutex_unlock(&copier->rings_lock);
}

void copier_remove(struct copier *copier, const struct spool *spool)
{
    if (!copier)
        return;
    pthread_mutex_lock(&copier->rings_lock);
    for (size_t i = 0; i < copier->rings.count; i++)
        if (copier->rings.items[i].ring.spool == spool)
            copier->rings.items[i] = copier->rings.items[--copier->rings.count];
    pthread_mutex_unlock(&copier->rings_lock);
}

/* A real-time policy, or any other that the user has chosen for us, is left alone. */
static void set_worker(const struct copier *copier, int policy, const cpu_set_t *cpus)
{
    if (copier->own_policy == SCHED_OTHER)
        sched_setscheduler(copier->worker, policy, &(struct sched_param){0});
    sched_setaffinity(copier->worker, sizeof(*cpus), cpus);
}

void copier_hurry(struct copier *copier)
{
    set_worker(copier, copier->own_policy, &copier->own_cpus);
    __atomic_store_n(&copier->is_raised, true, __ATOMIC_SEQ_CST);
}

/* The rings wake the worker when a quarter full, so one that keeps up is never copied for. */
static void copy_filling_rings(struct copier *copier)
{
    struct time_slice slice = time_slice_begin();
    vec_foreach(watched, &copier->rings) {
        struct spool *spool = watched->ring.spool;
        uint64_t left = spool_ring_fill(spool);
        if (left <= spool->ring_size / 8 * 3)
            continue;
        copier->last_copy_ns = clock_now_ns();
        if (watched->ring.is_rationed)
            left = min_u64(left, sub_or_zero(spool->ring_size, watched->copied));
        for (uint64_t moved; left && (moved = spool_spill(spool));) {
            left = sub_or_zero(left, moved);
            watched->copied += moved;
            time_slice_check(&slice);
        }
    }
}

static void start_tick(struct copier *copier, uint64_t now_ns)
{
    vec_foreach(watched, &copier->rings)
        watched->copied = 0;
    uint32_t left = now_ns > copier->last_copy_ns + KEEP_PAGES_NS ? TRIMMED_BLOCKS_PER_TICK : 0;
    while (left && spool_pool_trim(&copier->pool))
        left--;
}

static bool is_ring(const struct copier *copier, int fd)
{
    vec_foreach(watched, &copier->rings)
        if (watched->ring.fd == fd)
            return true;
    return false;
}

static int timeout_ms(uint64_t duration_ns)
{
    return (int)((duration_ns + NS_PER_MS - 1) / NS_PER_MS);
}

/* Raising a starved worker delays someone, so it first gets the idle time of every CPU. */
static void spread_if_late(struct copier *copier, uint64_t now_ns)
{
    if (now_ns < __atomic_load_n(&copier->late_ns, __ATOMIC_RELAXED))
        return;
    __atomic_store_n(&copier->crowded_ns, now_ns, __ATOMIC_RELAXED);
    sched_setaffinity(copier->worker, sizeof(copier->own_cpus), &copier->own_cpus);
}

static void *run(void *context)
{
    struct copier *copier = context;
    pthread_setname_np(pthread_self(), "ht-copier");
    setpriority(PRIO_PROCESS, 0, HIGH_NICE);
    for (uint64_t now_ns = clock_now_ns(), tick_ns = now_ns + TICK_NS;;) {
        const uint64_t due_ns = __atomic_load_n(&copier->due_ns, __ATOMIC_RELAXED);
        const uint64_t until_ns = due_ns > now_ns ? min_u64(due_ns, tick_ns) : tick_ns;
        struct epoll_event ready[64];
        const int count = epoll_wait(copier->epoll_fd, ready, ARRAY_SIZE(ready),
                                     timeout_ms(sub_or_zero(until_ns, clock_now_ns())));
        now_ns = clock_now_ns();
        bool is_needed = now_ns >= __atomic_load_n(&copier->due_ns, __ATOMIC_RELAXED);
        for (int i = 0; i < count; i++)
            if (ready[i].data.fd == copier->quit_fd)
                return NULL;
        const bool has_rings = pthread_mutex_trylock(&copier->rings_lock) == 0;
        for (int i = 0; i < count; i++)
            is_needed |= !has_rings || !is_ring(copier, ready[i].data.fd);
        if (now_ns >= tick_ns) {
            tick_ns = now_ns + TICK_NS;
            if (has_rings)
                start_tick(copier, now_ns);
            spread_if_late(copier, now_ns);
        }
        if (count > 0)
            eventfd_write(copier->wake_fd, 1);
        if (is_needed)
            copier_hurry(copier);
        if (has_rings) {
            copy_filling_rings(copier);
            pthread_mutex_unlock(&copier->rings_lock);
        }
    }
}

int copier_start(struct copier *copier, bool is_urgent, struct error *error)
{
    copier->worker = gettid();
    copier->is_urgent = is_urgent;
    copier->own_policy = sched_getscheduler(0);
    copier->own_nice = getpriority(PRIO_PROCESS, 0);
    sched_getaffinity(0, sizeof(copier->own_cpus), &copier->own_cpus);
    copier->preferred_cpus = copier->own_cpus;
    copier->due_ns = copier->late_ns = UINT64_MAX;

    struct epoll_event quit = {.events = EPOLLIN, .data.fd = copier->quit_fd};
    copier->has_thread = copier->wake_fd >= 0 &&
                         epoll_ctl(copier->epoll_fd, EPOLL_CTL_ADD, copier->quit_fd, &quit) == 0 &&
                         thread_start(&copier->thread, run, copier);
    if (!copier->has_thread)
        return error_set(error, EAGAIN,
                         "cannot start the thread that copies the rings; raise `ulimit -n` and "
                         "`ulimit -u`");
    /* Without the right to raise a priority, there is no way back from SCHED_IDLE. */
    const bool may_raise = setpriority(PRIO_PROCESS, 0, HIGH_NICE) == 0;
    if (!is_urgent)
        setpriority(PRIO_PROCESS, 0, copier->own_nice);
    copier->low_policy = is_urgent ? SCHED_OTHER : may_raise ? SCHED_IDLE : SCHED_BATCH;
    return 0;
}

void copier_stop(struct copier *copier)
{
    if (!copier->has_thread)
        return;
    eventfd_write(copier->quit_fd, 1);
    pthread_join(copier->thread, NULL);
    copier->has_thread = false;
    copier_hurry(copier);
    setpriority(PRIO_PROCESS, 0, copier->own_nice);
}

static void lower_worker(struct copier *copier)
{
    if (copier->low_policy == SCHED_OTHER)
        return;
    const uint64_t crowded_ns = __atomic_load_n(&copier->crowded_ns, __ATOMIC_RELAXED);
    const bool is_crowded = crowded_ns && clock_now_ns() < crowded_ns + CROWDED_FOR_NS;
    if (__atomic_exchange_n(&copier->is_raised, false, __ATOMIC_SEQ_CST) ||
        is_crowded != copier->uses_all_cpus)
        set_worker(copier, copier->low_policy,
                   is_crowded ? &copier->own_cpus : &copier->preferred_cpus);
    copier->uses_all_cpus = is_crowded;
}

void copier_expect_early_work(struct copier *copier)
{
    if (copier)
        copier->impatient_until_ns = clock_now_ns() + PATIENCE_NS;
}

void copier_relax(struct copier *copier)
{
    __atomic_store_n(&copier->due_ns, clock_now_ns() + PATIENCE_NS, __ATOMIC_RELAXED);
    lower_worker(copier);
}

void copier_wait(struct copier *copier, uint64_t until_ns, uint64_t longest_ns)
{
    const uint64_t now_ns = clock_now_ns();
    const uint64_t patience_ns =
        now_ns < copier->impatient_until_ns ? SHORT_PATIENCE_NS : longest_ns + PATIENCE_NS;
    __atomic_store_n(&copier->due_ns, min_u64(until_ns, now_ns + patience_ns), __ATOMIC_RELAXED);
    __atomic_store_n(&copier->late_ns, now_ns + longest_ns + CROWDED_AFTER_NS, __ATOMIC_RELAXED);
    /* With news waiting, it may have been raised just for that. */
    eventfd_t count = 0;
    if (eventfd_read(copier->wake_fd, &count) == 0 || now_ns >= until_ns)
        return;
    lower_worker(copier);
    const uint64_t wait_ns = min_u64(longest_ns, sub_or_zero(until_ns, clock_now_ns()));
    if (poll(&(struct pollfd){.fd = copier->wake_fd, .events = POLLIN}, 1, timeout_ms(wait_ns)) > 0)
        eventfd_read(copier->wake_fd, &count);
    copier->slice = time_slice_begin();
}

void copier_prefer_cpus(struct copier *copier, const cpu_set_t *cpus)
{
    if (CPU_EQUAL(cpus, &copier->preferred_cpus))
        return;
    copier->preferred_cpus = *cpus;
    /* The next wait then lowers it again, onto these. */
    __atomic_store_n(&copier->is_raised, true, __ATOMIC_SEQ_CST);
}
