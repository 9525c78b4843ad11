#include "analysis/index/lessons.h"

void call_sites_fini(struct call_sites *sites)
{
    vec_foreach(site, sites)
        histogram_fini(&site->waits);
    vec_fini(sites);
    map_fini(&sites->by_key);
}

void lessons_fini(struct lessons *lessons)
{
    map_fini(&lessons->lock_futexes);
    map_fini(&lessons->descriptors);
    map_fini(&lessons->callers);
    map_fini(&lessons->unpaired);
    vec_foreach(durations, &lessons->endpoints)
        histogram_fini(durations);
    vec_fini(&lessons->endpoints);
    vec_fini(&lessons->ticks);
    map_fini(&lessons->endpoint_by_name);
    call_sites_fini(&lessons->sites);
}
