#include "output/text/page.h"

#include <string.h>

#define SHARE_COLUMNS 16

struct page page_of(FILE *out, const struct report *report, bool colour)
{
    if (colour)
        return (struct page){out,          report,     "\033[1m", "\033[2m",
                             "\033[1;31m", "\033[32m", "\033[0m"};
    return (struct page){out, report, "", "", "", "", ""};
}

void page_heading(const struct page *page, const char *title, const char *note)
{
    fprintf(page->out, "\n%s%s%s%s\n", page->bold, title, page->plain, note);
}

/* The bytes that fill a line: up to a space if there is one, but not that in "(+1.204 s)". */
static size_t line_bytes(const char *text, uint32_t columns)
{
    size_t length = 0, to_space = 0;
    while (text[length]) {
        uint32_t code_point = 0;
        char character[8] = {0};
        const size_t size = max_u64(text_decode(text + length, &code_point), 1);
        memcpy(character, text + length, size);
        const uint32_t width = text_name(character, PAGE_COLUMNS).columns;
        to_space = text[length] == ' ' && strncmp(text + length, " s)", 3) != 0 ? length : to_space;
        if (width > columns)
            return to_space ? to_space : length;
        columns -= width;
        length += size;
    }
    return length;
}

void page_wrap(const struct page *page, uint32_t indent, const char *text)
{
    for (;;) {
        size_t length = line_bytes(text, PAGE_COLUMNS - indent);
        while (length > 1 && text[length - 1] == ' ')
            length--;
        fprintf(page->out, "%.*s\n", (int)length, text);
        text += length + strspn(text + length, " ");
        if (!*text)
            return;
        fprintf(page->out, "%*s", (int)indent, "");
    }
}

void page_sentence(const struct page *page, const char *colour, const char *text)
{
    fputs(colour, page->out);
    page_wrap(page, 0, text);
    fputs(*colour ? page->plain : "", page->out);
}

void page_share(const struct page *page, uint64_t share_ns, uint64_t whole_ns, const char *who)
{
    struct phrase percent = {0};
    phrase_percent(&percent, share_ns, whole_ns);
    fprintf(page->out, "%*s%8s %5s  ", PAGE_INDENT, "", text_duration(share_ns).text, percent.text);
    page_wrap(page, PAGE_INDENT + SHARE_COLUMNS, who);
}

void page_detail(const struct page *page, const char *label, const char *text)
{
    if (!*text)
        return;
    fprintf(page->out, "%*s%s%-*s%s", PAGE_INDENT, "",
            strcmp(label, "try") == 0 ? page->hint : page->faint, PAGE_LABEL_COLUMNS, label,
            page->plain);
    page_wrap(page, PAGE_INDENT + PAGE_LABEL_COLUMNS, text);
}
