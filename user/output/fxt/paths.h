/* Which of a report's critical paths a timeline draws: its slowest requests', and a command's. */
#pragma once

#include "report/report.h"

struct shown_path {
    const struct finding *finding;
    const char *endpoint; /* NULL for a command */
};

struct shown_paths {
    VEC(struct shown_path); /* longest first */
    uint64_t rows;          /* that they and the verdict take, at most */
};

/* The most that paths and the verdict take of a timeline's rows. */
static inline uint64_t paths_row_budget(uint64_t limit_rows)
{
    return limit_rows ? limit_rows / 8 : UINT64_MAX;
}

/* The verdict's part of that. */
static inline uint64_t verdict_row_budget(uint64_t limit_rows)
{
    return min_u64(paths_row_budget(limit_rows) / 4, 128);
}

/* Those that reach into `shown`, as far as the budget goes. They borrow from the report. */
struct shown_paths paths_choose(const struct report *report, struct window shown,
                                uint64_t limit_rows);

/* Whether the step after this one is another thread's. */
static inline bool step_is_handed_over(const struct report_step *step)
{
    return step[0].task.tid != step[1].task.tid || step[0].task.pid != step[1].task.pid;
}
