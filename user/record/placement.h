/* Keeps the tracer's own work out of the targets' way. */
#pragma once

#include "record/target/target.h"

#include <sched.h>

/* Those of `allowed` that no thread of the targets may use; or all, if that leaves none. */
cpu_set_t placement_other_cpus(const struct target *target, const cpu_set_t *allowed);
/* While a target lives, makes the calling thread a background worker on those CPUs, for good. */
void placement_give_way(const struct target *target);
