/* What the parts of the text report share: its width, colours and columns. */
#pragma once

#include "analysis/report.h"
#include "base/text.h"
#include "output/phrase.h"

#include <stdio.h>

#define PAGE_COLUMNS 100
/* An entry's duration, and then its details, start here. */
#define PAGE_INDENT 10
#define PAGE_LABEL_COLUMNS 13

struct page {
    FILE *out;
    const struct report *report;
    const char *bold; /* escape sequences, or "" without colour */
    const char *faint;
    const char *alarm;
    const char *hint;
    const char *plain;
};

/* After an empty line. `note` may be "". */
void page_heading(const struct page *page, const char *title, const char *note);
/* Ends a line that has reached column `indent`, and wraps to that column. */
void page_wrap(const struct page *page, uint32_t indent, const char *text);
/* "+1.204 s": from the start, as the times of --from and the timeline count. */
void page_phrase_time(const struct page *page, struct phrase *text, uint64_t time_ns);
/* The first line of an entry: "30.4 ms  worker (7012) at +1.204 s, 5 like it   remark". */
void page_entry(const struct page *page, struct rank what, uint64_t others, const char *remark);
/* A further line of it. */
void page_detail(const struct page *page, const char *label, const char *text);
