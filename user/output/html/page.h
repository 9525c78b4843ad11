/*
 * One self-contained HTML file: a page's script and style, which `bundle` joins at build time, and
 * its data as JSON. The script, in pages/NAME/, defines render(data, main).
 */
#pragma once

#include "base/error.h"
#include "output/json/json.h"

struct html_page {
    const char *markup; /* all that precedes the data */
};

/* Defines `static const struct html_page variable`, from the folder of that name in pages/. */
#define HTML_PAGE(variable, folder)                          \
    __asm__(".pushsection .rodata\n" #variable "_markup:\n"  \
            ".incbin \"" HTML_BUNDLES "/" folder ".html\"\n" \
            ".byte 0\n"                                      \
            ".popsection");                                  \
    extern const char variable##_markup[];                   \
    static const struct html_page variable = {variable##_markup}

/*
 * `put_data` writes the members of one object; its strings may hold anything. Flushes `out`, and
 * fails if it could not be written. `name` is for messages.
 */
int html_page_write(FILE *out, const char *name, const struct html_page *page,
                    void (*put_data)(struct json *json, const void *value), const void *value,
                    struct error *error);
