#include "output/text/stalls.h"

#include "output/stall_story.h"

#include <string.h>

#define SHOWN_CULPRITS 3
#define LEAST_SHARE_PERCENT 5

static void put_sentence(const struct page *page, const char *colour, const struct phrase *text)
{
    fputs(colour, page->out);
    page_wrap(page, 0, text_name(text->text, PAGE_COLUMNS).text);
    fputs(*colour ? page->plain : "", page->out);
}

/* The slow request may not be a stall at all. */
static void put_longest_outlier(const struct page *page, uint64_t worst_stall_ns)
{
    const struct report *report = page->report;
    const struct outlier *run = report->runs.count ? report->runs.items : NULL;
    const struct outlier *wait = report->unusual_waits.count ? report->unusual_waits.items : NULL;
    const struct outlier *longest =
        wait && (!run || wait->duration_ns > run->duration_ns) ? wait : run;
    if (!longest || longest->duration_ns / 2 < worst_stall_ns)
        return;
    struct phrase text = {0};
    phrase_add(&text, "The longest %s was %s, by ",
               longest == run ? "run on a CPU" : "unusual wait",
               text_duration(longest->duration_ns).text);
    phrase_thread(&text, longest->thread);
    phrase_function(&text, place_stack(longest->place));
    phrase_add(&text, ".");
    put_sentence(page, "", &text);
}

static void put_all_clear(const struct page *page)
{
    const struct report *report = page->report;
    const bool is_partial = report->model->gaps.count || !report->model->has_wakeups;
    struct phrase text = {0};
    phrase_add(&text, "Nothing stalled for %s or more in %s%s.",
               text_duration(report->options.min_stall_ns).text,
               text_duration(report->model->end_ns - report->model->start_ns).text,
               is_partial ? ", as far as the recording shows" : "");
    put_sentence(page, page->bold, &text);
    put_longest_outlier(page, 0);
}

/* What a cause's worst stall was about, where no thread is to blame. */
static void add_subject(struct phrase *text, const char *prefix, const struct explanation *worst)
{
    const struct evidence *evidence = &worst->evidence;
    const char *subject =
        evidence->interrupts.count ? evidence->interrupts.items[0].name : evidence->file;
    if (subject && subject == evidence->file && strlen(subject) > PAGE_COLUMNS / 3 &&
        strrchr(subject, '/'))
        subject = strrchr(subject, '/') + 1;
    if (subject)
        phrase_add(text, "%s%s", prefix, text_name(subject, PAGE_COLUMNS / 3).text);
    else if (worst->stall->place.user)
        phrase_function(text, worst->stall->place.user);
}

void text_verdict(const struct page *page)
{
    const struct report *report = page->report;
    const struct summary *summary = &report->summary;
    if (!summary->causes.count) {
        put_all_clear(page);
        return;
    }
    const struct stall *worst = summary->causes.items[0].worst.stall;
    vec_foreach(total, &summary->causes)
        if (stall_compare(total->worst.stall, worst) < 0)
            worst = total->worst.stall;
    struct phrase first = {0}, second = {0};
    phrase_count(&first, report->stalls.count, "stall");
    phrase_add(&first, " in %s cost %s. The worst held ",
               text_duration(report->model->end_ns - report->model->start_ns).text,
               text_duration(summary->stalled_ns).text);
    phrase_thread(&first, worst->thread);
    phrase_add(&first, " for %s.", text_duration(worst->duration_ns).text);
    put_sentence(page, page->bold, &first);

    const struct cause_total *chief = summary->causes.items;
    phrase_percent(&second, chief->stalled_ns, summary->stalled_ns);
    phrase_add(&second, " of that was %s", cause_name(chief->cause));
    if (chief->culprits.count) {
        phrase_add(&second, "; the main culprit is ");
        phrase_thread(&second, chief->culprits.items[0].worst.thread);
        phrase_function(&second, chief->culprits.items[0].worst.stack);
    } else {
        add_subject(&second, ", at worst for ", &chief->worst);
    }
    phrase_add(&second, ".");
    put_sentence(page, "", &second);
    put_longest_outlier(page, worst->duration_ns);
}

static void put_cause(const struct page *page, const struct cause_total *total)
{
    struct phrase head = {0};
    phrase_count(&head, total->stalls, "stall");
    phrase_add(&head, ", at worst %s", text_duration(total->worst.stall->duration_ns).text);
    if (!total->culprits.count)
        add_subject(&head, " for ", &total->worst);
    fprintf(page->out, "%s%*s  %-16s%s", page->bold, PAGE_INDENT - 2,
            text_duration(total->stalled_ns).text, cause_name(total->cause), page->plain);
    page_wrap(page, PAGE_INDENT + 16, head.text);

    const uint64_t least_ns = scale_u64(total->stalled_ns, LEAST_SHARE_PERCENT, 100);
    for (size_t i = 0; i < min_u64(total->culprits.count, SHOWN_CULPRITS); i++) {
        const struct culprit_total *culprit = &total->culprits.items[i];
        if (i && culprit->share_ns < least_ns)
            break;
        struct phrase share = {0}, who = {0};
        phrase_percent(&share, culprit->share_ns, total->stalled_ns);
        phrase_thread(&who, culprit->worst.thread);
        phrase_function(&who, culprit->worst.stack);
        fprintf(page->out, "%*s%8s %5s  ", PAGE_INDENT, "", text_duration(culprit->share_ns).text,
                share.text);
        page_wrap(page, PAGE_INDENT + 16, who.text);
    }
}

void text_causes(const struct page *page)
{
    if (page->report->summary.causes.count)
        page_heading(page, "Stalled time by cause and culprit", "");
    vec_foreach(total, &page->report->summary.causes)
        put_cause(page, total);
}

static void put_line(void *context, const char *key, const char *label, const struct phrase *text)
{
    (void)key;
    page_detail(context, label, text->text);
}

void text_stall(const struct page *page, const struct explanation *explanation, uint64_t others)
{
    const struct stall *stall = explanation->stall;
    struct page lines = *page;
    page_entry(page, (struct rank){stall->duration_ns, stall->start_ns, stall->thread}, others,
               cause_meaning(stall->cause));
    stall_story_tell(explanation, &(struct story_sink){put_line, &lines});
}

void text_worst_stalls(const struct page *page)
{
    const struct summary *summary = &page->report->summary;
    if (summary->repeats.count)
        page_heading(page, "Worst stalls", "");
    vec_foreach(repeat, &summary->repeats) {
        if (repeat != summary->repeats.items)
            fputc('\n', page->out);
        text_stall(page, &repeat->explanation, repeat->stalls - 1);
    }
}
