/* The work that a kworker was doing. Each gives NULL for any other thread, or if it is not known.
 */
#pragma once

#include "model/model.h"

/* The one that was seen most often within the window, or at its very end. */
const char *work_within(const struct thread *thread, struct window window);

static inline const char *work_at_waking(const struct thread *thread, uint64_t woken_ns)
{
    return work_within(thread, (struct window){woken_ns, woken_ns});
}
