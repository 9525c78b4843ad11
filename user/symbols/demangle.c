#include "symbols/demangle.h"

#include "base/buffer.h"

#include <ctype.h>
#include <setjmp.h>

/* Its header declares allocators of its own, under the names of ours. */
#define xmalloc libiberty_xmalloc
#define xcalloc libiberty_xcalloc
#define xstrdup libiberty_xstrdup
#define xasprintf libiberty_xasprintf
#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h> /* Fedora and RHEL */
#endif
#undef xmalloc
#undef xcalloc
#undef xstrdup
#undef xasprintf

/* Back references let a short name expand without bound. */
#define DEMANGLED_LIMIT_BYTES (64 * KIB)

struct output {
    struct buffer text;
    jmp_buf too_long;
};

typedef int demangler(const char *name, int options, demangle_callbackref append, void *context);

static void append(const char *piece, size_t length, void *context)
{
    struct output *output = context;
    if (output->text.count + length > DEMANGLED_LIMIT_BYTES)
        longjmp(output->too_long, 1);
    buffer_bytes(&output->text, piece, length);
}

/* libiberty's callback interfaces keep their state on the stack, so they can be jumped out of. */
static bool try_demangler(demangler *run, const char *name, struct output *output)
{
    output->text.count = 0;
    if (setjmp(output->too_long))
        return false;
    return run(name, DMGL_NO_OPTS, append, output) && output->text.count;
}

static bool is_escape(const char *text)
{
    return text[0] == '$' && isxdigit((uint8_t)text[1]) && isxdigit((uint8_t)text[2]) &&
           (text[1] != '0' || text[2] != '0');
}

/* camlStdlib__List__map_123 is Stdlib.List.map. Since OCaml 5.1 the last separator is . or $. */
static bool demangle_ocaml(const char *name, struct buffer *text)
{
    if (strncmp(name, "caml", 4) != 0 || !isupper((uint8_t)name[4]))
        return false;
    const char *end = name + strlen(name);
    const char *stamp = strrchr(name, '_');
    if (stamp && stamp[1] && stamp[-1] != '_' && stamp + 1 + strspn(stamp + 1, "0123456789") == end)
        end = stamp;
    text->count = 0;
    for (const char *next = name + 4; next < end;) {
        if (next[0] == '_' && next[1] == '_') {
            buffer_u8(text, '.');
            next += 2;
        } else if (is_escape(next) && !isalpha((uint8_t)next[1])) {
            buffer_u8(text, (uint8_t)strtoul((const char[]){next[1], next[2], '\0'}, NULL, 16));
            next += 3;
        } else {
            buffer_u8(text, *next == '$' ? '.' : (uint8_t)*next);
            next++;
        }
    }
    return true;
}

char *demangle(const char *name)
{
    char *bare = xstrdup(name);
    char *version = strchr(bare, '@');
    if (version && version != bare && !strchr(version, '/')) /* Go has path@v1/package.Function */
        *version = '\0';
    struct output output = {0};
    /* Rust first: its older names are valid C++ names too. */
    if (try_demangler(rust_demangle_callback, bare, &output) ||
        try_demangler(cplus_demangle_v3_callback, bare, &output) ||
        demangle_ocaml(bare, &output.text)) {
        free(bare);
        buffer_u8(&output.text, 0);
        return (char *)output.text.items;
    }
    vec_fini(&output.text);
    return bare;
}
