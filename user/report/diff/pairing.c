/*
 * A port, or a pid in a socket's path, may differ from run to run. So endpoints are paired in
 * rounds, each by a looser key, and only where one on each side has that key.
 */
#include "report/diff/pairing.h"

#include "base/buffer.h"

#include <ctype.h>

enum pairing_round {
    BY_NAME,
    BY_SERVER_AND_FORM, /* the form of a name is what is left without its digits */
    BY_SERVER,
    BY_FORM, /* for endpoints whose server is not known */
    AS_THE_ONLY_ONE,
    PAIRING_ROUNDS,
};

struct pairing_entry {
    const char *key;
    bool is_after;
    const struct summary_endpoint **slot;
};

static void add_without_digits(struct buffer *key, const char *text)
{
    for (; *text; text++)
        if (!isdigit((unsigned char)*text))
            buffer_u8(key, (uint8_t)*text);
    buffer_u8(key, '\n');
}

/* NULL if it takes no part in the round. A function or a mark of another name is another thing. */
static const char *key_of(const struct summary_endpoint *endpoint, enum pairing_round round,
                          struct arena *arena)
{
    if (round == BY_NAME)
        return arena_printf(arena, "%s\n%s", endpoint->source, endpoint->name);
    const bool uses_server = round == BY_SERVER_AND_FORM || round == BY_SERVER;
    if (strcmp(endpoint->source, "socket") != 0 ||
        (round != AS_THE_ONLY_ONE && uses_server != (*endpoint->server != '\0')))
        return NULL;
    struct buffer key = {0};
    add_without_digits(&key, uses_server ? endpoint->server : "");
    add_without_digits(&key, round == BY_SERVER_AND_FORM || round == BY_FORM ? endpoint->name : "");
    const char *text = arena_text(arena, (const char *)key.items, key.count);
    vec_fini(&key);
    return text;
}

static int compare_entries(const void *left, const void *right)
{
    const struct pairing_entry *a = left, *b = right;
    const int by_key = strcmp(a->key, b->key);
    return by_key ? by_key : a->is_after - b->is_after;
}

static void drop_paired(struct diff_endpoints *endpoints)
{
    size_t kept = 0;
    vec_foreach(endpoint, endpoints)
        if (*endpoint)
            endpoints->items[kept++] = *endpoint;
    endpoints->count = kept;
}

static void pair_in_round(struct comparison *comparison, enum pairing_round round)
{
    struct arena arena = {0};
    VEC(struct pairing_entry) entries = {0};
    struct diff_endpoints *const sides[] = {&comparison->only_before, &comparison->only_after};
    for (size_t side = 0; side < ARRAY_SIZE(sides); side++)
        vec_foreach(slot, sides[side]) {
            const char *key = key_of(*slot, round, &arena);
            if (key)
                *vec_add(&entries) = (struct pairing_entry){key, side == 1, slot};
        }
    vec_sort(&entries, compare_entries);
    for (size_t first = 0, end = 0; first < entries.count; first = end) {
        const struct pairing_entry *group = &entries.items[first];
        while (end < entries.count && strcmp(entries.items[end].key, group->key) == 0)
            end++;
        if (end - first != 2 || group[0].is_after == group[1].is_after)
            continue;
        *vec_add(&comparison->subjects) =
            (struct diff_subject){*group[0].slot, *group[1].slot, .unit = PER_REQUEST};
        *group[0].slot = *group[1].slot = NULL;
    }
    drop_paired(sides[0]);
    drop_paired(sides[1]);
    vec_fini(&entries);
    arena_fini(&arena);
}

void pair_endpoints(struct comparison *comparison)
{
    vec_foreach(endpoint, &comparison->before->endpoints)
        *vec_add(&comparison->only_before) = endpoint;
    vec_foreach(endpoint, &comparison->after->endpoints)
        *vec_add(&comparison->only_after) = endpoint;
    for (enum pairing_round round = BY_NAME; round < PAIRING_ROUNDS; round++)
        if (round != AS_THE_ONLY_ONE || !comparison->subjects.count)
            pair_in_round(comparison, round);
}
