#include "record/code/mapping_losses.h"

#include <string.h>

/* Beyond that the oldest two become one, which only adds doubt. */
#define PERIOD_LIMIT 256

void mapping_losses_add(struct mapping_losses *losses, struct mapping_loss loss)
{
    while (losses->periods.count && vec_last(&losses->periods)->end_ns >= loss.start_ns) {
        const struct mapping_loss last = losses->periods.items[--losses->periods.count];
        loss.start_ns = min_u64(loss.start_ns, last.start_ns);
        loss.end_ns = max_u64(loss.end_ns, last.end_ns);
    }
    *vec_add(&losses->periods) = loss;
    if (losses->periods.count > PERIOD_LIMIT) {
        struct mapping_loss *periods = losses->periods.items;
        periods[1].start_ns = periods[0].start_ns;
        memmove(periods, periods + 1, --losses->periods.count * sizeof(*periods));
    }
}

void mapping_losses_fini(struct mapping_losses *losses)
{
    vec_fini(&losses->periods);
}

uint64_t mapping_losses_end_ns(const struct mapping_losses *losses, uint64_t at_ns)
{
    const size_t begun = vec_count_up_to(&losses->periods, start_ns, sub_or_zero(at_ns, 1));
    return begun ? losses->periods.items[begun - 1].end_ns : 0;
}

/*
 * A mapping that was there both before and after a loss is taken to have stayed, as a program's
 * own code does. That is not so where libraries are known to come and go.
 */
bool mapping_is_in_doubt(const struct mapping *mapping, const struct mapping_losses *losses,
                         uint64_t at_ns)
{
    const uint64_t loss_end_ns = mapping_losses_end_ns(losses, at_ns);
    if (mapping->reported_ns <= at_ns)
        return loss_end_ns > mapping->reported_ns;
    return mapping->is_reloaded && loss_end_ns > mapping->start_ns;
}
