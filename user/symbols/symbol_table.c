#include "symbols/symbol_table.h"

#include "base/map.h"

#include <string.h>

#define RADIX_BITS 11
#define RADIX (1U << RADIX_BITS)

struct sort_key {
    uint64_t start;
    size_t index;
};

static void sort_by_digit(const struct sort_key *from, struct sort_key *to, size_t count,
                          uint32_t shift)
{
    size_t places[RADIX + 1] = {0};
    for (size_t i = 0; i < count; i++)
        places[(from[i].start >> shift) % RADIX + 1]++;
    for (size_t digit = 1; digit < RADIX; digit++)
        places[digit] += places[digit - 1];
    for (size_t i = 0; i < count; i++)
        to[places[(from[i].start >> shift) % RADIX]++] = from[i];
}

/* The symbols' indices in sorted order, by radix: qsort would be most of a large table's load. */
static struct sort_key *sorted_keys(const struct symbol_table *table)
{
    const size_t count = table->symbols.count;
    struct sort_key *keys = xcalloc(count, sizeof(*keys));
    struct sort_key *spare = xcalloc(count, sizeof(*spare));
    uint64_t varying_bits = 0;
    for (size_t i = 0; i < count; i++) {
        keys[i] = (struct sort_key){table->symbols.items[i].start, i};
        varying_bits |= keys[i].start ^ keys[0].start;
    }
    for (uint32_t shift = 0; shift < 64 && varying_bits >> shift; shift += RADIX_BITS) {
        sort_by_digit(keys, spare, count, shift);
        struct sort_key *sorted = spare;
        spare = keys;
        keys = sorted;
    }
    free(spare);
    return keys;
}

/* Leaves the table with the symbols that `keys` name, in that order. Frees `keys`. */
static void rearrange(struct symbol_table *table, struct sort_key *keys, size_t count)
{
    struct symbol *symbols = xreallocarray(NULL, count, sizeof(*symbols));
    for (size_t i = 0; i < count; i++)
        symbols[i] = table->symbols.items[keys[i].index];
    free(keys);
    free(table->symbols.items);
    table->symbols.items = symbols;
    table->symbols.count = table->symbols.capacity = count;
}

void symbol_table_sort(struct symbol_table *table)
{
    for (size_t i = 1; i < table->symbols.count; i++) {
        if (table->symbols.items[i].start < table->symbols.items[i - 1].start) {
            rearrange(table, sorted_keys(table), table->symbols.count);
            return;
        }
    }
}

/* Lower is better: what a programmer would call is unadorned, exported and short. */
static uint64_t alias_rank(const struct symbol *symbol)
{
    return (uint64_t) !!(symbol->flags & SYMBOL_UNSIZED) << 63 |
           min_u64(strspn(symbol->name, "_"), 7) << 60 |
           (uint64_t) !!(symbol->flags & SYMBOL_LOCAL) << 59 | strcspn(symbol->name, "@");
}

static bool is_better_alias(const struct symbol *a, const struct symbol *b)
{
    if (a->name == b->name)
        return a->end > b->end;
    const int order = compare_u64(alias_rank(a), alias_rank(b));
    return (order ? order : strcmp(a->name, b->name)) < 0;
}

/* The length of "f" in "f.cold" or "f.cold.2"; else 0. */
static size_t cold_stem_length(const char *name)
{
    const char *suffix = strchr(name, '.');
    suffix = suffix ? strstr(suffix, ".cold") : NULL;
    if (!suffix)
        return 0;
    const char after = suffix[strlen(".cold")];
    return after == '\0' || after == '.' ? (size_t)(suffix - name) : 0;
}

/* Renames cold parts after their function, and maps the hash of each such name to itself. */
static void mark_cold_parts(struct symbol_table *table, struct map *owners)
{
    vec_foreach(symbol, &table->symbols) {
        const size_t length = cold_stem_length(symbol->name);
        if (!length)
            continue;
        symbol->name = arena_text(&table->text, symbol->name, length);
        symbol->flags |= SYMBOL_COLD;
        map_set_pointer(owners, hash_bytes(symbol->name, length), symbol->name);
    }
}

static uint64_t name_hash(const struct symbol *symbol)
{
    return hash_bytes(symbol->name, strlen(symbol->name));
}

/* Picks the best of the aliases at `*next`, and steps over them. It gets their cold parts. */
static struct symbol best_alias(const struct symbol **next, const struct symbol *end,
                                struct map *owners)
{
    const struct symbol *first = *next;
    const struct symbol *best = first;
    for (++*next; *next < end && (*next)->start == first->start; ++*next)
        if (is_better_alias(*next, best))
            best = *next;
    for (const struct symbol *alias = first; alias < *next; alias++)
        if (alias != best && owners->count && !(alias->flags & SYMBOL_COLD) &&
            map_get(owners, name_hash(alias)))
            map_set_pointer(owners, name_hash(alias), best->name);
    return *best;
}

void symbol_table_settle(struct symbol_table *table)
{
    if (!table->symbols.count)
        return;
    struct map owners = {0};
    mark_cold_parts(table, &owners);
    symbol_table_sort(table);
    const struct symbol *end = table->symbols.items + table->symbols.count;
    table->symbols.count = 0;
    for (const struct symbol *next = table->symbols.items; next < end;) {
        const struct symbol symbol = best_alias(&next, end, &owners);
        struct symbol *last = table->symbols.count ? vec_last(&table->symbols) : NULL;
        if (last && symbol.start < last->end) {
            if (!(last->flags & SYMBOL_UNSIZED) &&
                (symbol.flags & SYMBOL_UNSIZED || symbol.end <= last->end))
                continue;
            last->end = symbol.start;
        }
        table->symbols.items[table->symbols.count++] = symbol;
    }
    vec_foreach(symbol, &table->symbols)
        if (symbol->flags & SYMBOL_COLD)
            symbol->name = map_get_pointer(&owners, name_hash(symbol));
    map_fini(&owners);
}

void symbol_table_keep_latest(struct symbol_table *table)
{
    struct sort_key *keys = sorted_keys(table);
    size_t kept = 0;
    for (size_t i = 0; i < table->symbols.count; i++) {
        const struct sort_key key = keys[i];
        if (!kept || table->symbols.items[keys[kept - 1].index].end <= key.start)
            keys[kept++] = key;
        else if (keys[kept - 1].index < key.index)
            keys[kept - 1] = key;
    }
    rearrange(table, keys, kept);
}

void symbol_table_fill(struct symbol_table *table, const struct symbol_table *ranges)
{
    const size_t count = table->symbols.count;
    size_t next = 0;
    vec_foreach(range, &ranges->symbols) {
        struct symbol part = *range;
        while (part.start < range->end) {
            while (next < count && table->symbols.items[next].end <= part.start)
                next++;
            struct symbol *known = next < count ? &table->symbols.items[next] : NULL;
            /* A symbol without a size reaches no further than the next range's start. */
            if (known && known->flags & SYMBOL_UNSIZED && known->start < range->start) {
                known->end = range->start;
                continue;
            }
            const uint64_t resume = known ? known->end : range->end;
            part.end = known ? min_u64(known->start, range->end) : range->end;
            if (part.start < part.end)
                *vec_add(&table->symbols) = part;
            part.start = resume;
        }
    }
    symbol_table_sort(table);
}

struct symbol *symbol_table_find(const struct symbol_table *table, uint64_t offset)
{
    const size_t count = vec_count_up_to(&table->symbols, start, offset);
    struct symbol *symbol = count ? &table->symbols.items[count - 1] : NULL;
    return symbol && offset < symbol->end ? symbol : NULL;
}

void symbol_table_fini(struct symbol_table *table)
{
    vec_fini(&table->symbols);
    arena_fini(&table->text);
}
