#include "output/text/functions.h"

#define LISTED_FUNCTIONS 5
#define LEAST_SAMPLES 20
#define FUNCTION_COLUMNS 70

/* Ties keep the profile's order. */
static int compare_hottest_first(const void *left, const void *right)
{
    const struct profile_function *a = *(const struct profile_function *const *)left;
    const struct profile_function *b = *(const struct profile_function *const *)right;
    const int order = compare_u64(b->own_ns, a->own_ns);
    return order ? order : (a > b) - (a < b);
}

void text_hottest_functions(const struct page *page)
{
    const struct profile *profile = &page->report->profile;
    const struct profile_totals totals = profile_totals(profile);
    VEC(const struct profile_function *) hottest = {0};
    bool has_function = false;
    vec_foreach(sum, &profile->functions) {
        if (sum->own_ns <= totals.cpu_ns / 100)
            continue;
        *vec_add(&hottest) = sum;
        has_function |= profile_is_function(sum->function);
    }
    const bool is_listed = has_function && totals.samples >= LEAST_SAMPLES;
    vec_keep_top(&hottest, compare_hottest_first,
                 is_listed ? min_u64(LISTED_FUNCTIONS, page->report->options.top) : 0);
    if (hottest.count) {
        page_heading(page, "Hottest functions", ", with their time in libraries and the kernel");
        fprintf(page->out, "%s%10s %5s %10s  %s%s\n", page->faint, "own", "share", "total",
                "function", page->plain);
    }
    vec_foreach(sum, &hottest) {
        struct phrase share = {0}, name = {0};
        phrase_percent(&share, (*sum)->own_ns, totals.cpu_ns);
        phrase_function(&name, (*sum)->function->name, FUNCTION_COLUMNS);
        fprintf(page->out, "%10s %5s %10s  %s\n", text_duration((*sum)->own_ns).text, share.text,
                text_duration((*sum)->total_ns).text, name.text);
    }
    vec_fini(&hottest);
}
