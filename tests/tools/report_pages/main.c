/*
 * report_pages shop: prints the HTML page of a made-up report of an hour, whose figures are known.
 * Requests take 1 ms, but three wait 30, 20 and 10 ms for a lock whose holder is preempted.
 *
 * report_pages named NAME: the same, with every name and text ending in NAME.
 *
 * report_pages full: the same, with every list, path, series and profile as large as it can be.
 */
#include "output/html/report.h"

#include <string.h>

#define MS NS_PER_MS
/* Beyond the integers that JavaScript holds exactly. */
#define START_NS ((UINT64_C(1) << 54) + 1)
#define HOUR_NS (3600 * NS_PER_S)
#define REQUESTS 3600

struct shop {
    struct report *report;
    const char *suffix;
    bool is_full;
    uint64_t seed;
};

static uint64_t below(struct shop *shop, uint64_t limit)
{
    return hash_u64(hash_u64(++shop->seed)) % limit;
}

static const char *named(struct shop *shop, const char *name)
{
    struct report_store *store = &shop->report->store;
    return store_text(store, arena_printf(&store->arena, "%s%s", name, shop->suffix));
}

static struct report_task task_of(struct shop *shop, const char *name, uint32_t tid)
{
    return (struct report_task){
        7, tid, named(shop, name), named(shop, "shop --port 80"), NULL, .goes_by_title = false};
}

static const struct stack *push(struct shop *shop, const struct stack *caller, const char *name)
{
    struct report_store *store = &shop->report->store;
    const struct function function = {
        .name = named(shop, name), .module = named(shop, "shop"), .file = named(shop, "shop.c")};
    return stack_table_push(&store->stacks, caller, store_function(store, &function));
}

/* "outer inner". */
static const struct stack *stack_of(struct shop *shop, const char *frames)
{
    const struct stack *stack = NULL;
    char *names = xstrdup(frames);
    for (char *rest = names; rest;)
        stack = push(shop, stack, strsep(&rest, " "));
    free(names);
    return stack;
}

/* Up to 60 frames of 20,000 functions with long names, which branch more the deeper they are. */
static const struct stack *random_stack(struct shop *shop)
{
    const struct stack *stack = NULL;
    uint64_t function = 0;
    for (uint64_t depth = 0, frames = 10 + below(shop, 50); depth < frames; depth++) {
        char name[128];
        function = hash_u64(function + 1 + (below(shop, 5) ? 0 : below(shop, 1 + depth))) % 20000;
        snprintf(name, sizeof(name), "shop::Catalogue<std::vector<Item<%u>>>::look_up_by_number",
                 (unsigned)function);
        stack = push(shop, stack, name);
    }
    return stack;
}

static struct report_place place_of(struct shop *shop, const char *frames)
{
    const struct stack *stack = shop->is_full ? random_stack(shop) : stack_of(shop, frames);
    return (struct report_place){.stack = stack, .function = stack->function};
}

static void add_time(struct shop *shop, struct profile *profile, const char *thread,
                     const char *cause, const struct stack *stack, uint64_t time_ns)
{
    struct report_store *store = &shop->report->store;
    profile_add(profile, store,
                (struct profile_entry){
                    .thread = profile_thread(profile, store, task_of(shop, thread, 0), 0),
                    .cause = cause,
                    .is_on_cpu = strcmp(cause, "running") == 0,
                    .is_idle = strcmp(cause, "idle") == 0,
                    .stack = stack,
                    .time_ns = time_ns,
                    .count = 1});
}

static void fill_at_random(struct shop *shop, struct profile *profile, size_t count)
{
    static const char *const causes[] = {"running", "running", "lock_wait", "disk_io", "idle"};
    for (size_t i = 0; shop->is_full && i < count; i++) {
        const char *cause = causes[below(shop, ARRAY_SIZE(causes))];
        const struct stack *stack = random_stack(shop);
        add_time(shop, profile, "worker", cause, stack, 1000 * NS_PER_S / (1 + below(shop, 9999)));
    }
}

static struct report_culprit backup(struct shop *shop, uint64_t share_ns)
{
    return (struct report_culprit){.task = task_of(shop, "backup", 9),
                                   .share_ns = share_ns,
                                   .place = place_of(shop, "main compress_block")};
}

/* The worker's wait for the flusher, which the backup keeps from its CPU. */
static struct finding wait_of(struct shop *shop, uint64_t start_ns, uint64_t duration_ns)
{
    struct report_store *store = &shop->report->store;
    const struct report_line line = {"step_1", "cause", named(shop, "flusher held the lock")};
    return (struct finding){.task = task_of(shop, "worker", 7),
                            .window = {start_ns, start_ns + duration_ns},
                            .duration_ns = duration_ns,
                            .remark = "",
                            .advice = named(shop, "move backup"),
                            .lines = {store_items(store, &line, 1, sizeof(line)), 1}};
}

static const struct finding *slow_request(struct shop *shop, uint64_t start_ns, uint64_t wait_ns)
{
    struct report_store *store = &shop->report->store;
    struct finding request = wait_of(shop, start_ns, MS + wait_ns);
    const uint64_t pairs = shop->is_full ? 200 : 1;
    VEC(struct report_step) path = {0};
    for (uint64_t i = 0, at_ns = start_ns; i < pairs; i++) {
        const struct report_culprit culprit = backup(shop, wait_ns / pairs);
        const struct window run = {at_ns, at_ns + MS / pairs};
        at_ns = run.end_ns + wait_ns / pairs;
        *vec_add(&path) = (struct report_step){run, request.task, "running", "running",
                                               .place = place_of(shop, "main serve parse")};
        *vec_add(&path) =
            (struct report_step){{run.end_ns, at_ns},
                                 task_of(shop, "flusher", 8),
                                 "lock_wait",
                                 "cpu_contention",
                                 .place = place_of(shop, "main cache_flush"),
                                 .culprits = {store_items(store, &culprit, 1, sizeof(culprit)), 1}};
    }
    (void)store_array(store, &request.path, &path);
    vec_fini(&path);
    request.peer = named(shop, "client");
    return store_items(store, &request, 1, sizeof(request));
}

static void add_stall(struct shop *shop, uint64_t start_ns, uint64_t wait_ns)
{
    struct report *report = shop->report;
    struct finding stall = wait_of(shop, start_ns, wait_ns);
    const struct report_task flusher = task_of(shop, "flusher", 8);
    const struct report_part part = {"waker_delayed",
                                     "cpu_contention",
                                     flusher,
                                     wait_ns,
                                     true,
                                     named(shop, "it waited for flusher")};
    const struct report_link link = {flusher, "cpu_contention", wait_ns,
                                     place_of(shop, "main cache_flush")};
    const struct report_culprit culprit = backup(shop, wait_ns);
    stall.stalled_ns = wait_ns;
    stall.place = place_of(shop, "main serve cache_get");
    stall.parts.items = &part;
    stall.chain.items = &link;
    stall.culprits.items = &culprit;
    stall.parts.count = stall.chain.count = stall.culprits.count = 1;
    const struct finding *kept = finding_copy(&report->store, &stall);
    *vec_add(&report->stalls) = kept;
    struct finding_group *group = groups_count(&report->stall_groups, "lock", finding_rank(kept));
    if (group)
        group->longest = kept;
    series_add(&report->stall_series, finding_rank(kept));
    if (!report->causes.count) {
        *vec_add(&report->causes) = (struct cause_total){.cause = part.cause, .text = part.text};
        *vec_add(&report->causes.items->culprits) = (struct culprit_total){.worst = culprit};
    }
    struct cause_total *total = report->causes.items;
    report->counts.stalls = total->culprits.items->stalls = ++total->stalls;
    report->counts.stalled_ns = total->culprits.items->share_ns = total->stalled_ns += wait_ns;
    total->longest_ns = max_u64(total->longest_ns, wait_ns);
}

static void add_endpoint(struct shop *shop, unsigned port)
{
    struct report *report = shop->report;
    char name[32];
    snprintf(name, sizeof(name), "127.0.0.1:%u", port);
    struct report_endpoint *endpoint =
        endpoints_find(&report->endpoints, &report->store, named(shop, name), REQUEST_SOCKET);
    for (uint64_t second = 0; second < REQUESTS; second++) {
        const uint64_t start_ns = START_NS + second * NS_PER_S;
        const bool is_slow = second && second % (shop->is_full ? 150 : 900) == 0;
        const uint64_t wait_ns = is_slow ? (REQUESTS - second) * 10 * MS / 900 : 0;
        histogram_add(&endpoint->durations, MS + wait_ns);
        series_add(&endpoint->series, (struct rank){MS + wait_ns, start_ns, 7});
        if (!is_slow)
            continue;
        *vec_add(&endpoint->slowest) = slow_request(shop, start_ns, wait_ns);
        add_stall(shop, start_ns + MS, wait_ns);
        endpoint->slow_count++;
        endpoint->excess_ns += wait_ns;
    }
    endpoint->typical_ns = MS;
    struct excess_part *part = endpoint_part(endpoint, "lock");
    *part = (struct excess_part){.key = part->key,
                                 .slow_ns = endpoint->excess_ns,
                                 .cause = "lock_wait",
                                 .root_cause = "cpu_contention",
                                 .task = task_of(shop, "flusher", 8),
                                 .text = named(shop, "flusher held the lock")};
    const struct stack *parse = stack_of(shop, "main serve parse");
    add_time(shop, &endpoint->slow_paths, "worker", "running", parse, endpoint->slow_count * MS);
    add_time(shop, &endpoint->slow_paths, "flusher", "cpu_contention",
             stack_of(shop, "main cache_flush"), endpoint->excess_ns);
    add_time(shop, &endpoint->typical_paths, "worker", "running", parse, 100 * MS);
    endpoint->slow_paths.request_count = endpoint->slow_count;
    endpoint->typical_paths.request_count = 100;
    fill_at_random(shop, &endpoint->slow_paths, 2000);
    fill_at_random(shop, &endpoint->typical_paths, 2000);
}

static void add_profile(struct shop *shop)
{
    static const struct {
        const char *thread, *cause, *frames;
        uint64_t time_s;
    } rows[] = {
        {"worker", "running", "main serve parse", 50},
        {"worker", "running", "main serve render escape", 20},
        {"worker", "running", "main serve render render escape", 10},
        {"flusher", "running", "main cache_flush", 20},
        {"worker", "lock_wait", "main serve cache_get", 6},
        {"worker", "idle", "main next_client", 3000},
    };
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
        add_time(shop, &shop->report->profile, rows[i].thread, rows[i].cause,
                 stack_of(shop, rows[i].frames), rows[i].time_s * NS_PER_S);
    fill_at_random(shop, &shop->report->profile, 100000);
}

int main(int argc, char **argv)
{
    const bool is_named = argc == 3 && strcmp(argv[1], "named") == 0;
    const bool is_full = argc == 2 && strcmp(argv[1], "full") == 0;
    if (!is_named && !is_full && (argc != 2 || strcmp(argv[1], "shop") != 0)) {
        fputs("usage: report_pages shop|full, or report_pages named NAME\n", stderr);
        return 2;
    }
    struct report *report = report_new(&(struct report_options){.min_stall_ns = MS, .top = 10});
    struct shop shop = {report, is_named ? argv[2] : "", is_full, 0};
    report->window = (struct window){START_NS, START_NS + HOUR_NS};
    report->has_wakeups = true;
    report->host = named(&shop, "web-3");
    report->kernel = named(&shop, "6.1.0");
    /* It starts at 2026-03-14 14:00:00 +01:00. */
    wall_clock_add(
        &report->wall_clock,
        (struct wall_setting){START_NS, (int64_t)(1773493200 * NS_PER_S - START_NS), 3600, true});
    for (uint32_t i = 0; i < (is_full ? 5000 : 1); i++) {
        const uint64_t at_ns = START_NS + HOUR_NS / 3 + i * 100 * MS;
        *vec_add(&report->threads) = (struct report_thread){.task = task_of(&shop, "worker", 7 + i),
                                                            .times.running_ns = 80 * NS_PER_S};
        *vec_add(&report->gaps) =
            (struct report_gap){LOST_KERNEL_EVENTS, 0, {at_ns, at_ns + MS}, 1234};
        report->counts.lost_kernel_events += 1234;
    }
    for (unsigned port = 80; port < (is_full ? 92 : 81); port++)
        add_endpoint(&shop, port);
    add_profile(&shop);
    report_finish(report);

    struct error error;
    const bool failed = report_html_write(stdout, "standard output", report, &error);
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    report_free(report);
    return failed;
}
