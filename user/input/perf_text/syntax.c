#include "input/perf_text/syntax.h"

/* perf pads an address to this many columns, after a blank. */
#define ADDRESS_COLUMNS 16
/* And a period to this many, which is more than any tid takes. */
#define PERIOD_COLUMNS 10
#define TIME_DECIMALS 9
#define SECONDS_LIMIT (INT64_MAX / NS_PER_S)

static inline bool take_time(struct text_span *text, uint64_t *time_ns)
{
    struct text_span rest = *text;
    uint64_t seconds, fraction;
    if (!text_take_decimal(&rest, &seconds) || seconds >= SECONDS_LIMIT || !text_take(&rest, "."))
        return false;
    const char *decimals = rest.next;
    if (!text_take_decimal(&rest, &fraction) || rest.next - decimals > TIME_DECIMALS)
        return false;
    for (ptrdiff_t shown = rest.next - decimals; shown < TIME_DECIMALS; shown++)
        fraction *= 10;
    *time_ns = seconds * NS_PER_S + fraction;
    *text = rest;
    return true;
}

/* Eats the blanks before it too. */
static inline struct text_span take_last_word(struct text_span *text)
{
    struct text_span word = {text->end, text->end};
    while (word.next > text->next && (LIKELY(word.next[-1] > ' ') || !char_is_blank(word.next[-1])))
        word.next--;
    text->end = word.next;
    text_trim_end(text);
    return word;
}

static bool consists_of(struct text_span word, const char *letters)
{
    for (const char *next = word.next; next < word.end; next++)
        if (!*next || !strchr(letters, *next))
            return false;
    return !text_is_empty(word);
}

static inline bool parse_ids(struct text_span word, struct text_header *header)
{
    header->pid = TEXT_NO_ID;
    if (!text_take_id(&word, &header->tid))
        return false;
    if (text_take(&word, "/")) {
        header->pid = header->tid;
        if (!text_take_id(&word, &header->tid))
            return false;
    }
    return text_is_empty(word);
}

static uint16_t known_cpu(uint32_t cpu)
{
    return cpu < CPU_LIMIT ? (uint16_t)cpu : CPU_UNKNOWN;
}

/* Gives the first word, from `word` leftwards, that belongs to neither column. */
static struct text_span skip_date_and_mode(struct text_span *text, struct text_span word)
{
    if (text_find(word, ":") && consists_of(word, "0123456789:.")) {
        take_last_word(text); /* the date, before the time of day */
        word = take_last_word(text);
    }
    return consists_of(word, "KUHGgMESp") ? take_last_word(text) : word;
}

/* From right to left, as a comm may hold anything. */
static bool parse_before_time(struct text_span text, struct text_header *header)
{
    struct text_span word = take_last_word(&text);
    header->cpu = CPU_UNKNOWN;
    if (!parse_ids(word, header)) {
        if (UNLIKELY(!text_is_empty(word) && *word.next != '['))
            word = skip_date_and_mode(&text, word);
        uint32_t cpu;
        if (text_take(&word, "[")) {
            if (!text_take_id(&word, &cpu) || !text_is(word, "]"))
                return false;
            header->cpu = known_cpu(cpu);
            word = take_last_word(&text);
        }
        if (!parse_ids(word, header))
            return false;
    }
    text_skip_blanks(&text);
    header->comm = text;
    return true;
}

/* A number before anything but an event could be an address, so it stays. */
static void take_event(struct text_span *line, struct text_header *header)
{
    struct text_span rest = *line;
    uint64_t period = 0;
    if (text_take_decimal(&rest, &period) && text_at_word_end(rest))
        text_skip_blanks(&rest);
    else
        rest = *line;
    struct text_span word = text_take_word(&rest);
    header->period = 0;
    header->event = (struct text_span){line->next, line->next};
    if (text_length(word) < 2 || word.end[-1] != ':')
        return;
    header->period = period;
    header->event = (struct text_span){word.next, word.end - 1};
    *line = rest;
}

bool text_parse_header(struct text_span *line, struct text_header *header)
{
    for (const char *colon = line->next; (colon = memchr(colon, ':', (size_t)(line->end - colon)));
         colon++) {
        struct text_span before = {line->next, colon}, after = {colon + 1, line->end};
        if (!text_at_word_end(after))
            continue;
        struct text_span time = take_last_word(&before);
        if (take_time(&time, &header->time_ns) && text_is_empty(time) &&
            parse_before_time(before, header)) {
            text_skip_blanks(&after);
            take_event(&after, header);
            *line = after;
            return true;
        }
    }
    return false;
}

bool text_parse_timeless_header(struct text_span *line, struct text_header *header)
{
    for (struct text_span rest = *line; !text_is_empty(rest);) {
        const struct text_span event = text_take_word(&rest);
        if (text_length(event) < 2 || event.end[-1] != ':' || char_is_digit(*event.next))
            continue;
        struct text_span before = {line->next, event.next};
        text_trim_end(&before);
        struct text_span before_period = before, period = take_last_word(&before_period);
        const bool is_padded = before.end - before_period.end > PERIOD_COLUMNS;
        if (!is_padded || !text_take_decimal(&period, &header->period) || !text_is_empty(period)) {
            header->period = 0;
            before_period = before;
        }
        if (parse_before_time(before_period, header)) {
            header->time_ns = 0;
            header->event = (struct text_span){event.next, event.end - 1};
            *line = rest;
            return true;
        }
    }
    return false;
}

/* Drops what `-F +insn,+insnlen,+ipc,+uregs` put after a location. */
static void drop_later_columns(struct text_span *text)
{
    static const char *const starts[] = {"\t", " IPC: ", " ilen: ", " insn: ", " ABI:"};
    for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
        const char *start = text_find(*text, starts[i]);
        text->end = start ? start : text->end;
    }
    text_trim_end(text);
}

/* "  parse.c:12", "  ??:0", "  libc.so.6[2724a]" or "  inline.h:7 (inlined)" */
static bool is_source_line(struct text_span line)
{
    if (!text_at_word_end(line))
        return false;
    drop_later_columns(&line);
    const char *inlined = text_find(line, " (inlined)");
    line.end = inlined ? inlined : line.end;
    if (text_is_empty(line))
        return false;
    const bool is_address = line.end[-1] == ']';
    const char *mark = memrchr(line.next, is_address ? '[' : ':', text_length(line));
    return mark && consists_of((struct text_span){mark + 1, line.end - is_address},
                               is_address ? "0123456789abcdef" : "0123456789?");
}

bool text_is_annotation(struct text_span line)
{
    if (is_source_line(line))
        return true;
    uint64_t number;
    if (text_take(&line, "|"))
        return text_take_decimal(&line, &number) && text_at_word_end(line);
    text_skip_blanks(&line);
    return text_take(&line, "ABI:") || text_take(&line, "ilen: ") || text_take(&line, "insn:") ||
           text_take(&line, "IPC: ");
}

/* Eats the blanks after it too. */
static bool take_address(struct text_span *text, uint64_t *address)
{
    struct text_span rest = *text;
    if (!text_take_hex(&rest, address) || !text_at_word_end(rest))
        return false;
    text_skip_blanks(&rest);
    *text = rest;
    return true;
}

/* `text` is "(dso)", and whatever follows; or empty. */
static void set_dso(struct text_location *location, struct text_span text)
{
    if (!text_take(&text, "("))
        return;
    const char *close = memrchr(text.next, ')', text_length(text));
    if (!close)
        return;
    text.end = close;
    location->shows_dso = true;
    if (!text_is(text, "[unknown]") && !text_is(text, "inlined"))
        location->dso = text;
}

/* Names and paths may hold '+' and parentheses, but hardly an offset before a parenthesis. */
static bool split_at_offset(struct text_span text, struct text_location *location)
{
    for (const char *plus = text.next; (plus = memchr(plus, '+', (size_t)(text.end - plus)));
         plus++) {
        struct text_span rest = {plus, text.end};
        uint64_t offset;
        if (!text_take(&rest, "+0x") || !take_address(&rest, &offset) ||
            (!text_is_empty(rest) && *rest.next != '('))
            continue;
        location->symbol = (struct text_span){text.next, plus};
        location->shows_offset = true;
        location->at_entry = !offset;
        set_dso(location, rest);
        return true;
    }
    return false;
}

/* The parentheses of a DSO have a blank before them, and those of arguments have none. */
static void split_at_dso(struct text_span text, struct text_location *location)
{
    location->symbol = text;
    if (text_is_empty(text) || text.end[-1] != ')')
        return;
    const char *open = text.end;
    int64_t depth = 0;
    do {
        open--;
        depth += (*open == ')') - (*open == '(');
    } while (depth && open > text.next);
    if (depth || (open > text.next && !char_is_blank(open[-1])))
        return;
    location->symbol.end = open;
    text_trim_end(&location->symbol);
    set_dso(location, (struct text_span){open, text.end});
}

static bool parse_location(struct text_span text, struct text_location *location)
{
    *location = (struct text_location){0};
    if (!take_address(&text, &location->address))
        return false;
    if (text_is_empty(text))
        return true;
    /* Only the IPC column ends like a DSO, and then after a digit. */
    if (text.end[-1] != ')' || (text_length(text) > 1 && char_is_digit(text.end[-2]) &&
                                memchr(text.next, ':', text_length(text))))
        drop_later_columns(&text);
    if (text_take(&text, "[unknown]")) {
        text_skip_blanks(&text);
        set_dso(location, text);
    } else if (!split_at_offset(text, location)) {
        split_at_dso(text, location);
    }
    return true;
}

/* The words of perf's names for branches. Those without a flag only qualify another. */
static const struct flag_word {
    char word[10];
    uint32_t flags;
} flag_words[] = {
    {"jcc", TEXT_JUMP | TEXT_CONDITIONAL},
    {"call", TEXT_CALL},
    {"return", TEXT_RETURN},
    {"jmp", TEXT_JUMP},
    {"tr", 0},
    {"strt", TEXT_START},
    {"end", TEXT_END},
    {"syscall", TEXT_SYSCALL},
    {"sysret", TEXT_RETURN | TEXT_RESUME},
    {"iret", TEXT_RETURN | TEXT_RESUME},
    {"hw", 0},
    {"int", TEXT_INTERRUPT},
    {"async", TEXT_JUMP},
    {"tx", 0},
    {"abrt", TEXT_ABORT},
    {"vmentry", TEXT_JUMP},
    {"vmexit", TEXT_JUMP},
    {"miss", 0},
    {"not_taken", 0},
};

/* perf spells a combination that it has no name for with a letter for each bit. */
static bool add_flag_letters(struct text_span word, uint32_t *flags)
{
    if (*word.next != 'b' || !consists_of(word, "bcrosyiABExghDt"))
        return false;
    const bool is_syscall = text_find(word, "s"), is_interrupt = text_find(word, "i");
    if (text_find(word, "A"))
        *flags |= TEXT_ABORT;
    else if (text_find(word, "r"))
        *flags |= TEXT_RETURN | (is_syscall || is_interrupt ? TEXT_RESUME : 0);
    else if (is_syscall || is_interrupt)
        *flags |= is_syscall ? TEXT_SYSCALL : TEXT_INTERRUPT;
    else
        *flags |= text_find(word, "c") && !text_find(word, "y") ? TEXT_CALL : TEXT_JUMP;
    *flags |= (text_find(word, "B") ? TEXT_START : 0) | (text_find(word, "E") ? TEXT_END : 0) |
              (text_find(word, "x") ? TEXT_IN_TRANSACTION : 0);
    return true;
}

static bool add_flag_word(struct text_span word, uint32_t *flags)
{
    const size_t length = text_length(word);
    for (size_t i = 0; length < sizeof(flag_words[0].word) && i < ARRAY_SIZE(flag_words); i++) {
        const struct flag_word *known = &flag_words[i];
        if (known->word[0] == *word.next && !known->word[length] &&
            memcmp(known->word, word.next, length) == 0) {
            *flags |= known->flags;
            return true;
        }
    }
    return add_flag_letters(word, flags);
}

/* Eats a word of the flags, a mark such as "(xD)", or a separator. */
static bool take_flag(struct text_span *text, uint32_t *flags)
{
    struct text_span word = {text->next, text->next};
    if (text_take(text, "(")) {
        if (!text_take_until(text, ")", &word))
            return false;
        *flags |= text_find(word, "x") ? TEXT_IN_TRANSACTION : 0;
        return true;
    }
    while (word.end < text->end && *word.end >= 'A')
        word.end++;
    text->next = word.end;
    if (text_is_empty(word))
        return text_take(text, "/") || text_take(text, ",");
    return add_flag_word(word, flags);
}

static bool is_address(struct text_span text)
{
    uint64_t address;
    return take_address(&text, &address);
}

/* Eats up to the address. */
static bool take_flags(struct text_span *text, uint32_t *flags)
{
    for (*flags = 0; !is_address(*text); text_skip_blanks(text))
        if (!take_flag(text, flags))
            return false;
    return true;
}

/* Without an event, a period looks like an address until flags and an address follow. */
static bool take_period_and_flags(struct text_span *text, uint32_t *flags)
{
    struct text_span rest = *text;
    uint64_t period;
    if (text_take_decimal(&rest, &period) && text_at_word_end(rest)) {
        text_skip_blanks(&rest);
        if (take_flags(&rest, flags) && (*flags || char_is_digit(*rest.next))) {
            *text = rest;
            return true;
        }
    }
    return take_flags(text, flags);
}

/* A name may hold " => " too, but then no address of the right width follows. */
static const char *find_arrow(struct text_span text)
{
    const char *best = NULL;
    for (const char *arrow = text.next; (arrow = memchr(arrow, '=', (size_t)(text.end - arrow)));
         arrow++) {
        struct text_span rest = {arrow, text.end};
        if (arrow == text.next || !char_is_blank(arrow[-1]) || !text_take(&rest, "=>") ||
            text_is_empty(rest) || !char_is_blank(*rest.next))
            continue;
        const char *column = rest.next + 1;
        uint64_t address;
        text_skip_blanks(&rest);
        if (!text_take_hex(&rest, &address) || !text_at_word_end(rest))
            continue;
        if (rest.next - column == ADDRESS_COLUMNS)
            return arrow;
        best = best ? best : arrow;
    }
    return best;
}

bool text_parse_branch(struct text_span rest, struct text_branch *branch)
{
    const char *arrow = find_arrow(rest);
    if (!arrow)
        return false;
    struct text_span from = {rest.next, arrow}, to = {arrow + strlen("=>"), rest.end};
    text_trim_end(&from);
    text_skip_blanks(&to);
    return take_period_and_flags(&from, &branch->flags) && parse_location(from, &branch->from) &&
           parse_location(to, &branch->to);
}

/*
 * The sample's own location is the last. Before it may come a period, a data address with its
 * symbol, a weight and more; and a symbol may look like a number, but is not padded like an
 * address.
 */
bool text_parse_sample_location(struct text_span rest, struct text_location *location)
{
    const char *start = NULL;
    for (struct text_span text = rest, last = {0}; !text_is_empty(text);) {
        const struct text_span word = text_take_word(&text);
        if (is_address(word) &&
            (!start || word.end - last.end > ADDRESS_COLUMNS ||
             (last.next == start && (char_is_digit(*word.next) || text_length(word) > 8))))
            start = word.next;
        last = word;
    }
    return start && parse_location((struct text_span){start, rest.end}, location);
}

bool text_parse_frame(struct text_span line, struct text_location *location)
{
    /* Prose can start with a word such as "bad", but has no indent and no offset. */
    const bool is_indented = text_at_word_end(line);
    text_skip_blanks(&line);
    return parse_location(line, location) &&
           (is_indented || location->shows_offset || location->shows_dso);
}

bool text_parse_trace_error(struct text_span line, struct text_trace_error *error)
{
    struct text_span kind;
    if (!text_take_until(&line, "trace error type ", &kind))
        return false;
    *error = (struct text_trace_error){.pid = TEXT_NO_ID, .tid = TEXT_NO_ID, .cpu = CPU_UNKNOWN};
    text_take_word(&line);
    while (!text_is_empty(line)) {
        const struct text_span key = text_take_word(&line);
        struct text_span value = text_take_word(&line);
        uint32_t cpu;
        if (text_is(key, "time")) {
            take_time(&value, &error->time_ns);
        } else if (text_is(key, "cpu") && text_take_id(&value, &cpu)) {
            error->cpu = known_cpu(cpu);
        } else if (text_is(key, "pid")) {
            text_take_id(&value, &error->pid);
        } else if (text_is(key, "tid")) {
            text_take_id(&value, &error->tid);
        } else if (text_is(key, "code")) {
            error->message = line;
            return text_take_decimal(&value, &error->code);
        }
    }
    return false;
}
