#include "runtimes/managed_names.h"

#include <string.h>

#define NAME_LIMIT_BYTES 1024
#define TEXT_LIMIT_BYTES (16 * MIB)
#define COUNT_LIMIT 200000

static const char beyond_limit[] = "[too many functions]";

static bool is_text(const char *kept, const char *text)
{
    return strncmp(kept ? kept : "", text, NAME_LIMIT_BYTES) == 0;
}

/* Index + 1, or 0 with the key that it would take. */
static uint64_t find(const struct managed_names *names, const struct symbol *wanted, uint64_t *key)
{
    *key =
        hash_bytes(wanted->name, strnlen(wanted->name, NAME_LIMIT_BYTES)) ^
        hash_u64(hash_bytes(wanted->file, strnlen(wanted->file, NAME_LIMIT_BYTES)) + wanted->line);
    for (uint64_t number; (number = map_get(&names->by_hash, *key)); ++*key) {
        const struct symbol *known = &names->table.symbols.items[number - 1];
        if (known->line == wanted->line && is_text(known->name, wanted->name) &&
            is_text(known->file, wanted->file))
            return number;
    }
    return 0;
}

static const char *keep_text(struct managed_names *names, const char *text)
{
    const size_t length = strnlen(text, NAME_LIMIT_BYTES);
    names->text_bytes += length;
    return arena_text(&names->table.text, text, length);
}

struct location managed_names_add(struct managed_names *names, const char *name, const char *file,
                                  uint32_t line)
{
    struct symbol wanted = {.name = name, .file = file ? file : "", .line = line};
    uint64_t key, number = find(names, &wanted, &key);
    const size_t count = names->table.symbols.count;
    if (!number && (count >= COUNT_LIMIT || names->text_bytes >= TEXT_LIMIT_BYTES)) {
        wanted = (struct symbol){.name = beyond_limit, .file = ""};
        number = find(names, &wanted, &key);
    }
    if (!number) {
        *vec_add(&names->table.symbols) =
            (struct symbol){.start = count,
                            .end = count + 1,
                            .name = keep_text(names, wanted.name),
                            .file = *wanted.file ? keep_text(names, wanted.file) : NULL,
                            .line = wanted.line,
                            .flags = SYMBOL_VERBATIM};
        map_set(&names->by_hash, key, number = count + 1);
    }
    return (struct location){.module = names->module, .offset = number - 1};
}

const struct symbol *managed_names_find(const struct managed_names *names, struct location location)
{
    return location.module == names->module && location.offset < names->table.symbols.count
               ? &names->table.symbols.items[location.offset]
               : NULL;
}

void managed_names_fini(struct managed_names *names)
{
    symbol_table_fini(&names->table);
    map_fini(&names->by_hash);
}
