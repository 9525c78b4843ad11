#include "report/diff/summary.h"

void summary_fini(struct summary *summary)
{
    vec_foreach(endpoint, &summary->endpoints) {
        vec_fini(&endpoint->series);
        vec_fini(&endpoint->paths);
        vec_fini(&endpoint->excess);
    }
    vec_fini(&summary->endpoints);
    vec_fini(&summary->cpu_series);
    vec_fini(&summary->stall_series);
    vec_fini(&summary->causes);
    vec_fini(&summary->profile);
    vec_fini(&summary->callers);
    vec_fini(&summary->command);
    vec_fini(&summary->culprits);
    vec_fini(&summary->limits);
    string_pool_fini(&summary->strings);
}
