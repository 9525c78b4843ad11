#include "base/function_name.h"

#include <stdio.h>
#include <string.h>

#define NESTING_LIMIT 8
#define DOTS "..."
#define LAMBDA_BODY "}::operator()"

struct name_writer {
    struct plain_name name;
    size_t length;
};

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static void put(struct name_writer *out, const char *text, size_t length)
{
    length = min_u64(length, sizeof(out->name.text) - 1 - out->length);
    memcpy(out->name.text + out->length, text, length);
    out->length += length;
    out->name.text[out->length] = '\0';
}

static bool ends_with(const struct name_writer *out, const char *suffix)
{
    return out->length >= strlen(suffix) &&
           strcmp(out->name.text + out->length - strlen(suffix), suffix) == 0;
}

/* Just past the bracket that closes the one at `open`; `end` if there is none. */
static const char *skip_group(const char *open, const char *end)
{
    const char closing = (char)(*open == '<' ? '>' : *open == '(' ? ')' : ']');
    size_t depth = 1;
    for (const char *at = open + 1; at < end; at++) {
        depth += *at == *open;
        if (*at == closing && at[-1] != '-' && !--depth)
            return at + 1;
    }
    return end;
}

/* Where the type ends in Rust's `Type as Trait>`. */
static const char *end_of_self_type(const char *at, const char *end)
{
    while (at < end && !starts_with(at, " as ") && (*at != '>' || at[-1] == '-'))
        at = *at == '<' ? skip_group(at, end) : at + 1;
    return at;
}

/* Gives where to go on. Those of a function that holds a lambda are dropped; Go's `(*T).F` stays.
 */
static const char *put_parentheses(struct name_writer *out, const char *at, const char *end)
{
    const char *after = skip_group(at, end);
    if (starts_with(at, "(anonymous namespace)::"))
        return at + strlen("(anonymous namespace)::");
    if (ends_with(out, "operator") && at[1] == ')') {
        put(out, "()", 2);
        return after;
    }
    if (starts_with(after, " const::"))
        return after + strlen(" const");
    if (*after != '#' && !starts_with(after, "::"))
        put(out, at, (size_t)(after - at));
    return after;
}

static void put_plain(struct name_writer *out, const char *start, const char *end, uint32_t nesting)
{
    for (const char *at = start; at < end;) {
        if (ends_with(out, "operator") && strchr("<>=-", *at)) {
            const size_t length = strspn(at, "<>=-");
            put(out, at, length);
            at += length + starts_with(at + length, " <");
        } else if (*at == '<') {
            const char *after = skip_group(at, end);
            if (at == start && nesting < NESTING_LIMIT && starts_with(after, "::"))
                put_plain(out, at + 1, end_of_self_type(at + 1, after), nesting + 1);
            at = after;
        } else if (starts_with(at, "::<")) {
            at += strlen("::");
        } else if (starts_with(at, "[abi:")) {
            at = skip_group(at, end);
        } else if (*at == '(') {
            at = put_parentheses(out, at, end);
        } else {
            put(out, at++, 1);
        }
    }
}

struct plain_name function_name_plain(const char *name)
{
    struct name_writer out = {0};
    if (strpbrk(name, "<(["))
        put_plain(&out, name, name + strlen(name), 0);
    if (!out.length)
        put(&out, name, strlen(name));
    return out.name;
}

static bool is_standard(const char *plain)
{
    return starts_with(plain, "std::") || starts_with(plain, "core::") ||
           starts_with(plain, "alloc::") || starts_with(plain, "__");
}

/* The length of the mark of a lambda or closure that starts there; else 0. */
static size_t closure_bytes(const char *at)
{
    if (starts_with(at, "{{closure}}"))
        return strlen("{{closure}}");
    if (starts_with(at, "{lambda") || starts_with(at, "{closure"))
        return strchr(at, '}') ? strcspn(at, "}") + 1 : 0;
    if (starts_with(at, "<lambda"))
        return strchr(at, '>') ? strcspn(at, ">") + 1 : 0;
    return starts_with(at, "$_") ? 2 + strspn(at + 2, "0123456789") : 0;
}

/* The first template argument that is the application's lambda or closure; "" if none is. */
static struct plain_name find_closure(const char *name)
{
    const char *starts[4 * NESTING_LIMIT] = {name}; /* of the current argument at each depth */
    size_t depth = 0;
    for (const char *at = name; *at && depth + 1 < ARRAY_SIZE(starts); at++) {
        const size_t length = depth ? closure_bytes(at) : 0;
        struct name_writer out = {0};
        if (length)
            put_plain(&out, starts[depth] + strspn(starts[depth], " &"), at, 0);
        if (out.length && !is_standard(out.name.text)) {
            put(&out, "{lambda}", *at == '<' || at[1] == 'l' ? strlen("{lambda}") : 0);
            put(&out, at, *at == '<' || at[1] == 'l' ? 0 : length);
            return out.name;
        }
        if (*at == '<' || *at == '(')
            starts[++depth] = at + 1;
        else if ((*at == '>' || *at == ')') && depth)
            depth--;
        else if (*at == ',')
            starts[depth] = at + 1;
    }
    return (struct plain_name){{0}};
}

static bool fits(const char *name, uint32_t columns)
{
    return strlen(name) < sizeof(struct plain_name) - 1 &&
           text_name(name, UINT16_MAX).columns <= columns;
}

/* Drops outer scopes until it fits, but keeps the function that a lambda or closure is in. */
static const char *inner_scopes(const char *plain, uint32_t columns)
{
    const char *kept = plain;
    for (const char *next = plain; (next = strstr(next, "::")) && !fits(kept, columns);) {
        next += strlen("::");
        if (*next && !closure_bytes(next) && !starts_with(next, "operator()"))
            kept = next;
    }
    return kept;
}

struct shown_name text_function(const char *name, uint32_t max_columns)
{
    if (fits(name, max_columns))
        return text_name(name, max_columns);
    struct plain_name plain = function_name_plain(name);
    char *body = strstr(plain.text, LAMBDA_BODY);
    if (body && !body[strlen(LAMBDA_BODY)])
        body[1] = '\0';

    char text[2 * sizeof(plain.text) + sizeof("<>")];
    const struct plain_name closure =
        is_standard(plain.text) ? find_closure(name) : (struct plain_name){{0}};
    if (*closure.text) {
        const char *wrapper = inner_scopes(plain.text, 0);
        const uint32_t room = (uint32_t)sub_or_zero(max_columns, strlen(wrapper) + strlen("<>"));
        const char *argument = inner_scopes(closure.text, room);
        snprintf(text, sizeof(text), "%s<%s>", fits(argument, room) ? wrapper : "", argument);
        return text_name(text, max_columns);
    }
    const char *kept =
        fits(plain.text, max_columns)
            ? plain.text
            : inner_scopes(plain.text, (uint32_t)sub_or_zero(max_columns, strlen(DOTS)));
    snprintf(text, sizeof(text), "%s%s", kept == plain.text ? "" : DOTS, kept);
    return text_name(fits(text, max_columns) ? text : kept, max_columns);
}
