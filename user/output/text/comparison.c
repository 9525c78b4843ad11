#include "output/text/comparison.h"

#include "base/output_file.h"
#include "output/text/page.h"

#include <string.h>

#define SCREEN_LINES 24
#define LABEL_COLUMNS 44
#define NAME_COLUMNS 32
#define LIMIT_COLUMNS 90

/* How many of each list are shown. */
struct list_lengths {
    size_t caveats;
    size_t others;
    size_t reasons;
    size_t rows;
};

/* The first that fits the screen is taken. */
static const struct list_lengths LENGTHS[] = {
    {12, 12, 4, 3}, {12, 6, 3, 3}, {12, 3, 3, 2}, {12, 3, 2, 2}, {12, 2, 2, 1},
    {12, 1, 1, 1},  {5, 1, 1, 1},  {3, 1, 1, 1},  {2, 0, 1, 0},  {1, 0, 0, 0},
};

struct comparison_page {
    struct page page;
    const struct comparison *comparison;
    struct list_lengths lengths;
    bool is_cut;
};

static size_t shown_of(struct comparison_page *sheet, size_t count, size_t most)
{
    sheet->is_cut |= count > most;
    return min_u64(count, most);
}

static void put_cells(const struct page *page, const struct phrase *label, const char *before,
                      const char *after, const char *change)
{
    fprintf(page->out, "%s%*s %9s %9s %9s", label->text,
            (int)sub_or_zero(LABEL_COLUMNS, phrase_columns(label)), "", before, after, change);
}

static void put_heading(const struct page *page, const struct phrase *title, const char *last)
{
    fprintf(page->out, "\n%s", page->bold);
    put_cells(page, title, "before", "after", "change");
    fprintf(page->out, "%s%s\n", last, page->plain);
}

static void put_figure(const struct page *page, const struct phrase *label,
                       const struct diff_figure *figure)
{
    put_cells(page, label, amount_text(figure->before_ns).text, amount_text(figure->after_ns).text,
              change_text(figure->before_ns, figure->after_ns).text);
    struct phrase noise = {0};
    if (figure->noise >= 10)
        phrase_add(&noise, ">999%%");
    else if (figure->noise > 0)
        phrase_add(&noise, "%.0f%%", 100 * figure->noise);
    const char *colour = figure->outcome == OUTCOME_WORSE    ? page->alarm
                         : figure->outcome == OUTCOME_BETTER ? page->hint
                                                             : page->faint;
    fprintf(page->out, " %5s %s%s%s\n", noise.text, colour, figure_judgement(figure), page->plain);
}

static struct phrase rate_text(double per_s)
{
    struct phrase rate = {0};
    if (per_s < 10)
        phrase_add(&rate, "%.2f", per_s);
    else
        phrase_add(&rate, "%s", text_count((uint64_t)rounded(per_s)).text);
    return rate;
}

static void put_figures(const struct page *page, const struct diff_subject *subject)
{
    struct phrase title = {0};
    if (subject->unit == PER_REQUEST) {
        phrase_add(&title, "Requests to ");
        phrase_path(&title, subject->after->name, NAME_COLUMNS);
    } else {
        phrase_add(&title, "For each %s", diff_unit_name(subject->unit));
    }
    put_heading(page, &title, " noise");
    for (size_t i = 0; i < subject->figures.count; i++) {
        struct phrase label = {0};
        phrase_add(&label, "  %s", figure_label(subject->figures.items[i].kind));
        put_figure(page, &label, &subject->figures.items[i]);
    }
    if (subject->unit != PER_REQUEST)
        return;
    put_cells(page, &(struct phrase){"  requests a second"}, rate_text(subject->before_per_s).text,
              rate_text(subject->after_per_s).text,
              change_text(subject->before_per_s, subject->after_per_s).text);
    fputc('\n', page->out);
    if (strcmp(subject->before->name, subject->after->name) == 0)
        return;
    struct phrase earlier = {0};
    phrase_path(&earlier, subject->before->name, 2 * NAME_COLUMNS);
    fprintf(page->out, "  %sbefore, it was %s%s\n", page->faint, earlier.text, page->plain);
}

static void put_times(const struct page *page, const struct phrase *label, double before_ns,
                      double after_ns, const char *remark)
{
    struct phrase change = {0};
    phrase_add(&change, "%c%s", after_ns < before_ns ? '-' : '+',
               amount_text(after_ns - before_ns).text);
    put_cells(page, label, amount_text(before_ns).text, amount_text(after_ns).text, change.text);
    fprintf(page->out, "%s\n", remark);
}

static void put_row(const struct page *page, const char *word, const struct diff_row *row,
                    const char *remark)
{
    struct phrase label = {0};
    phrase_add(&label, "    %s ", word);
    phrase_function(&label, row->name, LABEL_COLUMNS - phrase_columns(&label));
    put_times(page, &label, row->before_ns, row->after_ns, remark);
}

static void put_limit(const struct page *page, const char *when, const char *limit)
{
    if (!limit)
        return;
    fprintf(page->out, "    %-8s", when);
    page_wrap(page, 12, text_name(limit, LIMIT_COLUMNS).text);
}

static void put_reason(struct comparison_page *sheet, const struct diff_reason *reason)
{
    const struct page *page = &sheet->page;
    struct phrase label = {"  "};
    phrase_name(&label, reason->cause, NAME_COLUMNS);
    put_times(page, &label, reason->before_ns, reason->after_ns, "");
    put_limit(page, "before:", reason->limit_before);
    put_limit(page, "after:", reason->limit_after);
    for (size_t i = 0; i < shown_of(sheet, reason->culprits.count, sheet->lengths.rows); i++)
        put_row(page, "due to", &reason->culprits.items[i], "  of stalls each second");
    if (reason->caller.name)
        put_row(page, "under", &reason->caller, "  with what it calls");
    for (size_t i = 0; i < shown_of(sheet, reason->functions.count, sheet->lengths.rows); i++)
        put_row(page, "in", &reason->functions.items[i], "");
}

static void put_reasons(struct comparison_page *sheet, const struct diff_subject *subject)
{
    const size_t count = shown_of(sheet, subject->reasons.count, sheet->lengths.reasons);
    struct phrase title = {0};
    phrase_add(&title, "%s for each %s",
               subject->explains_excess ? "Slow requests' excess" : "Time",
               diff_unit_name(subject->unit));
    if (count)
        put_heading(&sheet->page, &title, "");
    for (size_t i = 0; i < count; i++)
        put_reason(sheet, &subject->reasons.items[i]);
}

static void put_others(struct comparison_page *sheet)
{
    const size_t others = sheet->comparison->subjects.count - 1;
    const size_t count = shown_of(sheet, others, sheet->lengths.others);
    struct phrase title = {0};
    phrase_count(&title, others, "other endpoint");
    if (count)
        put_heading(&sheet->page, &title, " noise");
    for (size_t i = 1; i <= count; i++) {
        const struct diff_subject *subject = &sheet->comparison->subjects.items[i];
        const struct diff_figure *figure = &subject->figures.items[subject->lead];
        struct phrase label = {"  "};
        phrase_path(&label, subject->after->name, NAME_COLUMNS);
        phrase_add(&label, ", %s", figure_label(figure->kind));
        put_figure(&sheet->page, &label, figure);
    }
}

static void put_comparison(struct comparison_page *sheet)
{
    const struct page *page = &sheet->page;
    const struct comparison *comparison = sheet->comparison;
    const char *headline = comparison->outcome == OUTCOME_WORSE ? page->alarm : page->bold;
    vec_foreach(sentence, &comparison->sentences)
        page_sentence(page, sentence == comparison->sentences.items ? headline : "", *sentence);
    for (size_t i = 0; i < shown_of(sheet, comparison->caveats.count, sheet->lengths.caveats); i++)
        page_sentence(page, "", comparison->caveats.items[i]);
    put_figures(page, comparison->subjects.items);
    put_reasons(sheet, comparison->subjects.items);
    put_others(sheet);
    if (sheet->is_cut)
        page_sentence(page, page->faint, "--html and --json have more.");
}

int comparison_text_write(FILE *out, const char *name, const struct comparison *comparison,
                          bool colour, struct error *error)
{
    char *text = NULL;
    for (size_t i = 0, lines = SIZE_MAX; i < ARRAY_SIZE(LENGTHS) && lines > SCREEN_LINES; i++) {
        free(text);
        size_t size_bytes = 0;
        FILE *draft = open_memstream(&text, &size_bytes);
        if (!draft)
            out_of_memory();
        put_comparison(&(struct comparison_page){page_of(draft, NULL, colour), comparison,
                                                 .lengths = LENGTHS[i]});
        if (fclose(draft) != 0)
            out_of_memory();
        lines = 0;
        for (size_t at = 0; at < size_bytes; at++)
            lines += text[at] == '\n';
    }
    fputs(text, out);
    free(text);
    return flush_stream(out, name, error);
}
