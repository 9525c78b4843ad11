#include "output/fxt/paths.h"

#include <string.h>

/* Its slice, the instant at its start, and the flow to that. */
#define ROWS_PER_PATH 3
/* An instant where the path reaches a thread and one where it leaves, and a flow to each. */
#define ROWS_PER_VISIT 4

static uint64_t rows_of(const struct finding *finding)
{
    uint64_t visits = 1;
    for (size_t i = 0; i + 1 < finding->path.count; i++)
        visits += step_is_handed_over(&finding->path.items[i]);
    return ROWS_PER_PATH + finding->path.count + ROWS_PER_VISIT * visits;
}

static void offer(struct shown_paths *paths, struct window shown, const struct finding *finding,
                  const char *endpoint)
{
    if (finding && window_ns(window_clip(finding->window, shown)))
        *vec_add(paths) = (struct shown_path){finding, endpoint};
}

static int compare_paths(const void *left, const void *right)
{
    const struct shown_path *a = left, *b = right;
    const int by_rank = finding_compare(&a->finding, &b->finding);
    return by_rank ? by_rank
                   : strcmp(a->endpoint ? a->endpoint : "", b->endpoint ? b->endpoint : "");
}

struct shown_paths paths_choose(const struct report *report, struct window shown,
                                uint64_t limit_rows)
{
    struct shown_paths offered = {0}, chosen = {.rows = verdict_row_budget(limit_rows)};
    if (report->command && report->command->process_count > 1)
        offer(&offered, shown, report->command, NULL);
    vec_foreach(endpoint, &report->endpoints) {
        vec_foreach(request, &endpoint->slowest)
            offer(&offered, shown, *request, endpoint->name);
        /* The text report lists these, which need not be among the slowest. */
        for (size_t i = 0; i < min_u64(endpoint->groups.count, report->options.top); i++)
            offer(&offered, shown, endpoint->groups.items[i].longest, endpoint->name);
    }
    vec_sort(&offered, compare_paths);
    vec_foreach(path, &offered) {
        const uint64_t rows = rows_of(path->finding);
        const bool is_repeated = path != offered.items && compare_paths(path - 1, path) == 0;
        if (is_repeated || rows > paths_row_budget(limit_rows) - chosen.rows)
            continue;
        *vec_add(&chosen) = *path;
        chosen.rows += rows;
    }
    vec_fini(&offered);
    return chosen;
}
