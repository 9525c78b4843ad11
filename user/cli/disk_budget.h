/*
 * Holds the snapshots of one run to a size on disk, by removing the mildest. It removes only files
 * that it was given, and that are still as they were then. For one thread at a time.
 */
#pragma once

#include "base/output_file.h"
#include "base/vec.h"
#include "cli/report_outputs.h"

struct kept_snapshot;

/* Zero but for the first two is empty. */
struct disk_budget {
    uint64_t limit_bytes; /* 0 for none */
    const struct notifier *notifier;
    VEC(struct kept_snapshot) kept; /* oldest first */
    uint64_t used_bytes;
    uint32_t removed_count;
};

struct written_snapshot {
    uint32_t number;
    uint64_t severity;
    bool must_stay;                                      /* for now, even if it is the mildest */
    const struct output_file *files[2 + REPORT_OUTPUTS]; /* committed, or NULL */
};

/* Counts a snapshot, and removes what no longer fits, which may be that one. One always stays. */
void disk_budget_add(struct disk_budget *budget, const struct written_snapshot *written);
/* The severity that a snapshot needs to be kept: 0 until the budget has been reached. */
uint64_t disk_budget_least_severity(const struct disk_budget *budget);
void disk_budget_fini(struct disk_budget *budget);
