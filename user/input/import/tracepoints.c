#include "input/import/tracepoints.h"

#include "arch/x86_64/syscall.h"

#include <string.h>

/* Of common_flags. */
#define FLAG_HARDIRQ 0x08
#define FLAG_SOFTIRQ 0x10
#define FLAG_NMI 0x40
#define COMM_LENGTH 15

static const char *after(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

/* A tracepoint is named after the kernel's function, which is not always the call's name. */
static int32_t number_of_function(const char *name)
{
    static const char *const renamed[][2] = {{"newstat", "stat"},        {"newlstat", "lstat"},
                                             {"newfstat", "fstat"},      {"newuname", "uname"},
                                             {"sendfile64", "sendfile"}, {"umount", "umount2"}};
    for (size_t i = 0; i < ARRAY_SIZE(renamed); i++)
        if (strcmp(name, renamed[i][0]) == 0)
            return syscall_number(ABI_X86_64, renamed[i][1]);
    return syscall_number(ABI_X86_64, name);
}

enum tracepoint_kind tracepoint_kind_of(const char *event_name, uint32_t *number)
{
    static const char *const names[] = {
        [TRACEPOINT_SWITCH] = "sched:sched_switch",
        [TRACEPOINT_WAKING] = "sched:sched_waking",
        [TRACEPOINT_WAKEUP] = "sched:sched_wakeup",
        [TRACEPOINT_WAKEUP_NEW] = "sched:sched_wakeup_new",
        [TRACEPOINT_MIGRATE] = "sched:sched_migrate_task",
        [TRACEPOINT_FORK] = "sched:sched_process_fork",
        [TRACEPOINT_EXEC] = "sched:sched_process_exec",
        [TRACEPOINT_EXIT] = "sched:sched_process_exit",
        [TRACEPOINT_RENAME] = "task:task_rename",
        [TRACEPOINT_RAW_ENTER] = "raw_syscalls:sys_enter",
        [TRACEPOINT_RAW_EXIT] = "raw_syscalls:sys_exit",
    };
    for (enum tracepoint_kind kind = TRACEPOINT_SWITCH; kind < ARRAY_SIZE(names); kind++)
        if (strcmp(event_name, names[kind]) == 0)
            return kind;
    const char *entered = after(event_name, "syscalls:sys_enter_");
    const char *call = entered ? entered : after(event_name, "syscalls:sys_exit_");
    const int32_t found = call ? number_of_function(call) : -1;
    if (found < 0)
        return TRACEPOINT_OTHER;
    *number = (uint32_t)found;
    return entered ? TRACEPOINT_NAMED_ENTER : TRACEPOINT_NAMED_EXIT;
}

/* Many versions of perf print today's bits with the letters of 2010: x for P, and W for I. */
enum thread_state tracepoint_state_of_letters(const char *letters)
{
    switch (letters[0]) {
    case 'R':
        return THREAD_RUNNABLE;
    case 'S':
        return THREAD_SLEEPING;
    case 'D':
        return memchr(letters, 'N', strcspn(letters, " ")) ? THREAD_IDLE : THREAD_UNINTERRUPTIBLE;
    case 'I':
    case 'W':
        return THREAD_IDLE;
    case 'T':
        return THREAD_STOPPED;
    case 't':
        return THREAD_TRACED;
    case 'P':
    case 'x':
        return THREAD_PARKED;
    case 'X':
    case 'Z':
        return THREAD_DEAD;
    default:
        return THREAD_UNKNOWN;
    }
}

enum thread_state tracepoint_state_of_bits(uint64_t bits)
{
    const uint8_t reported = (uint8_t)bits; /* the next bit marks a preemption */
    return reported ? tracepoint_state_of_letters((char[]){"SDTtXZPI"[__builtin_ctz(reported)], 0})
                    : THREAD_RUNNABLE;
}

void tracepoint_feed_expect(struct tracepoint_feed *feed, enum tracepoint_kind kind)
{
    feed->kinds |= UINT32_C(1) << kind;
}

void tracepoint_feed_learn(struct tracepoint_feed *feed, uint32_t root_tid, uint32_t pid,
                           uint32_t tid)
{
    if (!tid_is_thread(root_tid) || tid == TID_UNKNOWN)
        return;
    if (!feed->translates && tid != root_tid)
        memset(feed->recent, 0, sizeof(feed->recent));
    feed->recent[root_tid % FEED_RECENT_TASKS].task = NULL;
    feed->translates |= tid != root_tid;
    if (tid)
        map_set(&feed->local_tids, root_tid, (uint64_t)pid << 32 | tid);
    else if (!map_get(&feed->local_tids, root_tid))
        map_set(&feed->local_tids, root_tid, root_tid | FOREIGN_ID_BASE);
}

/* pid << 32 | tid, with a pid of 0 where it is not known. */
static ALWAYS_INLINE uint64_t local_ids(struct tracepoint_feed *feed, uint32_t root_tid,
                                        const char *name)
{
    if (!feed->translates || !tid_is_thread(root_tid))
        return root_tid;
    uint64_t local = map_get(&feed->local_tids, root_tid);
    if (UNLIKELY(!local) && feed->learn_rest && task_table_may_be_local(feed->tasks, name)) {
        feed->learn_rest(feed->reader);
        local = map_get(&feed->local_tids, root_tid);
    }
    return local ? local : root_tid | FOREIGN_ID_BASE;
}

static struct known_task *use(struct tracepoint_feed *feed, uint32_t root_tid, const char *name)
{
    const uint64_t local = local_ids(feed, root_tid, name);
    return task_table_use(feed->tasks, (uint32_t)(local >> 32), (uint32_t)local, name);
}

/* For a task that is only mentioned. Its name is compared when it leaves a CPU. */
static ALWAYS_INLINE struct known_task *mention(struct tracepoint_feed *feed, uint32_t root_tid,
                                                const char *name)
{
    struct recent_task *recent = &feed->recent[root_tid % FEED_RECENT_TASKS];
    if (LIKELY(recent->task && recent->root_tid == root_tid &&
               (!root_tid || (recent->task->introduced && *recent->task->name))))
        return recent->task;
    *recent = (struct recent_task){root_tid, use(feed, root_tid, name)};
    return recent->task;
}

/* Outside perf's namespace, a task's samples have the id 0, like the idle task's. */
uint32_t tracepoint_feed_current(struct tracepoint_feed *feed, const struct tracepoint *point)
{
    if (tid_is_thread(point->tid) && !feed->distrusts_sample)
        return task_table_use(feed->tasks, point->pid, point->tid, point->name)->tid;
    if (point->common_tid != TID_UNKNOWN)
        return use(feed, point->common_tid, NULL)->tid;
    if (!point->tid && !feed->translates && !feed->distrusts_sample)
        return 0;
    return point->cpu < feed->running.count ? feed->running.items[point->cpu] : TID_UNKNOWN;
}

static inline void emit(const struct tracepoint_feed *feed, const struct tracepoint *point,
                        struct event *event)
{
    event->time_ns = point->time_ns;
    event->cpu = point->cpu;
    if (event->tid != TID_UNKNOWN)
        task_table_emit(feed->tasks, event);
}

static void set_running(struct tracepoint_feed *feed, uint16_t cpu, uint32_t tid)
{
    if (cpu >= CPU_LIMIT)
        return;
    while (feed->running.count <= cpu)
        *vec_add(&feed->running) = TID_UNKNOWN;
    feed->running.items[cpu] = tid;
}

void tracepoint_feed_lose(struct tracepoint_feed *feed, uint16_t cpu)
{
    if (cpu < feed->running.count)
        feed->running.items[cpu] = TID_UNKNOWN;
}

static void add_stack(struct tracepoint_feed *feed, const struct tracepoint *point, uint32_t tid,
                      enum sample_kind kind)
{
    struct event sample = {.kind = EVENT_SAMPLE,
                           .time_ns = point->time_ns,
                           .tid = tid,
                           .cpu = point->cpu,
                           .sample.kind = (uint8_t)kind};
    sample_feed_add(feed->samples, &sample, point->chain);
}

static void add_switch(struct tracepoint_feed *feed, const struct tracepoint *point)
{
    if (point->subject.tid == TID_UNKNOWN || point->other.tid == TID_UNKNOWN)
        return;
    if (!feed->translates && point->tid != TID_UNKNOWN) {
        feed->distrusts_sample |= point->tid != point->subject.tid;
        if (!feed->distrusts_sample)
            task_table_note(feed->tasks, point->pid, point->tid, NULL);
    }
    struct known_task *prev = mention(feed, point->subject.tid, point->subject.name);
    if (prev->tid && point->subject.name && UNLIKELY(strcmp(prev->name, point->subject.name) != 0))
        use(feed, point->subject.tid, point->subject.name);
    struct known_task *next = mention(feed, point->other.tid, point->other.name);
    if (point->chain && point->state != THREAD_DEAD)
        add_stack(feed, point, prev->tid, SAMPLE_WAIT);
    feed->switches++;
    feed->has_left_idle |= !prev->tid;
    if (point->cpu < feed->running.count && UNLIKELY(feed->running.items[point->cpu] != prev->tid))
        feed->unexpected_switches += feed->running.items[point->cpu] != TID_UNKNOWN;
    prev->is_off_cpu = true;
    next->is_off_cpu = next->is_newborn = false;
    emit(feed, point,
         &(struct event){.kind = EVENT_SWITCH,
                         .tid = prev->tid,
                         .sched_switch = {.next_tid = next->tid,
                                          .state = (uint8_t)point->state,
                                          .priority = point->subject.priority,
                                          .next_priority = point->other.priority}});
    set_running(feed, point->cpu, next->tid);
    if (point->state == THREAD_DEAD)
        task_table_forget(feed->tasks, prev->tid);
}

/*
 * The flags say for certain whether it was an interrupt, and the call chain says which one. The
 * idle task itself wakes nobody.
 */
static enum context_kind wake_context(struct tracepoint_feed *feed, const struct tracepoint *point,
                                      uint32_t current)
{
    const enum context_kind by_chain =
        point->chain ? sample_feed_context(feed->samples, point->chain) : CONTEXT_UNKNOWN;
    if (point->flags & (FLAG_HARDIRQ | FLAG_NMI))
        return by_chain == CONTEXT_TIMER || by_chain == CONTEXT_IPI ? by_chain : CONTEXT_IRQ;
    if (point->flags & FLAG_SOFTIRQ)
        return CONTEXT_SOFTIRQ;
    const bool has_flags = point->common_tid != TID_UNKNOWN;
    if (!has_flags && by_chain != CONTEXT_TASK && by_chain != CONTEXT_UNKNOWN)
        return by_chain;
    if (!tid_is_thread(current))
        return CONTEXT_UNKNOWN;
    feed->lacks_wake_context |= !has_flags && by_chain == CONTEXT_UNKNOWN;
    return CONTEXT_TASK;
}

/* perf starts its command by waking the child that it forked for it. */
static void note_tracer(struct tracepoint_feed *feed, uint32_t waker_tid)
{
    const struct known_task *waker = task_table_use(feed->tasks, 0, waker_tid, NULL);
    if (!waker->is_perf_workload && after(waker->name, "perf"))
        task_table_set_tracer(feed->tasks, waker->pid ? waker->pid : waker->tid);
}

static void add_waking(struct tracepoint_feed *feed, const struct tracepoint *point,
                       const struct known_task *woken)
{
    const uint32_t current = tracepoint_feed_current(feed, point);
    const enum context_kind context = wake_context(feed, point, current);
    if (UNLIKELY(woken->is_perf_workload) && context == CONTEXT_TASK)
        note_tracer(feed, current);
    if (point->chain)
        add_stack(feed, point, current, SAMPLE_WAKE);
    emit(feed, point,
         &(struct event){.kind = EVENT_WAKING,
                         .tid = woken->tid,
                         .waking = {.waker_tid = current == TID_UNKNOWN ? 0 : current,
                                    .context = (uint8_t)context,
                                    .context_number = CONTEXT_NUMBER_UNKNOWN}});
}

static void add_placement(struct tracepoint_feed *feed, const struct tracepoint *point,
                          enum event_kind kind, uint32_t tid)
{
    const uint16_t cpu = point->target_cpu < CPU_LIMIT ? (uint16_t)point->target_cpu : CPU_UNKNOWN;
    emit(feed, point, &(struct event){.kind = (uint8_t)kind, .tid = tid, .wakeup.target_cpu = cpu});
}

/*
 * Where a file has only one of waking and wakeup, that one stands for both. A waking can come
 * while its thread is still leaving the CPU; the model then queues the thread when it has left.
 */
static void add_wake(struct tracepoint_feed *feed, const struct tracepoint *point)
{
    const struct known_task *task = mention(feed, point->subject.tid, point->subject.name);
    const bool is_waking = point->kind == TRACEPOINT_WAKING;
    if (tracepoint_feed_starts_wake(feed, point->kind))
        add_waking(feed, point, task);
    if (!is_waking || (!tracepoint_feed_has(feed, TRACEPOINT_WAKEUP) && task->is_off_cpu))
        add_placement(feed, point, EVENT_WAKEUP, task->tid);
}

static void add_fork(struct tracepoint_feed *feed, const struct tracepoint *point)
{
    tracepoint_feed_current(feed, point);
    const uint32_t parent = use(feed, point->other.tid, point->other.name)->tid;
    const uint32_t child = (uint32_t)local_ids(feed, point->subject.tid, point->subject.name);
    task_table_fork(feed->tasks, point->time_ns, 0, child, parent, point->subject.name);
}

static void add_exec(struct tracepoint_feed *feed, const struct tracepoint *point)
{
    struct known_task *task = use(feed, point->subject.tid, NULL);
    if (task->has_execed) {
        task->has_execed = false;
        return;
    }
    const char *path = point->subject.name ? point->subject.name : "";
    const char *slash = strrchr(path, '/');
    char name[COMM_LENGTH + 1] = "";
    strncat(name, slash ? slash + 1 : path, COMM_LENGTH);
    const uint32_t old_tid =
        tid_is_thread(point->other.tid) ? use(feed, point->other.tid, NULL)->tid : task->tid;
    emit(feed, point,
         &(struct event){
             .kind = EVENT_EXEC, .tid = task->tid, .text = name, .exec.old_tid = old_tid});
    task_table_note(feed->tasks, task->tid, task->tid, name);
}

static void add_rename(struct tracepoint_feed *feed, const struct tracepoint *point)
{
    const uint32_t tid = point->subject.tid == TID_UNKNOWN
                             ? tracepoint_feed_current(feed, point)
                             : use(feed, point->subject.tid, NULL)->tid;
    emit(feed, point,
         &(struct event){.kind = EVENT_RENAME, .tid = tid, .text = point->subject.name});
    task_table_note(feed->tasks, 0, tid, point->subject.name);
}

static void add_enter(struct tracepoint_feed *feed, const struct tracepoint *point)
{
    struct event event = {.kind = EVENT_SYSCALL_ENTER,
                          .tid = tracepoint_feed_current(feed, point),
                          .enter.number = point->number};
    const struct syscall_info *info = syscall_info(ABI_X86_64, point->number);
    memcpy(event.enter.args, point->args,
           (info ? info->arg_count : SYSCALL_ARGS) * sizeof(*point->args));
    emit(feed, point, &event);
}

static void add_return(struct tracepoint_feed *feed, const struct tracepoint *point)
{
    emit(feed, point,
         &(struct event){.kind = EVENT_SYSCALL_EXIT,
                         .tid = tracepoint_feed_current(feed, point),
                         .exit = {.number = point->number, .result = point->result}});
}

void tracepoint_feed_add(struct tracepoint_feed *feed, const struct tracepoint *point)
{
    tracepoint_feed_expect(feed, point->kind);
    switch (point->kind) {
    case TRACEPOINT_SWITCH:
        add_switch(feed, point);
        break;
    case TRACEPOINT_WAKING:
    case TRACEPOINT_WAKEUP:
    case TRACEPOINT_WAKEUP_NEW:
        add_wake(feed, point);
        break;
    case TRACEPOINT_MIGRATE:
        add_placement(feed, point, EVENT_MIGRATE,
                      use(feed, point->subject.tid, point->subject.name)->tid);
        break;
    case TRACEPOINT_FORK:
        add_fork(feed, point);
        break;
    case TRACEPOINT_EXEC:
        add_exec(feed, point);
        break;
    case TRACEPOINT_EXIT:
        emit(feed, point,
             &(struct event){.kind = EVENT_EXIT,
                             .tid = use(feed, point->subject.tid, point->subject.name)->tid});
        break;
    case TRACEPOINT_RENAME:
        add_rename(feed, point);
        break;
    case TRACEPOINT_RAW_ENTER:
    case TRACEPOINT_NAMED_ENTER:
        if (point->kind == TRACEPOINT_RAW_ENTER || !tracepoint_feed_has(feed, TRACEPOINT_RAW_ENTER))
            add_enter(feed, point);
        break;
    case TRACEPOINT_RAW_EXIT:
    case TRACEPOINT_NAMED_EXIT:
        if (point->kind == TRACEPOINT_RAW_EXIT || !tracepoint_feed_has(feed, TRACEPOINT_RAW_EXIT))
            add_return(feed, point);
        break;
    case TRACEPOINT_OTHER:
        break;
    }
}

void tracepoint_feed_fini(struct tracepoint_feed *feed)
{
    map_fini(&feed->local_tids);
    vec_fini(&feed->running);
}
