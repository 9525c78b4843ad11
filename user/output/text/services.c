#include "output/text/services.h"

/* With the verdict, so many fit on a screen of 24 lines. --top raises it from 15 on. */
#define SHOWN_SERVICES 5
#define SHOWN_CULPRITS 2
#define LEAST_SHARE_PERCENT 10
#define SERVICE_COLUMNS 40

static void put_culprit(const struct page *page, const struct service_total *total,
                        const struct service_culprit *culprit)
{
    const struct report_task task = culprit->worst.task;
    struct phrase who = {0};
    if (culprit->is_several) {
        phrase_name(&who, task.name, SERVICE_COLUMNS);
        phrase_add(&who, " (several");
        phrase_service(&who, task);
        phrase_add(&who, ")");
    } else {
        phrase_task(&who, task);
    }
    phrase_place(&who, &culprit->worst.place);
    page_share(page, culprit->share_ns, total->stalled_ns, who.text);
}

static void put_service(const struct page *page, const struct service_total *total)
{
    struct phrase head = {0};
    phrase_path(&head, service_name(total->service), SERVICE_COLUMNS);
    phrase_add(&head, ": ");
    phrase_count(&head, total->stalls, "stall");
    phrase_add(&head, ", at worst %s; ", text_duration(total->longest_ns).text);
    phrase_percent(&head, total->causes.items[0].share_ns, total->stalled_ns);
    phrase_add(&head, " %s", total->causes.items[0].name);
    fprintf(page->out, "%s%*s%s  ", page->bold, PAGE_INDENT - 2,
            text_duration(total->stalled_ns).text, page->plain);
    page_wrap(page, PAGE_INDENT, head.text);
    for (size_t i = 0; i < min_u64(total->culprits.count, SHOWN_CULPRITS); i++)
        if (!i || total->culprits.items[i].share_ns >=
                      scale_u64(total->stalled_ns, LEAST_SHARE_PERCENT, 100))
            put_culprit(page, total, &total->culprits.items[i]);
}

void text_services_by_time_lost(const struct page *page)
{
    const struct service_totals *totals = &page->report->services;
    if (totals->count < 2 || !totals->items[0].stalls)
        return;
    const uint64_t top = page->report->options.top;
    const size_t shown = max_u64(top / 3, min_u64(top, SHOWN_SERVICES));
    page_heading(page, "Services by time lost", "");
    uint64_t rest = 0, rest_ns = 0;
    for (size_t i = 0; i < totals->count && totals->items[i].stalls; i++) {
        if (i < shown) {
            put_service(page, &totals->items[i]);
            continue;
        }
        rest++;
        rest_ns += totals->items[i].stalled_ns;
    }
    if (rest)
        fprintf(page->out, "%*s  %s more\n", PAGE_INDENT - 2, text_duration(rest_ns).text,
                text_count(rest).text);
}
