#include "output/text/page.h"

#include <inttypes.h>
#include <string.h>

void page_heading(const struct page *page, const char *title, const char *note)
{
    fprintf(page->out, "\n%s%s%s%s\n", page->bold, title, page->plain, note);
}

/* The bytes that fill a line: up to a space if there is one. */
static size_t line_bytes(const char *text, uint32_t columns)
{
    size_t length = 0, to_space = 0;
    while (text[length]) {
        uint32_t code_point = 0;
        char character[8] = {0};
        const size_t size = max_u64(text_decode(text + length, &code_point), 1);
        memcpy(character, text + length, size);
        const uint32_t width = text_name(character, PAGE_COLUMNS).columns;
        to_space = text[length] == ' ' ? length : to_space;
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
        const size_t length = line_bytes(text, PAGE_COLUMNS - indent);
        fprintf(page->out, "%.*s\n", (int)length, text);
        text += length + strspn(text + length, " ");
        if (!*text)
            return;
        fprintf(page->out, "%*s", (int)indent, "");
    }
}

void page_phrase_time(const struct page *page, struct phrase *text, uint64_t time_ns)
{
    const uint64_t since_ns = sub_or_zero(time_ns, page->report->model->start_ns);
    phrase_add(text, "+%" PRIu64 ".%03" PRIu64 " s", since_ns / NS_PER_S,
               since_ns % NS_PER_S / NS_PER_MS);
}

void page_entry(const struct page *page, struct rank what, uint64_t others, const char *remark)
{
    struct phrase text = {0};
    phrase_thread(&text, what.thread);
    phrase_add(&text, " at ");
    page_phrase_time(page, &text, what.start_ns);
    if (others)
        phrase_add(&text, ", %s like it", text_count(others).text);
    if (*remark)
        phrase_add(&text, "   %s", remark);
    fprintf(page->out, "%s%*s%s  ", page->bold, PAGE_INDENT - 2,
            what.duration_ns ? text_duration(what.duration_ns).text : "", page->plain);
    page_wrap(page, PAGE_INDENT, text.text);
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
