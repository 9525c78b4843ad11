#include "output/text/lists.h"

#include "output/stall_story.h"

#define BAR_COLUMNS 50
/* Of --top: these lists come second to the stalls. */
#define SHORT_LIST_DIVISOR 3

static size_t short_list(const struct page *page, size_t count)
{
    const uint64_t top = page->report->options.top;
    return min_u64(count, max_u64(top / SHORT_LIST_DIVISOR, min_u64(top, 3)));
}

void text_latency(const struct page *page)
{
    static const char *const labels[LATENCY_BUCKETS] = {"< 10 us", "< 100 us", "< 1 ms",
                                                        "< 10 ms", "< 100 ms", "longer"};
    const struct latency *latency = &page->report->latency;
    if (!latency->wakeups)
        return;
    struct phrase note = {0};
    phrase_add(&note, ": p50 %s, p99 %s, max %s, of ", text_duration(latency->p50_ns).text,
               text_duration(latency->p99_ns).text, text_duration(latency->max_ns).text);
    phrase_count(&note, latency->wakeups, "wake-up");
    page_heading(page, "Wake-up latency", note.text);

    uint64_t most = 0, shown = 0;
    for (size_t i = 0; i < LATENCY_BUCKETS; i++)
        most = max_u64(most, latency->buckets[i]);
    for (size_t i = 0; i < LATENCY_BUCKETS && shown < latency->wakeups; i++) {
        const uint64_t count = latency->buckets[i];
        shown += count;
        if (!shown)
            continue;
        fprintf(page->out, "%*s  %13s%s", PAGE_INDENT - 2, labels[i], text_count(count).text,
                count ? "  " : "");
        for (uint64_t left = max_u64(scale_u64(BAR_COLUMNS, count, most), count > 0); left; left--)
            fputc('#', page->out);
        fputc('\n', page->out);
    }
}

static void put_outlier(const struct page *page, const struct outlier *outlier, const char *remark,
                        const char *label)
{
    page_entry(page, (struct rank){outlier->duration_ns, outlier->start_ns, outlier->thread},
               outlier->count - 1, remark);
    struct phrase stack = {0}, waker = {0};
    phrase_stack(&stack, outlier->syscall, place_stack(outlier->place), STORY_COLUMNS);
    page_detail(page, label, stack.text);
    if (outlier->waker)
        phrase_thread(&waker, outlier->waker);
    page_detail(page, "woken by", waker.text);
}

void text_outliers(const struct page *page)
{
    const struct report *report = page->report;
    if (report->runs.count)
        page_heading(page, "Longest runs on a CPU", "");
    for (size_t i = 0; i < short_list(page, report->runs.count); i++) {
        const struct outlier *run = &report->runs.items[i];
        put_outlier(page, run, run->syscall ? "in one syscall" : "", "running in");
    }
    if (report->unusual_waits.count)
        page_heading(page, "Waits that are unusual for their call site", "");
    for (size_t i = 0; i < short_list(page, report->unusual_waits.count); i++) {
        const struct outlier *wait = &report->unusual_waits.items[i];
        struct phrase remark = {0};
        phrase_add(&remark, "usually %s", text_duration(wait->usual_ns).text);
        put_outlier(page, wait, remark.text, "waiting in");
    }
}

static void add_part(struct phrase *text, const char *name, uint64_t part_ns)
{
    if (part_ns)
        phrase_add(text, "%s%s %s", *text->text ? ", " : "", name, text_duration(part_ns).text);
}

static void put_call(const struct page *page, const struct probed_call *call)
{
    const struct probe_span *span = call->span;
    struct phrase states = {0}, causes = {0};
    add_part(&states, "running", call->during.running_ns);
    add_part(&states, "runnable", call->during.runnable_ns);
    add_part(&states, "blocked", call->during.blocked_ns);
    add_part(&states, "unknown", call->during.unknown_ns);
    for (enum cause cause = 0; cause < CAUSES; cause++)
        add_part(&causes, cause_name(cause), call->stalled_ns[cause]);
    page_entry(page,
               (struct rank){span->end_ns - span->start_ns, span->start_ns, call->during.thread}, 0,
               states.text);
    page_detail(page, "stalled by", causes.text);
}

void text_probes(const struct page *page)
{
    vec_foreach(function, &page->report->probed) {
        struct phrase title = {0}, note = {0};
        phrase_add(&title, "Slowest calls of ");
        phrase_name(&title, function->function->name, PAGE_COLUMNS / 3);
        phrase_add(&note, ": p50 %s, of ", text_duration(function->p50_ns).text);
        phrase_count(&note, function->calls, "call");
        page_heading(page, title.text, note.text);
        for (size_t i = 0; i < short_list(page, function->slowest.count); i++)
            put_call(page, &function->slowest.items[i]);
    }
}
