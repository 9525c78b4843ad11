#include "record/probes/uprobes.h"
#include "record/kernel/loader.h"

#include "base/descriptors.h"
#include "base/safe_open.h"
#include "base/text.h"
#include "base/threads.h"
#include "record/probes/file_users.h"
#include "record/probes/probed_processes.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>
#include <uprobe.skel.h>

#define MOST_LINKS_TO_WAIT_FOR 8
/* About 0.1 s of other processes' time. */
#define MOST_BYSTANDER_TRAPS 10000
#define CHECK_MS 100
#define FIRST_PATIENCE_MS 5000
#define LATER_PATIENCE_MS 200
#define NARROWING_PATIENCE_NS NS_PER_S
#define INITIAL_PID_NAMESPACE 0xeffffffcU
#define MOST_SCANS 4
#define SHOWN_COLUMNS 200

/* What the recorder has for the thread. */
struct uprobe_orders {
    VEC(struct probed_news) news;
    VEC(struct site_set *) sets;
    uint64_t settle_number; /* of the latest request */
    bool must_stop;
};

struct uprobes {
    const struct source_context *context;
    struct uprobe_bpf *skeleton;
    bool has_multi_link;
    size_t first_target_count;
    uint64_t lost_news_count;
    uint64_t settle_count; /* of calls of uprobes_settle */
    bool began_late;
    bool has_thread;
    pthread_t thread;
    int orders_fd;  /* an eventfd that wakes the thread */
    int settled_fd; /* and one that it answers with */

    pthread_mutex_t lock;
    struct uprobe_orders orders;
    uint64_t settled_number;
    int result; /* and `error`: a failure that the recorder has yet to hear of */
    struct error error;
    bool has_narrowed; /* atomic */

    /* The thread's. */
    struct ring_buffer *news;
    VEC(struct site_set *) sets;
    struct probed_processes processes;
    struct held_links narrowed; /* file-wide links that stay until each target has its own */
    uint64_t narrowed_ns;
    uint64_t checked_ns;
    bool has_told_failure;
    bool has_told_delay;
};

static int take_news(void *context, void *data, size_t size_bytes)
{
    (void)size_bytes;
    struct uprobes *uprobes = context;
    struct probed_news news = *(const struct probed_news *)data;
    news.time_ns += (uint64_t)uprobes->context->clock_offset_ns;
    probed_processes_hear(&uprobes->processes, &news);
    return 0;
}

/* Gives the orders, with their lists emptied. */
static struct uprobe_orders take_orders(struct uprobes *uprobes)
{
    eventfd_t unused;
    eventfd_read(uprobes->orders_fd, &unused);
    pthread_mutex_lock(&uprobes->lock);
    struct uprobe_orders orders = uprobes->orders;
    uprobes->orders = (struct uprobe_orders){.settle_number = orders.settle_number};
    pthread_mutex_unlock(&uprobes->lock);
    vec_foreach(news, &orders.news)
        probed_processes_hear(&uprobes->processes, news);
    ring_buffer__consume(uprobes->news);
    vec_foreach(set, &orders.sets) {
        *vec_add(&uprobes->sets) = *set;
        if (!(*set)->wide.list.count)
            probed_processes_add_set(&uprobes->processes, *set);
    }
    vec_fini(&orders.news);
    vec_fini(&orders.sets);
    return orders;
}

static void withdraw_outdated(struct uprobes *uprobes)
{
    vec_foreach(each, &uprobes->sets) {
        struct site_set *set = *each;
        if (set->is_withdrawn || !site_set_is_outdated(set))
            continue;
        set->is_withdrawn = true;
        links_close(&set->wide);
        links_close(&uprobes->narrowed);
        probed_processes_withdraw(&uprobes->processes, set);
        site_set_let_write(set);
        notify(uprobes->context->notifier, "%s is being written over, so it is no longer probed",
               text_name(set->path, SHOWN_COLUMNS).text);
    }
}

static void narrow(struct uprobes *uprobes)
{
    if (__atomic_load_n(&uprobes->skeleton->bss->bystander_trap_count, __ATOMIC_RELAXED) <
        MOST_BYSTANDER_TRAPS)
        return;
    vec_foreach(each, &uprobes->sets) {
        struct site_set *set = *each;
        if (!set->wide.list.count)
            continue;
        __atomic_store_n(&uprobes->has_narrowed, true, __ATOMIC_SEQ_CST);
        uprobes->narrowed_ns = clock_now_ns();
        vec_foreach(link, &set->wide.list)
            *vec_add(&uprobes->narrowed.list) = *link;
        vec_fini(&set->wide.list);
        probed_processes_add_set(&uprobes->processes, set);
        notify(uprobes->context->notifier,
               "other processes have begun to trap on the breakpoints, so %s is now probed in each "
               "target by itself, and a new one's first calls may be missed",
               text_name(set->path, SHOWN_COLUMNS).text);
    }
}

static void check_files(struct uprobes *uprobes)
{
    const uint64_t now_ns = clock_now_ns();
    if (now_ns < uprobes->checked_ns + CHECK_MS * NS_PER_MS / 2)
        return;
    uprobes->checked_ns = now_ns;
    withdraw_outdated(uprobes);
    narrow(uprobes);
    if (now_ns > uprobes->narrowed_ns + NARROWING_PATIENCE_NS)
        links_close(&uprobes->narrowed);
}

static void tell_delays(const struct uprobes *uprobes)
{
    const struct probing_delays *delays = &uprobes->processes.delays;
    if (!delays->process_count)
        return;
    const uint64_t late_count = delays->process_count - delays->unprobed_count;
    notify(
        uprobes->context->notifier,
        "calls in %s may be missing from %s process%s: %s got the breakpoints up to %s late, and "
        "%s never. A file that others use too is probed in each target by itself; with their own "
        "copy of it, the targets miss nothing",
        text_name(delays->path, SHOWN_COLUMNS).text, text_count(delays->process_count).text,
        delays->process_count == 1 ? "" : "es", text_count(late_count).text,
        text_duration(delays->longest_ns).text, text_count(delays->unprobed_count).text);
}

static void publish(struct uprobes *uprobes, uint64_t settled_number)
{
    pthread_mutex_lock(&uprobes->lock);
    if (uprobes->processes.result && !uprobes->has_told_failure) {
        uprobes->result = uprobes->processes.result;
        uprobes->error = uprobes->processes.error;
        uprobes->has_told_failure = true;
    }
    const bool is_news = settled_number > uprobes->settled_number;
    uprobes->settled_number = max_u64(settled_number, uprobes->settled_number);
    pthread_mutex_unlock(&uprobes->lock);
    if (is_news)
        eventfd_write(uprobes->settled_fd, 1);
    /* A flight recorder may run for days. */
    if (uprobes->context->alarm && uprobes->processes.delays.process_count &&
        !uprobes->has_told_delay) {
        tell_delays(uprobes);
        uprobes->has_told_delay = true;
    }
}

static void *keep_links(void *context)
{
    struct uprobes *uprobes = context;
    struct pollfd wakers[] = {
        {.fd = uprobes->orders_fd, .events = POLLIN},
        {.fd = bpf_map__fd(uprobes->skeleton->maps.probed_news), .events = POLLIN}};
    pthread_setname_np(pthread_self(), "ht-uprobes");
    for (;;) {
        const struct uprobe_orders orders = take_orders(uprobes);
        if (orders.must_stop)
            return NULL;
        check_files(uprobes);
        const bool is_busy = probed_processes_place_next(&uprobes->processes);
        publish(uprobes, is_busy ? 0 : orders.settle_number);
        if (is_busy)
            continue;
        links_close(&uprobes->narrowed);
        if (!probed_processes_tidy(&uprobes->processes))
            poll(wakers, ARRAY_SIZE(wakers), CHECK_MS);
    }
}

static void send_orders(struct uprobes *uprobes)
{
    pthread_mutex_unlock(&uprobes->lock);
    eventfd_write(uprobes->orders_fd, 1);
}

static void send_news(struct uprobes *uprobes, enum probed_change change, uint32_t pid,
                      uint64_t time_ns)
{
    const struct probed_news news = {time_ns, pid, pid, change};
    pthread_mutex_lock(&uprobes->lock);
    *vec_add(&uprobes->orders.news) = news;
    send_orders(uprobes);
}

static int take_failure(struct uprobes *uprobes, struct error *error)
{
    pthread_mutex_lock(&uprobes->lock);
    const int result = uprobes->result;
    if (result)
        *error = uprobes->error;
    uprobes->result = 0;
    pthread_mutex_unlock(&uprobes->lock);
    return result;
}

/* Gives whether it was not marked yet. */
static bool add_target(struct uprobes *uprobes, uint32_t pid, uint64_t time_ns)
{
    volatile uint8_t *mark = &uprobes->processes.marks[pid % PID_LIMIT];
    const bool is_new = *mark == MARK_BYSTANDER;
    if (is_new)
        *mark = MARK_TARGET;
    send_news(uprobes, PROBED_BEGAN, pid, time_ns);
    return is_new;
}

/* BPF tells of the forks. */
static void add_found_target(void *context, uint32_t pid, uint32_t parent_pid, uint64_t time_ns)
{
    if (!parent_pid)
        add_target(context, pid, time_ns);
}

/* A process that was forked before its parent was marked is found by the next scan. */
static void add_first_targets(struct uprobes *uprobes)
{
    struct id_list pids = {0};
    bool has_new = true;
    for (int scan = 0; has_new && scan < MOST_SCANS; scan++) {
        pids.count = 0;
        target_list_processes(uprobes->context->target, NULL, &pids);
        has_new = false;
        vec_foreach(pid, &pids)
            has_new |=
                add_target(uprobes, *pid, 0) && uprobes->context->target->scope == TARGET_TREES;
    }
    uprobes->first_target_count = pids.count;
    vec_fini(&pids);
    code_tracker_listen(
        uprobes->context->code,
        (struct target_listener){.on_process = add_found_target, .context = uprobes});
}

void uprobes_retarget(struct uprobes *uprobes, const struct target_change *change)
{
    uprobes->skeleton->bss->probed_cgroup_id = uprobes->context->target->cgroup.id;
    vec_foreach(pid, &change->left)
        send_news(uprobes, PROBED_LEFT, *pid, 0);
}

void uprobes_drain(struct uprobes *uprobes)
{
    if (uprobes->lost_news_count != uprobes->skeleton->bss->lost_news_count) {
        uprobes->lost_news_count = uprobes->skeleton->bss->lost_news_count;
        struct id_list pids = {0};
        code_tracker_list_targets(uprobes->context->code, &pids);
        vec_foreach(pid, &pids)
            send_news(uprobes, PROBED_BEGAN, *pid, clock_now_ns());
        vec_fini(&pids);
    }
    struct error error;
    if (take_failure(uprobes, &error))
        notify(uprobes->context->notifier, "some targets are not probed: %s", error.message);
}

struct uprobes *uprobes_new(const struct source_context *context, struct uprobe_bpf *skeleton)
{
    struct uprobes *uprobes = xmalloc(sizeof(*uprobes));
    *uprobes = (struct uprobes){.context = context,
                                .skeleton = skeleton,
                                .has_multi_link = links_have_multi(),
                                .orders_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                                .settled_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                                .lock = PTHREAD_MUTEX_INITIALIZER};
    skeleton->rodata->probed_scope =
        (struct probed_scope){context->target->scope, context->target->cgroup.hierarchy_id};
    skeleton->bss->probed_cgroup_id = context->target->cgroup.id;
    bpf_map__set_autocreate(skeleton->maps.probed_news, true);
    bpf_program__set_autoload(skeleton->progs.on_probed_fork, true);
    bpf_program__set_autoload(skeleton->progs.on_probed_exit, true);
    bpf_program__set_autoload(skeleton->progs.take_mapping_step, true);
    return uprobes;
}

void uprobes_prepare(const struct uprobes *uprobes, struct bpf_program *program)
{
    bpf_program__set_autoload(program, true);
    if (uprobes->has_multi_link)
        bpf_program__set_expected_attach_type(program, UPROBE_MULTI_ATTACH_TYPE);
}

int uprobes_start(struct uprobes *uprobes, struct error *error)
{
    struct uprobe_bpf *skeleton = uprobes->skeleton;
    descriptors_raise_limit();
    uprobes->processes.marks = bpf_map_probed_marks(skeleton);
    uprobes->news =
        ring_buffer__new(bpf_map__fd(skeleton->maps.probed_news), take_news, uprobes, NULL);
    if (!uprobes->processes.marks || !uprobes->news || uprobes->orders_fd < 0 ||
        uprobes->settled_fd < 0 ||
        !(skeleton->links.on_probed_fork = bpf_program__attach(skeleton->progs.on_probed_fork)) ||
        !(skeleton->links.on_probed_exit = bpf_program__attach(skeleton->progs.on_probed_exit)))
        return error_set(error, errno,
                         "cannot follow the targets for probes (%s); raise `ulimit -n`",
                         strerror(errno));
    add_first_targets(uprobes);
    uprobes->has_thread = thread_start(&uprobes->thread, keep_links, uprobes);
    if (!uprobes->has_thread)
        return error_set(error, EAGAIN,
                         "cannot start a thread for probes; raise the process limit");
    return 0;
}

static bool has_whole_machine(const struct uprobes *uprobes)
{
    return uprobes->context->target->scope == TARGET_MACHINE &&
           uprobes->skeleton->rodata->common_settings.pid_namespace == INITIAL_PID_NAMESPACE;
}

bool uprobes_can_go_wide(const struct uprobes *uprobes, const struct probe_file *file)
{
    return has_whole_machine(uprobes) || (uprobes->context->target->scope != TARGET_PROCESSES &&
                                          !uprobes_have_narrowed(uprobes) &&
                                          file_has_only_targets(uprobes->skeleton, file->elf->fd));
}

int uprobes_attach(struct uprobes *uprobes, const struct bpf_program *program,
                   const struct probe_file *file, struct uprobe_sites *sites, struct error *error)
{
    if (!sites->offsets.count && !sites->marks.count)
        return 0;
    const struct uprobe_request request = {.program_fd = bpf_program__fd(program),
                                           .file_fd = file->elf->fd,
                                           .is_multi_link =
                                               uprobes->has_multi_link && !sites->marks.count,
                                           .program = program};
    struct site_set *set = site_set_new(sites, &request, module_path(file->module));
    if (!set)
        return error_set(error, errno, "cannot open %s to probe it (%s); raise `ulimit -Hn`",
                         module_path(file->module), strerror(errno));
    /* The libraries that throw and jump are everyone's, even if no one else runs them just now. */
    const bool is_wide =
        set->sites.is_wanted ? uprobes_can_go_wide(uprobes, file) : has_whole_machine(uprobes);
    if (set->sites.is_wanted && (is_wide || file->is_late))
        site_set_guard(set);
    const int result = is_wide ? site_set_open_wide(set) : 0;
    if (result) {
        site_set_explain(set, result, error);
        site_set_free(set);
        return result;
    }
    pthread_mutex_lock(&uprobes->lock);
    *vec_add(&uprobes->orders.sets) = set;
    send_orders(uprobes);
    return 0;
}

int uprobes_attach_plan(struct uprobes *uprobes, const struct bpf_program *program,
                        const struct probe_plan *plan, size_t first, struct error *error)
{
    vec_foreach(file, &plan->files.files) {
        struct uprobe_sites sites = {0};
        /* They are set one by one. With entries last, no call is seen to begin and not to end. */
        for (int pass = 0; pass < 2; pass++) {
            for (size_t i = first; i < plan->sites.count; i++) {
                const struct planned_site *planned = &plan->sites.items[i];
                if (planned->function->file != *file || site_enters(&planned->rules) != (pass == 1))
                    continue;
                *vec_add(&sites.offsets) = planned->site->offset;
                *vec_add(&sites.cookies) = planned->site->cookie.word;
                sites.is_wanted |= planned->function->role == ROLE_SPAN;
            }
        }
        const int result = uprobes_attach(uprobes, program, *file, &sites, error);
        if (result)
            return result;
    }
    return 0;
}

static bool has_settled(struct uprobes *uprobes)
{
    eventfd_t unused;
    eventfd_read(uprobes->settled_fd, &unused);
    pthread_mutex_lock(&uprobes->lock);
    const bool result = uprobes->settled_number == uprobes->settle_count;
    pthread_mutex_unlock(&uprobes->lock);
    return result;
}

int uprobes_settle(struct uprobes *uprobes, struct error *error)
{
    const bool is_first = !uprobes->settle_count++;
    pthread_mutex_lock(&uprobes->lock);
    uprobes->orders.settle_number = uprobes->settle_count;
    send_orders(uprobes);
    /* One process's breakpoints are waited for however many they are. */
    const int patience_ms = !is_first                          ? LATER_PATIENCE_MS
                            : uprobes->first_target_count == 1 ? -1
                                                               : FIRST_PATIENCE_MS;
    struct pollfd answer = {.fd = uprobes->settled_fd, .events = POLLIN};
    bool is_late = false;
    while (!is_late && !has_settled(uprobes))
        is_late = poll(&answer, 1, patience_ms) == 0;
    if (is_first && is_late) {
        uprobes->began_late = true;
        notify(uprobes->context->notifier,
               "some targets get their breakpoints only after recording has begun, as that takes "
               "milliseconds for each; their first calls may be missed");
    }
    return take_failure(uprobes, error);
}

bool uprobes_began_late(const struct uprobes *uprobes)
{
    return uprobes->began_late;
}

bool uprobes_have_narrowed(const struct uprobes *uprobes)
{
    return __atomic_load_n(&uprobes->has_narrowed, __ATOMIC_SEQ_CST);
}

static void close_links(struct uprobes *uprobes)
{
    struct held_links *live = &uprobes->narrowed;
    vec_foreach(set, &uprobes->sets) {
        vec_foreach(link, &(*set)->wide.list)
            *vec_add(&live->list) = *link;
        vec_fini(&(*set)->wide.list);
    }
    probed_processes_end(&uprobes->processes, live);
    if (live->list.count <= MOST_LINKS_TO_WAIT_FOR)
        links_close(live);
    else if (links_close_in_background(live))
        notify(uprobes->context->notifier,
               "the kernel is removing the breakpoints in the background, which can take a while; "
               "until then they still slow the target");
    links_close_in_background(&uprobes->processes.stale);
}

void uprobes_free(struct uprobes *uprobes)
{
    if (!uprobes)
        return;
    if (uprobes->has_thread) {
        pthread_mutex_lock(&uprobes->lock);
        uprobes->orders.must_stop = true;
        send_orders(uprobes);
        pthread_join(uprobes->thread, NULL);
    }
    close_links(uprobes);
    tell_delays(uprobes);
    vec_foreach(set, &uprobes->sets)
        site_set_free(*set);
    vec_fini(&uprobes->sets);
    vec_fini(&uprobes->orders.news);
    code_tracker_unlisten(uprobes->context->code, uprobes);
    ring_buffer__free(uprobes->news);
    close_if_open(uprobes->orders_fd);
    close_if_open(uprobes->settled_fd);
    if (uprobes->processes.marks)
        munmap((void *)uprobes->processes.marks, PID_LIMIT);
    free(uprobes);
}
