#include "record/identity/source.h"

#include "bpf/abi/messages.h"
#include "record/identity/known_services.h"
#include "record/identity/process_lookup.h"
#include "trace/wall_clock.h"

#include <stdio.h>
#include <sys/utsname.h>
#include <unistd.h>

/* A fork has its parent's title, and most end or exec sooner than this. */
#define FORK_DELAY_NS (100 * NS_PER_MS)
/* A title that no stack brings is read again after this, and then after twice as long each time. */
#define FIRST_PAUSE_NS NS_PER_S
#define LAST_PAUSE_NS (64 * NS_PER_S)
/* So that a snapshot finds the wall clock, and each sampled title, in the second before it. */
#define REPEAT_NS NS_PER_S
/* Active tasks are announced once a second. */
#define SCENE_NS (2 * NS_PER_S)
#define FORGET_AFTER_NS (60 * NS_PER_S)
#define LAST_WAIT_NS (500 * NS_PER_MS)
#define NEVER UINT64_MAX

struct known_process {
    uint32_t pid;
    uint32_t cgroup;     /* without --kernel: a hash of the path; or 0 */
    uint64_t program_ns; /* its fork or latest exec; else when it first was seen */
    uint64_t seen_ns;
    uint64_t due_ns;   /* when to read /proc, or NEVER */
    uint64_t pause_ns; /* since the last reading; 0 before the first */
    bool is_target;
    bool has_exited;
    bool is_sampled; /* its own title comes with its stacks */
    char *title;     /* the latest; may be NULL */
    enum title_kind title_kind;
    uint64_t title_ns; /* when that was written */
};

struct identity_source {
    struct source source;
    const struct source_context *context;
    struct identity_options options;
    bool has_own_proc; /* else a pid means another process in /proc */
    struct lookup_queue *queue;
    VEC(struct known_process) processes;
    struct map by_pid; /* index + 1 */
    struct known_services services;
    struct argument_words words;
    struct wall_setting wall; /* as last written */
    uint64_t drained_ns;
    uint64_t tidied_ns;
};

static struct identity_source *self(struct source *source)
{
    return CONTAINER_OF(source, struct identity_source, source);
}

static struct known_process *find(const struct identity_source *identity, uint32_t pid)
{
    const uint64_t index = map_get(&identity->by_pid, pid);
    return index ? &identity->processes.items[index - 1] : NULL;
}

static struct known_process *see(struct identity_source *identity, uint32_t pid, uint64_t time_ns)
{
    struct known_process *process = find(identity, pid);
    if (!process) {
        process = vec_add(&identity->processes);
        *process = (struct known_process){.pid = pid, .program_ns = time_ns};
        map_set(&identity->by_pid, pid, identity->processes.count);
    }
    process->seen_ns = max_u64(process->seen_ns, time_ns);
    return process;
}

/* The rings are read in turn, so a later program may have been noted already. */
static void begin_program(struct known_process *process, uint64_t time_ns, uint64_t due_ns)
{
    if (time_ns < process->program_ns)
        return;
    free(process->title);
    *process = (struct known_process){.pid = process->pid,
                                      .cgroup = process->cgroup,
                                      .program_ns = time_ns,
                                      .seen_ns = process->seen_ns,
                                      .due_ns = due_ns,
                                      .is_target = process->is_target};
}

/* Called while the capture takes the event, so it must add none. */
static void note_task(void *context, const struct event *event)
{
    struct identity_source *identity = context;
    const bool describes = event->kind == EVENT_TASK || event->kind == EVENT_FORK;
    const bool is_visible = event->tid < FOREIGN_ID_BASE;
    const uint32_t cgroup = describes                   ? event->task.cgroup
                            : event->kind == EVENT_EXEC ? event->exec.cgroup
                                                        : 0;
    if (cgroup)
        known_services_see(&identity->services,
                           (struct wanted_cgroup){.key = cgroup,
                                                  .tid = is_visible ? event->tid : 0,
                                                  .time_ns = event->time_ns});
    if (!is_visible || (describes && event->task.flags & (TASK_KERNEL_THREAD | TASK_TRACER)))
        return;

    struct known_process *process = NULL;
    if (describes) {
        process = see(identity, event->task.pid, event->time_ns);
        process->is_target = event->task.flags & TASK_TARGET;
        if (event->kind == EVENT_FORK && event->tid == event->task.pid)
            begin_program(process, event->time_ns, event->time_ns + FORK_DELAY_NS);
    } else if (event->kind == EVENT_EXEC) {
        begin_program(see(identity, event->tid, event->time_ns), event->time_ns,
                      identity->options.kernel ? event->time_ns + FORK_DELAY_NS : 0);
    } else if (event->kind == EVENT_EXIT && (process = find(identity, event->tid)) &&
               event->time_ns >= process->program_ns) {
        process->has_exited = true;
        process->seen_ns = max_u64(process->seen_ns, event->time_ns);
    }
}

/* ---- Titles ---- */

static void write_title(const struct identity_source *identity, uint32_t pid, const char *title,
                        enum title_kind kind, uint64_t time_ns, uint64_t age_ns)
{
    capture_add_event(identity->context->capture,
                      &(struct event){.time_ns = time_ns,
                                      .tid = pid,
                                      .cpu = CPU_UNKNOWN,
                                      .kind = EVENT_TITLE,
                                      .text = title,
                                      .title = {.kind = (uint8_t)kind, .age_ns = age_ns}});
}

/* Takes over the title. */
static void keep_title(struct known_process *process, char *title, enum title_kind kind,
                       uint64_t time_ns)
{
    free(process->title);
    process->title = title;
    process->title_kind = kind;
    process->title_ns = time_ns;
}

void identity_add_arguments(struct source *source, const struct arguments_message *message,
                            uint64_t time_ns)
{
    struct identity_source *identity = self(source);
    const struct argument_list arguments = {(const char *)(message + 1), message->size_bytes};
    argument_words_add(&identity->words, message->address, arguments);
    struct known_process *process = see(identity, message->head.tid, time_ns);
    begin_program(process, time_ns, time_ns + FIRST_PAUSE_NS);
    if (process->program_ns == time_ns)
        process->pause_ns = FIRST_PAUSE_NS;

    struct process_lookup *lookup =
        process_lookup_new(message->head.tid, time_ns, identity->options.args);
    lookup->has_arguments = true;
    buffer_bytes(&lookup->arguments, arguments.bytes, arguments.size_bytes);
    lookup->lookup.size_bytes += lookup->arguments.capacity;
    snprintf(lookup->name, sizeof(lookup->name), "%.*s", COMM_BYTES, message->comm);
    lookup->parent_pid = message->parent_pid;
    lookup_queue_add(identity->queue, &lookup->lookup);
}

void identity_add_first_argument(struct source *source, const struct first_argument *first,
                                 uint32_t pid, uint64_t time_ns, uint64_t age_ns)
{
    struct identity_source *identity = self(source);
    /* A program's path may have a space. Only /proc shows whether other arguments follow it. */
    if (*first->text == '/' || *first->text == '.' || !is_own_title(first->text, first->size_bytes))
        return;
    char *title =
        title_of_own(first->text, first->address, identity->options.args, &identity->words);
    if (!title)
        return;
    struct known_process *process = see(identity, pid, time_ns);
    if (process->is_sampled && strcmp(process->title, title) == 0 &&
        time_ns < process->title_ns + REPEAT_NS) {
        free(title);
        return;
    }
    write_title(identity, pid, title, TITLE_SAMPLED, time_ns, age_ns);
    keep_title(process, title, TITLE_READ, time_ns);
    process->is_sampled = true;
}

/* ---- What /proc tells ---- */

static void write_membership(const struct identity_source *identity, uint32_t pid, uint32_t cgroup,
                             uint64_t time_ns)
{
    capture_add_event(identity->context->capture, &(struct event){.time_ns = time_ns,
                                                                  .tid = pid,
                                                                  .cpu = CPU_UNKNOWN,
                                                                  .kind = EVENT_SERVICE,
                                                                  .service.cgroup = cgroup});
}

static void take_cgroup(struct identity_source *identity, const struct process_lookup *done)
{
    uint32_t key = 0;
    for (const char *next = done->cgroup; *next; next++)
        key = (uint32_t)hash_u64((uint64_t)key << 8 | (uint8_t)*next) | 1;
    known_services_see(
        &identity->services,
        (struct wanted_cgroup){.key = key, .time_ns = done->time_ns, .path = done->cgroup});
    write_membership(identity, done->pid, key, done->time_ns);
    struct known_process *process = find(identity, done->pid);
    if (process)
        process->cgroup = key;
}

static void take_title(struct identity_source *identity, struct process_lookup *done)
{
    const enum title_kind kind = done->own_title ? TITLE_READ : TITLE_ARGUMENTS;
    char *title = done->own_title
                      ? title_of_own(done->own_title, done->address, done->choice, &identity->words)
                      : done->title;
    done->title = NULL;
    if (!title)
        return;
    write_title(identity, done->pid, title, kind, done->time_ns, 0);
    struct known_process *process = find(identity, done->pid);
    if (!process || process->is_sampled || done->time_ns < process->program_ns) {
        free(title);
        return;
    }
    keep_title(process, title, kind, done->time_ns);
    if (kind == TITLE_READ && process->due_ns == NEVER)
        process->due_ns = identity->drained_ns + process->pause_ns;
}

static void take_results(struct identity_source *identity)
{
    for (struct lookup *done; (done = lookup_queue_take(identity->queue)); done->free(done)) {
        struct process_lookup *process = as_process_lookup(done);
        if (!process) {
            known_services_take(&identity->services, as_cgroup_lookup(done),
                                identity->context->capture);
            continue;
        }
        if (process->cgroup)
            take_cgroup(identity, process);
        take_title(identity, process);
    }
}

/* A server sets its title soon after it starts, so each process is read a second time. */
static void read_process(struct identity_source *identity, struct known_process *process)
{
    const bool is_first = !process->pause_ns;
    struct process_lookup *lookup = process_lookup_new(
        process->pid,
        is_first ? process->program_ns : max_u64(identity->drained_ns, process->program_ns),
        identity->options.args);
    lookup->reads_cgroup = is_first && !identity->options.kernel;
    lookup->wants_only_own_title = !is_first;
    lookup_queue_add(identity->queue, &lookup->lookup);
    process->pause_ns = is_first ? FIRST_PAUSE_NS : min_u64(2 * process->pause_ns, LAST_PAUSE_NS);
    process->due_ns = is_first ? identity->drained_ns + FIRST_PAUSE_NS : NEVER;
}

/* With `is_urgent`, each that has not been read is due. */
static void start_lookups(struct identity_source *identity, bool is_urgent)
{
    known_services_look_up(&identity->services, identity->queue, is_urgent);
    if (!identity->has_own_proc ||
        (identity->options.kernel && identity->options.args == ARGS_NONE))
        return;
    vec_foreach(process, &identity->processes)
        if (!process->has_exited && !process->is_sampled &&
            (process->due_ns <= identity->drained_ns || (is_urgent && !process->pause_ns)))
            read_process(identity, process);
}

/* A cgroup that /proc gives takes a second round. */
static void await_lookups(struct identity_source *identity)
{
    const uint64_t deadline_ns = clock_now_ns() + LAST_WAIT_NS;
    for (int round = 0; round < 2; round++) {
        start_lookups(identity, true);
        lookup_queue_wait(identity->queue, deadline_ns);
        take_results(identity);
    }
}

/* ---- The source ---- */

/* Without --kernel, a task is announced only once. */
static bool may_show_since(const struct known_process *process, uint64_t since_ns)
{
    return process->seen_ns >= since_ns || (process->is_target && !process->has_exited);
}

static void keep_services_of_targets(struct identity_source *identity)
{
    vec_foreach(process, &identity->processes)
        if (process->cgroup)
            known_services_see(
                &identity->services,
                (struct wanted_cgroup){.key = process->cgroup, .time_ns = identity->drained_ns});
}

static void forget_old(struct identity_source *identity, uint64_t now_ns)
{
    const uint64_t shown_ns = sub_or_zero(now_ns, identity->options.window_ns + 2 * SCENE_NS);
    for (size_t i = identity->processes.count; i--;) {
        struct known_process *process = &identity->processes.items[i];
        if (may_show_since(process,
                           sub_or_zero(shown_ns, process->has_exited ? 0 : FORGET_AFTER_NS)))
            continue;
        const uint32_t pid = process->pid;
        free(process->title);
        *process = identity->processes.items[--identity->processes.count];
        map_set(&identity->by_pid, process->pid, i + 1);
        map_set(&identity->by_pid, pid, 0);
    }
    keep_services_of_targets(identity);
    known_services_forget_before(&identity->services, sub_or_zero(shown_ns, FORGET_AFTER_NS));
    identity->tidied_ns = now_ns;
}

/* It is dated at the last drain, since when the clock may have been set. */
static void follow_wall_clock(struct identity_source *identity)
{
    const struct wall_setting now = wall_setting_now();
    if (identity->wall.from_ns && now.from_ns - identity->wall.from_ns < REPEAT_NS &&
        !wall_settings_differ(&now, &identity->wall))
        return;
    identity->wall = now;
    capture_add_event(identity->context->capture,
                      &(struct event){.time_ns = identity->drained_ns,
                                      .cpu = CPU_UNKNOWN,
                                      .kind = EVENT_WALL_CLOCK,
                                      .wall_clock = {now.offset_ns, now.utc_offset_s, true}});
}

static void drain(struct source *source)
{
    struct identity_source *identity = self(source);
    follow_wall_clock(identity);
    take_results(identity);
    start_lookups(identity, false);
    identity->drained_ns = clock_now_ns();
    if (identity->drained_ns - identity->tidied_ns >= NS_PER_S)
        forget_old(identity, identity->drained_ns);
}

static int start(struct source *source, struct error *error)
{
    (void)error;
    struct identity_source *identity = self(source);
    struct utsname machine;
    if (uname(&machine) == 0)
        capture_add_info(identity->context->capture, CAPTURE_INFO_HOST, machine.nodename);
    identity->drained_ns = clock_now_ns();
    drain(source);
    return 0;
}

static void stop(struct source *source)
{
    (void)source;
}

static void finish(struct source *source)
{
    await_lookups(self(source));
}

void identity_write_known(struct source *source, uint64_t start_ns)
{
    struct identity_source *identity = self(source);
    const uint64_t since_ns = sub_or_zero(start_ns, SCENE_NS);
    await_lookups(identity);
    vec_foreach(process, &identity->processes) {
        if (!may_show_since(process, since_ns))
            continue;
        if (process->title)
            write_title(identity, process->pid, process->title, process->title_kind,
                        process->title_ns, 0);
        if (process->cgroup)
            write_membership(identity, process->pid, process->cgroup, process->program_ns);
    }
    keep_services_of_targets(identity);
    known_services_write_since(&identity->services, since_ns, identity->context->capture);
}

static void free_source(struct source *source)
{
    struct identity_source *identity = self(source);
    capture_watch_tasks(identity->context->capture, (struct event_sink){0});
    lookup_queue_free(identity->queue);
    vec_foreach(process, &identity->processes)
        free(process->title);
    vec_fini(&identity->processes);
    map_fini(&identity->by_pid);
    known_services_fini(&identity->services);
    argument_words_fini(&identity->words);
    free(identity);
}

static bool proc_is_of_own_namespace(void)
{
    char pid[16] = "";
    return readlink("/proc/self", pid, sizeof(pid) - 1) > 0 && strtol(pid, NULL, 10) == getpid();
}

struct source *identity_source_new(const struct source_context *context,
                                   const struct identity_options *options)
{
    static const struct source_ops ops = {
        .start = start, .drain = drain, .stop = stop, .finish = finish, .free = free_source};
    struct identity_source *identity = xmalloc(sizeof(*identity));
    *identity = (struct identity_source){.source.ops = &ops,
                                         .context = context,
                                         .options = *options,
                                         .has_own_proc = proc_is_of_own_namespace(),
                                         .queue = lookup_queue_new()};
    capture_watch_tasks(context->capture, (struct event_sink){note_task, identity});
    return &identity->source;
}
