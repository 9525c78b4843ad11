#include "record/source/trigger_spec.h"

#include "arch/x86_64/syscall.h"
#include "base/units.h"
#include "symbols/search/name_match.h"

#include <errno.h>
#include <string.h>

#define SYSCALL_NUMBER_LIMIT 1024

/* What follows `prefix`; NULL without it. "slow::run" is a C++ name, not a slow trigger. */
static const char *after(const char *text, const char *prefix)
{
    const size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 && text[length] != ':' ? text + length : NULL;
}

/* Takes SUBJECT from "SUBJECT:LAST", and gives LAST; "" if either is missing. */
static const char *split_subject(struct trigger_spec *spec, const char *text)
{
    const char *colon = strrchr(text, ':');
    if (!colon || colon == text)
        return "";
    spec->subject = xasprintf("%.*s", (int)(colon - text), text);
    return colon + 1;
}

static bool parse_threshold(struct trigger_spec *spec, const char *text)
{
    return parse_duration(text, &spec->threshold_ns) && spec->threshold_ns;
}

static bool parse_address(struct trigger_spec *spec, const char *text)
{
    const char *digits = strncmp(text, "0x", 2) == 0 ? text + 2 : text;
    const size_t count = strspn(digits, "0123456789abcdefABCDEF");
    spec->number = strtoull(digits, NULL, 16);
    return count && count <= 16 && !digits[count];
}

static bool parse_line(struct trigger_spec *spec, const char *text)
{
    uint32_t line = 0;
    const bool valid = parse_count(split_subject(spec, text), 1, INT32_MAX, &line);
    spec->number = line;
    return valid;
}

/* NULL, or the form that the text should have had. */
static const char *parse(struct trigger_spec *spec, const char *text)
{
    const char *rest = NULL;
    if ((rest = after(text, "stall:"))) {
        spec->kind = TRIGGER_STALL;
        return parse_threshold(spec, rest) ? NULL : "stall:TIME, such as stall:5ms";
    }
    if ((rest = after(text, "request:"))) {
        spec->kind = TRIGGER_REQUEST;
        return parse_threshold(spec, rest) ? NULL : "request:TIME, such as request:20ms";
    }
    if ((rest = after(text, "syscall:"))) {
        spec->kind = TRIGGER_SYSCALL;
        return parse_threshold(spec, split_subject(spec, rest))
                   ? NULL
                   : "syscall:NAME:TIME, such as syscall:fsync:10ms";
    }
    if ((rest = after(text, "slow:"))) {
        spec->kind = TRIGGER_SLOW;
        return parse_threshold(spec, split_subject(spec, rest))
                   ? NULL
                   : "slow:FUNCTION:TIME, such as slow:handle_request:2ms";
    }
    if ((rest = after(text, "addr:"))) {
        spec->kind = TRIGGER_ADDRESS;
        return parse_address(spec, rest) ? NULL : "addr:HEX, such as addr:0x401136";
    }
    if ((rest = after(text, "line:"))) {
        spec->kind = TRIGGER_LINE;
        return parse_line(spec, rest) ? NULL : "line:FILE:NUMBER, such as line:server.c:120";
    }
    spec->kind = strcmp(text, "crash") == 0                                ? TRIGGER_CRASH
                 : strcmp(text, ".") == 0                                  ? TRIGGER_INDICATOR
                 : strcmp(text, "?") == 0 || strcmp(text, "symbol:?") == 0 ? TRIGGER_CHOSEN
                                                                           : TRIGGER_FUNCTION;
    rest = after(text, "symbol:");
    if (spec->kind == TRIGGER_FUNCTION)
        spec->subject = xstrdup(rest ? rest : text);
    return spec->subject && !*spec->subject ? "the name of a function" : NULL;
}

static int check_syscall(const struct trigger_specs *specs, const char *name, struct error *error)
{
    size_t count = 0;
    vec_foreach(spec, &specs->list)
        count += spec->kind == TRIGGER_SYSCALL;
    if (count > MAX_SYSCALL_TRIGGERS)
        return error_set(error, E2BIG, "at most %d syscall triggers can be set",
                         MAX_SYSCALL_TRIGGERS);
    if (syscall_number(ABI_X86_64, name) >= 0 || syscall_number(ABI_I386, name) >= 0)
        return 0;

    struct near_names near = {.wanted = name};
    for (uint32_t number = 0; number < SYSCALL_NUMBER_LIMIT; number++) {
        const struct syscall_info *info = syscall_info(ABI_X86_64, number);
        if (info)
            near_names_offer(&near, info->name);
    }
    char *names = near_names_finish(&near);
    error_format(error, "there is no syscall named %s%s%s", name, *names ? "; near to it: " : "",
                 names);
    free(names);
    return -ENOENT;
}

int trigger_specs_add(struct trigger_specs *specs, const char *text, struct error *error)
{
    struct trigger_spec *spec = vec_add(&specs->list);
    *spec = (struct trigger_spec){.text = text};
    const char *form = parse(spec, text);
    if (form)
        return error_set(error, EINVAL, "--trigger cannot be '%s'; write %s", text, form);
    return spec->kind == TRIGGER_SYSCALL ? check_syscall(specs, spec->subject, error) : 0;
}

bool trigger_specs_watch_code(const struct trigger_specs *specs)
{
    vec_foreach(spec, &specs->list)
        if (!trigger_is_kernel_event(spec))
            return true;
    return false;
}

void trigger_specs_fini(struct trigger_specs *specs)
{
    vec_foreach(spec, &specs->list)
        free(spec->subject);
    vec_fini(&specs->list);
}
