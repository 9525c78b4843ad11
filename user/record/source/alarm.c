#include "record/source/alarm.h"

#include "base/map.h"
#include "record/source/source.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* In place of a CPU's number, in the data of the thread's epoll events. */
#define QUIT UINT64_MAX

struct alarm {
    int epoll_fd;
    int wake_fd; /* an eventfd that wakes the recorder */
    int quit_fd;
    pthread_t thread;
    bool has_thread;
    struct trigger_hits hits;
    struct map overdue_since_ns; /* by tid: the start of its latest overdue wait or call */

    pthread_mutex_t lock; /* guards the rest */
    bool armed;
    struct source *to_freeze;
    uint64_t frozen_ns; /* or 0 */
};

static void freeze(struct alarm *alarm, uint16_t first_cpu)
{
    pthread_mutex_lock(&alarm->lock);
    if (alarm->armed && !alarm->frozen_ns) {
        if (alarm->to_freeze)
            alarm->to_freeze->ops->freeze(alarm->to_freeze, first_cpu);
        __atomic_store_n(&alarm->frozen_ns, clock_now_ns(), __ATOMIC_RELEASE);
        eventfd_write(alarm->wake_fd, 1);
    }
    pthread_mutex_unlock(&alarm->lock);
}

static void *wait_for_hits(void *context)
{
    struct alarm *alarm = context;
    /* If real-time is refused, a thread that has only slept still gets a CPU quickly. */
    const struct sched_param highest = {.sched_priority = sched_get_priority_max(SCHED_FIFO)};
    pthread_setschedparam(pthread_self(), SCHED_FIFO, &highest);
    pthread_setname_np(pthread_self(), "ht-alarm");
    for (;;) {
        struct epoll_event ready;
        if (epoll_wait(alarm->epoll_fd, &ready, 1, -1) != 1)
            continue;
        if (ready.data.u64 == QUIT)
            return NULL;
        /* A perf event hangs up when its thread exits, which is no hit. */
        if (ready.events & EPOLLIN)
            freeze(alarm, (uint16_t)ready.data.u64);
    }
}

static int watch(int epoll_fd, int fd, epoll_data_t data)
{
    struct epoll_event wanted = {.events = EPOLLIN | EPOLLET, .data = data};
    return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &wanted) == 0 ? 0 : -errno;
}

int alarm_watch_cpu(struct alarm *alarm, int fd, uint16_t cpu)
{
    return watch(alarm->epoll_fd, fd, (epoll_data_t){.u64 = cpu});
}

int alarm_watch(struct alarm *alarm, int fd)
{
    return alarm_watch_cpu(alarm, fd, CPU_UNKNOWN);
}

/* The thread takes no signals, which are the recorder's to read. */
static int start_thread(struct alarm *alarm)
{
    sigset_t all;
    sigset_t former;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &former);
    const int code = pthread_create(&alarm->thread, NULL, wait_for_hits, alarm);
    pthread_sigmask(SIG_SETMASK, &former, NULL);
    alarm->has_thread = code == 0;
    return -code;
}

int alarm_new(int epoll_fd, struct alarm **out, struct error *error)
{
    struct alarm *alarm = xcalloc(1, sizeof(*alarm));
    alarm->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    alarm->wake_fd = eventfd(0, EFD_CLOEXEC);
    alarm->quit_fd = eventfd(0, EFD_CLOEXEC);
    pthread_mutexattr_t inherits_priority;
    pthread_mutexattr_init(&inherits_priority);
    pthread_mutexattr_setprotocol(&inherits_priority, PTHREAD_PRIO_INHERIT);
    pthread_mutex_init(&alarm->lock, &inherits_priority);
    pthread_mutexattr_destroy(&inherits_priority);

    int result = watch(epoll_fd, alarm->wake_fd, (epoll_data_t){.fd = alarm->wake_fd});
    if (result || (result = watch(alarm->epoll_fd, alarm->quit_fd, (epoll_data_t){.u64 = QUIT})) ||
        (result = start_thread(alarm))) {
        alarm_free(alarm);
        return error_set(error, -result,
                         "cannot wait for triggers (%s); raise `ulimit -n` and `ulimit -u`",
                         strerror(-result));
    }
    *out = alarm;
    return 0;
}

void alarm_free(struct alarm *alarm)
{
    if (!alarm)
        return;
    if (alarm->has_thread) {
        eventfd_write(alarm->quit_fd, 1);
        pthread_join(alarm->thread, NULL);
    }
    close(alarm->epoll_fd);
    close(alarm->wake_fd);
    close(alarm->quit_fd);
    pthread_mutex_destroy(&alarm->lock);
    vec_fini(&alarm->hits.list);
    map_fini(&alarm->overdue_since_ns);
    free(alarm);
}

/* The recorder's loop may come upon a hit before the thread has run. */
void alarm_raise(struct alarm *alarm, const struct trigger_hit *hit)
{
    freeze(alarm, hit->has_cpu ? hit->cpu : CPU_UNKNOWN);
    *vec_add(&alarm->hits.list) = *hit;
}

void alarm_count_unlisted(struct alarm *alarm, uint64_t count)
{
    alarm->hits.unlisted_count += count;
}

/* What began earlier in that thread encloses the one that was reported. */
bool alarm_is_newly_overdue(struct alarm *alarm, uint32_t tid, uint64_t since_ns)
{
    if (since_ns <= map_get(&alarm->overdue_since_ns, tid))
        return false;
    map_set(&alarm->overdue_since_ns, tid, since_ns);
    return true;
}

static void reset(struct alarm *alarm, bool armed, struct source *to_freeze)
{
    pthread_mutex_lock(&alarm->lock);
    alarm->armed = armed;
    alarm->to_freeze = to_freeze;
    alarm->frozen_ns = 0;
    pthread_mutex_unlock(&alarm->lock);
}

void alarm_arm(struct alarm *alarm, struct source *to_freeze)
{
    reset(alarm, true, to_freeze);
}

void alarm_disarm(struct alarm *alarm)
{
    reset(alarm, false, NULL);
}

void alarm_take_hits(struct alarm *alarm, struct trigger_hits *into)
{
    vec_foreach(hit, &alarm->hits.list)
        *vec_add(&into->list) = *hit;
    into->unlisted_count += alarm->hits.unlisted_count;
    alarm->hits.list.count = alarm->hits.unlisted_count = 0;
}

uint64_t alarm_frozen_ns(const struct alarm *alarm)
{
    return __atomic_load_n(&alarm->frozen_ns, __ATOMIC_ACQUIRE);
}
