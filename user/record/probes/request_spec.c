#include "record/probes/request_spec.h"

#include "base/alloc.h"
#include "bpf/abi/request_bounds.h"

#include <string.h>

#define USDT_PREFIX "usdt:"

_Static_assert(MOST_REQUEST_SPECS == 8, "a message says so");

/* "usdt::run" is a C++ name. */
static bool names_marks(const char *text)
{
    return strncmp(text, USDT_PREFIX, strlen(USDT_PREFIX)) == 0 && text[strlen(USDT_PREFIX)] != ':';
}

static bool parse_marks(struct request_spec *spec)
{
    char *rest = xstrdup(spec->text + strlen(USDT_PREFIX));
    spec->source = REQUEST_USDT;
    spec->provider = strsep(&rest, ":");
    spec->start = strsep(&rest, ",");
    spec->end = rest;
    return spec->end && *spec->start && *spec->end && !strchr(spec->start, ':') &&
           !strpbrk(spec->end, ":,") && strcmp(spec->start, spec->end) != 0;
}

static const char *add_code(struct request_specs *specs, const char *text)
{
    vec_foreach(known, &specs->in_code)
        if (strcmp(known->text, text) == 0)
            return NULL;
    if (specs->in_code.count == MOST_REQUEST_SPECS)
        return "at most 8 functions or pairs of marks; a glob counts as one";
    struct request_spec *spec = vec_add(&specs->in_code);
    *spec = (struct request_spec){.text = text, .source = REQUEST_FUNCTION};
    if (names_marks(text) && !parse_marks(spec))
        return "usdt:PROVIDER:START,END with two different marks, such as "
               "usdt:postgresql:query__start,query__done";
    return NULL;
}

const char *request_specs_add(struct request_specs *specs, const char *text)
{
    if (!*text)
        return "sockets, none, [PATH:]FUNCTION or usdt:PROVIDER:START,END";
    if (strcmp(text, "sockets") == 0)
        specs->has_sockets = true;
    else if (strcmp(text, "none") == 0)
        specs->has_none = true;
    else
        return add_code(specs, text);
    return NULL;
}

void request_specs_fini(struct request_specs *specs)
{
    vec_foreach(spec, &specs->in_code)
        free(spec->provider);
    vec_fini(&specs->in_code);
}
