#include "symbols/search/name_match.h"

#include "base/alloc.h"
#include "base/text.h"
#include "symbols/demangle.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#define COMPARED_BYTES 64
#define SHOWN_COLUMNS 80
#define FAR SIZE_MAX

/* The comparison is for names such as operator[]. */
static bool matches(const char *glob, const char *name)
{
    return strcmp(glob, name) == 0 || fnmatch(glob, name, 0) == 0;
}

bool probe_name_matches(const char *glob, const char *linker_name)
{
    static const char *const copy_marks[] = {".isra.", ".constprop.", ".lto_priv.", ".llvm."};
    if (matches(glob, linker_name))
        return true;
    /* A function calls its own split-off part, so one call would count twice. */
    if (strstr(linker_name, ".part."))
        return false;
    char *stem = xstrdup(linker_name);
    for (size_t i = 0; i < ARRAY_SIZE(copy_marks); i++) {
        char *mark = strstr(stem, copy_marks[i]);
        if (mark)
            *mark = '\0';
    }
    char *name = demangle(stem);
    const bool result = matches(glob, stem) || matches(glob, name);
    free(name);
    free(stem);
    return result;
}

/* The fewest edits that make `wanted` a part of `name`, then the length; FAR beyond a third. */
static size_t distance(const char *wanted, const char *name)
{
    char letters[COMPARED_BYTES];
    size_t count = 0;
    for (; *wanted && count < COMPARED_BYTES; wanted++)
        if (*wanted != '*')
            letters[count++] = (char)tolower((unsigned char)*wanted);
    size_t edits[COMPARED_BYTES + 1];
    for (size_t i = 0; i <= count; i++)
        edits[i] = i;
    size_t fewest = count;
    for (const char *next = name; *next; next++) {
        size_t diagonal = 0;
        for (size_t i = 1; i <= count; i++) {
            const size_t replaced = diagonal + (letters[i - 1] != (char)tolower((uint8_t)*next));
            diagonal = edits[i];
            edits[i] = min_u64(replaced, min_u64(edits[i], edits[i - 1]) + 1);
        }
        fewest = min_u64(fewest, edits[count]);
    }
    return fewest > (count + 1) / 3 ? FAR : fewest << 16 | min_u64(strlen(name), UINT16_MAX);
}

/* Takes over `name`. */
static void offer(struct near_names *near, char *name)
{
    struct near_name offered = {0};
    offered.name = name;
    offered.distance = distance(near->wanted, offered.name);
    for (size_t i = 0; i < NEAR_NAME_COUNT && offered.name && offered.distance != FAR; i++) {
        const struct near_name held = near->best[i];
        if (held.name && strcmp(held.name, offered.name) == 0)
            break;
        if (!held.name || offered.distance < held.distance) {
            near->best[i] = offered;
            offered = held;
        }
    }
    free(offered.name);
}

void near_names_offer(struct near_names *near, const char *linker_name)
{
    offer(near, demangle(linker_name));
}

void near_names_offer_as_is(struct near_names *near, const char *name)
{
    offer(near, xstrdup(name));
}

char *near_names_finish(struct near_names *near)
{
    char *list = xstrdup("");
    for (size_t i = 0; i < NEAR_NAME_COUNT && near->best[i].name; i++) {
        char *longer = xasprintf("%s%s%s", list, i ? ", " : "",
                                 text_name(near->best[i].name, SHOWN_COLUMNS).text);
        free(list);
        free(near->best[i].name);
        list = longer;
    }
    return list;
}
