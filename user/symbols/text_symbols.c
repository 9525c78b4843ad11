#include "symbols/text_symbols.h"

#include "base/safe_open.h"

#include <unistd.h>

#define LINE_LIMIT_BYTES (64 * KIB)
#define TEXT_LIMIT_BYTES (1024 * MIB)
/* kallsyms gives no sizes, and what follows a module's last function may be far away. */
#define KERNEL_FUNCTION_LIMIT_BYTES (128 * KIB)
/* More than the per-CPU variables take, which come first and have small addresses. */
#define KALLSYMS_PREAMBLE_BYTES (128 * KIB)

typedef void line_parser(const char *line, struct symbol_table *table);

static int hex_digit(char letter)
{
    if (letter >= '0' && letter <= '9')
        return letter - '0';
    return (letter | 0x20) >= 'a' && (letter | 0x20) <= 'f' ? (letter | 0x20) - 'a' + 10 : -1;
}

/* Steps over a number, with or without 0x, and the blanks that must follow it. */
static bool take_hex(const char **text, uint64_t *value)
{
    const char *first = *text + ((*text)[0] == '0' && ((*text)[1] | 0x20) == 'x' ? 2 : 0);
    const char *next = first;
    *value = 0;
    for (int digit; (digit = hex_digit(*next)) >= 0; next++)
        *value = *value << 4 | (uint64_t)digit;
    *text = next + strspn(next, " \t");
    return next > first && next - first <= 16 && *text > next;
}

/* A line that fills the whole buffer is cut there. */
static void parse_lines(int fd, line_parser *parse, struct symbol_table *table)
{
    if (fd < 0)
        return;
    char *text = xmalloc(LINE_LIMIT_BYTES + 1);
    size_t held = 0;
    bool in_cut_line = false;
    ssize_t got;
    for (size_t total = 0;
         total < TEXT_LIMIT_BYTES && (got = read(fd, text + held, LINE_LIMIT_BYTES - held)) > 0;
         total += (size_t)got) {
        char *line = text;
        char *const end = text + held + got;
        for (char *stop; (stop = memchr(line, '\n', (size_t)(end - line))); line = stop + 1) {
            *stop = '\0';
            if (!in_cut_line)
                parse(line, table);
            in_cut_line = false;
        }
        held = (size_t)(end - line);
        memmove(text, line, held);
        if (held == LINE_LIMIT_BYTES) {
            text[held] = '\0';
            if (!in_cut_line)
                parse(text, table);
            in_cut_line = true;
            held = 0;
        }
    }
    text[held] = '\0';
    if (!in_cut_line)
        parse(text, table);
    free(text);
    close(fd);
}

/* A module's data is listed without a name, as it only says where the module's code must end. */
static void parse_kallsyms_line(const char *line, struct symbol_table *table)
{
    uint64_t address;
    if (!take_hex(&line, &address) || !address || !line[0] || line[1] != ' ')
        return;
    const char *name = line + 2;
    const size_t length = strcspn(name, " \t");
    const bool is_code = strchr("tTwW", line[0]);
    const bool is_built_in = !name[length];
    /* The second is the padding before each function. */
    if ((is_built_in && !is_code) || strncmp(name, "__pfx_", strlen("__pfx_")) == 0)
        return;
    *vec_add(&table->symbols) =
        (struct symbol){.start = address,
                        .end = address + min_u64(KERNEL_FUNCTION_LIMIT_BYTES, UINT64_MAX - address),
                        .name = is_code ? arena_text(&table->text, name, length) : NULL,
                        .flags = SYMBOL_UNSIZED | (line[0] == 't' ? SYMBOL_LOCAL : 0) |
                                 (is_built_in ? SYMBOL_BUILT_IN : 0)};
}

/* Moves out what is not code. Beyond _etext the kernel's image has none once it has booted. */
static void take_bounds(struct symbol_table *table, struct symbol_table *bounds)
{
    uint64_t text_end = UINT64_MAX;
    vec_foreach(symbol, &table->symbols)
        if (symbol->flags & SYMBOL_BUILT_IN && strcmp(symbol->name, "_etext") == 0)
            text_end = symbol->start;
    size_t kept = 0;
    vec_foreach(symbol, &table->symbols) {
        const bool is_code =
            symbol->name && !(symbol->flags & SYMBOL_BUILT_IN && symbol->start >= text_end);
        symbol->flags &= ~(uint32_t)SYMBOL_BUILT_IN;
        if (is_code)
            table->symbols.items[kept++] = *symbol;
        else
            *vec_add(&bounds->symbols) = *symbol;
    }
    table->symbols.count = kept;
    symbol_table_sort(bounds);
}

void kallsyms_load(int fd, struct symbol_table *table)
{
    struct symbol_table bounds = {0};
    parse_lines(fd, parse_kallsyms_line, table);
    take_bounds(table, &bounds);
    symbol_table_settle(table);
    vec_foreach(bound, &bounds.symbols) {
        struct symbol *symbol = symbol_table_find(table, bound->start);
        if (symbol && symbol->start < bound->start)
            symbol->end = bound->start;
    }
    symbol_table_fini(&bounds);
}

bool kallsyms_shows_addresses(void)
{
    struct buffer text = {0};
    read_text_and_close(open_regular_file(OWN_ROOT, "/proc/kallsyms"), KALLSYMS_PREAMBLE_BYTES,
                        &text);
    const bool shows = text.count && strstr((const char *)text.items, "\nffff");
    vec_fini(&text);
    return shows;
}

static void parse_perf_map_line(const char *line, struct symbol_table *table)
{
    uint64_t start;
    uint64_t size_bytes;
    line += strspn(line, " \t");
    if (!take_hex(&line, &start) || !take_hex(&line, &size_bytes) || start + size_bytes <= start)
        return;
    *vec_add(&table->symbols) =
        (struct symbol){.start = start,
                        .end = start + size_bytes,
                        .name = arena_text(&table->text, line, strcspn(line, "\r")),
                        .flags = SYMBOL_VERBATIM};
}

void perf_map_load(int fd, struct symbol_table *table)
{
    parse_lines(fd, parse_perf_map_line, table);
    symbol_table_keep_latest(table);
}

struct build_id kernel_boot_id(void)
{
    struct buffer text = {0};
    read_text_and_close(open_regular_file(OWN_ROOT, "/proc/sys/kernel/random/boot_id"), KIB, &text);
    struct build_id id = {0};
    size_t digits = 0;
    vec_foreach(letter, &text) {
        const int digit = hex_digit((char)*letter);
        if (digit >= 0 && digits / 2 < BUILD_ID_MAX_BYTES) {
            id.bytes[digits / 2] = (uint8_t)(id.bytes[digits / 2] << 4 | digit);
            digits++;
        }
    }
    id.size_bytes = (uint8_t)(digits / 2);
    vec_fini(&text);
    return id;
}
