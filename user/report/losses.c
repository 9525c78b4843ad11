#include "report/losses.h"

#include "base/text.h"

#include <stdio.h>

static void add_count(struct report_losses *losses, uint64_t count, const char *noun,
                      const char *effect)
{
    if (!count)
        return;
    struct report_loss *loss = &losses->items[losses->count++];
    snprintf(loss->what, sizeof(loss->what), "%s %s%s", text_count(count).text, noun,
             count == 1 ? "" : "s");
    loss->effect = effect;
}

struct report_losses report_losses(const struct report *report)
{
    const struct report_counts *counts = &report->counts;
    struct report_losses losses = {0};
    add_count(&losses, counts->lost_kernel_events, "kernel event",
              "Totals are incomplete; the timeline marks the gaps.");
    add_count(&losses, counts->lost_samples, "sample", "The timeline marks the gaps.");
    add_count(&losses, counts->lost_probe_hits, "probe hit",
              "Spans are missing; probe less, or raise --buffer-size.");
    add_count(&losses, counts->lost_perf_records, "perf record",
              "Names or switches may be missing; the timeline marks the gaps.");
    const bool are_gaps_counted = losses.count > 0;
    add_count(&losses, counts->lost_pt_gaps, "Intel PT section", "The calls in each are missing.");
    add_count(&losses, sub_or_zero(counts->decode_errors, counts->lost_pt_gaps),
              "undecodable Intel PT section", "The calls in each are missing.");
    if (report->is_cut_off)
        losses.items[losses.count++] =
            (struct report_loss){"the end of the file", "What came before it is shown."};
    if (report->gaps.count && !are_gaps_counted)
        losses.items[losses.count++] =
            (struct report_loss){"an unknown number of events", "The timeline marks the gaps."};
    return losses;
}
