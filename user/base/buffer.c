#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    char *text;
    va_list args;
    va_start(args, format);
    const int length = vasprintf(&text, format, args);
    va_end(args);
    if (length < 0)
        out_of_memory();
    buffer_string(buffer, text);
    buffer->count--;
    free(text);
}

void buffer_shell_path(struct buffer *buffer, const char *before, const char *path)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./,:@";
    const char *quote = path[strspn(path, plain)] ? "'" : "";
    buffer_printf(buffer, "%s%s%s", before, *path == '-' ? "./" : "", quote);
    for (; *path; path++)
        buffer_printf(buffer, "%s", *path == '\'' ? "'\\''" : (const char[]){*path, '\0'});
    buffer_printf(buffer, "%s", quote);
}
