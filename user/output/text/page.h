/* What the parts of the text report share: its width, colours and columns. */
#pragma once

#include "base/text.h"
#include "report/phrase.h"
#include "report/report.h"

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

/* `report` is NULL for a page that shows none. */
struct page page_of(FILE *out, const struct report *report, bool colour);
/* After an empty line. `note` may be "". */
void page_heading(const struct page *page, const char *title, const char *note);
/* Ends a line that has reached column `indent`, and wraps to that column. */
void page_wrap(const struct page *page, uint32_t indent, const char *text);
void page_sentence(const struct page *page, const char *colour, const char *text);
/* A culprit's line under a total. */
void page_share(const struct page *page, uint64_t share_ns, uint64_t whole_ns, const char *who);
/* A labelled line of an entry. */
void page_detail(const struct page *page, const char *label, const char *text);
