/* All that is known about one stall, as a finding. */
#pragma once

#include "analysis/explain.h"
#include "analysis/stalls.h"

struct stall_site {
    struct code_place place;
    const struct syscall *call; /* may be NULL */
    bool is_anywhere;           /* it was preempted or interrupted wherever it happened to be */
};

/* Where the stalled thread itself was, during the largest part. */
struct stall_site stall_site_of(const struct breakdown *breakdown);
const struct finding *stall_explain(struct explainer *explainer, const struct stall *stall,
                                    enum effort effort);
