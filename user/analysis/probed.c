#include "analysis/probed.h"

#include "analysis/latency.h"

#include <assert.h>
#include <string.h>

struct durations {
    VEC(uint64_t) all_ns;
};

static struct window span_window(const struct probe_span *span)
{
    return (struct window){span->start_ns, span->end_ns};
}

static bool is_whole(const struct probe_span *span)
{
    return !span->flags || span->flags == (PROBE_UNFINISHED | PROBE_LANDED);
}

static struct rank rank_of(const struct probed_call *call)
{
    return (struct rank){window_ns(span_window(call->span)), call->span->start_ns,
                         call->during.thread};
}

static int compare_calls(const void *left, const void *right)
{
    return rank_compare(rank_of(left), rank_of(right));
}

static int compare_functions(const void *left, const void *right)
{
    const struct probed_function *a = left, *b = right;
    return a->max_ns != b->max_ns ? compare_u64(b->max_ns, a->max_ns)
                                  : strcmp(a->function->name, b->function->name);
}

static void split(struct probed_call *call, const struct ledger *ledger)
{
    const struct window window = span_window(call->span);
    call->during = totals_within(call->during.thread, window);
    const struct delay_range range =
        account_range(ledger_account(ledger, call->during.thread), window);
    for (size_t i = 0; i < range.count; i++)
        if (range.first[i].cause != CAUSE_NONE)
            call->stalled_ns[range.first[i].cause] += delay_share_ns(&range.first[i], window);
}

static void finish(struct probed_function *function, const struct durations *durations,
                   const struct ledger *ledger, uint32_t top)
{
    function->calls = durations->all_ns.count;
    function->p50_ns = percentile(durations->all_ns.items, durations->all_ns.count, 50);
    function->max_ns = percentile(durations->all_ns.items, durations->all_ns.count, 100);
    vec_keep_top(&function->slowest, compare_calls, top);
    vec_foreach(call, &function->slowest)
        split(call, ledger);
}

void probed_functions_init(struct probed_functions *functions, const struct ledger *ledger,
                           uint32_t top)
{
    struct map indexes = {0};
    VEC(struct durations) durations = {0};
    vec_foreach(thread, &ledger->model->threads)
        vec_foreach(span, &thread->probes) {
            if (!is_whole(span) || !thread->is_target)
                continue;
            if (!map_get(&indexes, (uintptr_t)span->function)) {
                *vec_add(functions) = (struct probed_function){.function = span->function};
                *vec_add(&durations) = (struct durations){0};
                map_set(&indexes, (uintptr_t)span->function, functions->count);
            }
            const size_t index = map_get(&indexes, (uintptr_t)span->function) - 1;
            assert(durations.items && index < durations.count);
            *vec_add(&durations.items[index].all_ns) = window_ns(span_window(span));
            struct probed_function *function = &functions->items[index];
            *vec_add(&function->slowest) = (struct probed_call){span, {.thread = thread}, {0}};
            vec_trim_to_top(&function->slowest, compare_calls, top);
        }
    for (size_t i = 0; i < durations.count; i++) {
        finish(&functions->items[i], &durations.items[i], ledger, top);
        vec_fini(&durations.items[i].all_ns);
    }
    vec_sort(functions, compare_functions);
    vec_fini(&durations);
    map_fini(&indexes);
}

void probed_functions_fini(struct probed_functions *functions)
{
    vec_foreach(function, functions)
        vec_fini(&function->slowest);
    vec_fini(functions);
}
