#include "trace/function.h"

#include "base/string_pool.h"

#include <pthread.h>
#include <string.h>

struct function_table {
    pthread_mutex_t lock;
    struct string_pool strings;
    struct arena functions;
    struct map by_name;
};

struct function_table *function_table_new(void)
{
    struct function_table *table = xcalloc(1, sizeof(*table));
    pthread_mutex_init(&table->lock, NULL);
    return table;
}

void function_table_free(struct function_table *table)
{
    if (!table)
        return;
    pthread_mutex_destroy(&table->lock);
    string_pool_fini(&table->strings);
    arena_fini(&table->functions);
    map_fini(&table->by_name);
    free(table);
}

static const char *intern(struct function_table *table, const char *text)
{
    return string_pool_add(&table->strings, text, strlen(text));
}

const struct function *function_table_add(struct function_table *table,
                                          const struct function *wanted)
{
    pthread_mutex_lock(&table->lock);
    const char *name = intern(table, wanted->name);
    const char *module = intern(table, wanted->module ? wanted->module : "");
    const bool is_managed = wanted->flags & FUNCTION_MANAGED;
    const char *file = is_managed && wanted->file ? intern(table, wanted->file) : NULL;
    uint64_t key = hash_u64((uintptr_t)name) ^ ((uintptr_t)module + (uintptr_t)file);
    struct function *found = map_get_pointer(&table->by_name, key);
    while (found &&
           (found->name != name || found->module != module || (is_managed && found->file != file)))
        found = map_get_pointer(&table->by_name, ++key);
    if (!found) {
        found = arena_alloc(&table->functions, sizeof(*found));
        *found = *wanted;
        found->name = name;
        found->module = module;
        found->file = wanted->file ? intern(table, wanted->file) : NULL;
        found->index = (uint32_t)table->by_name.count;
        found->role = (uint8_t)(is_managed ? FN_ROLE_NONE : function_role_of(name));
        map_set_pointer(&table->by_name, key, found);
    }
    pthread_mutex_unlock(&table->lock);
    return found;
}
