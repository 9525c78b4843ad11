#include "output/html/page.h"

#include "base/output_file.h"

int html_page_write(FILE *out, const char *name, const struct html_page *page,
                    void (*put_data)(struct json *json, const void *value), const void *value,
                    struct error *error)
{
    struct json json = {.out = out, .is_embedded = true};
    fputs(page->markup, out);
    fputs("<script type=\"application/json\" id=\"data\">", out);
    json_open_object(&json, NULL);
    put_data(&json, value);
    json_close_object(&json);
    fputs("</script>\n</body>\n</html>\n", out);
    return flush_stream(out, name, error);
}
