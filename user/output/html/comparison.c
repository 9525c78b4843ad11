#include "output/html/comparison.h"

#include "output/html/page.h"
#include "output/json/comparison.h"

HTML_PAGE(diff_page, "diff");

static void put_data(struct json *json, const void *comparison)
{
    json_comparison(json, comparison);
}

int comparison_html_write(FILE *out, const char *name, const struct comparison *comparison,
                          struct error *error)
{
    return html_page_write(out, name, &diff_page, put_data, comparison, error);
}
