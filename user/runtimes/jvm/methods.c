#include "runtimes/jvm/methods.h"

#include <stdio.h>

#define SYMBOL_BYTES 512
#define METHOD_LIMIT 100000
/* A class may be unloaded, and its memory used for another. */
#define TRUSTED_NS NS_PER_S
#define HAS_LINE_TABLE 1
#define LONG_LINE_ENTRY 0xff
#define SHORT_LINE_MASK 7

static uint16_t read_u16(const struct target_memory *memory, uint64_t address)
{
    uint16_t value;
    target_read(memory, address, &value, sizeof(value));
    return value;
}

/* A name has no control characters, which nearly anything else in memory has. */
static bool read_symbol(const struct jvm_methods *methods, uint64_t symbol, char text[SYMBOL_BYTES])
{
    const struct target_memory *memory = &methods->process->memory;
    const uint64_t *at = methods->layout->at;
    const size_t length = read_u16(memory, symbol + at[JVM_SYMBOL_LENGTH]);
    if (!length || length >= SYMBOL_BYTES ||
        !target_read(memory, symbol + at[JVM_SYMBOL_TEXT], text, length))
        return false;
    text[length] = '\0';
    for (size_t i = 0; i < length; i++)
        if ((uint8_t)text[i] < ' ')
            return false;
    return true;
}

static bool read_pool_symbol(const struct jvm_methods *methods, uint64_t pool, uint64_t index,
                             char text[SYMBOL_BYTES])
{
    const struct target_memory *memory = &methods->process->memory;
    const struct jvm_layout *layout = methods->layout;
    return index && index < target_u32(memory, pool + layout->at[JVM_POOL_LENGTH]) &&
           read_symbol(methods,
                       target_u64(memory, pool + layout->pool_bytes + index * sizeof(pool)), text);
}

/* The table of lines follows the bytecodes, as pairs of steps in the code and in the source. */
static uint32_t first_line(const struct jvm_methods *methods, uint64_t constant_part)
{
    const struct target_memory *memory = &methods->process->memory;
    const struct jvm_layout *layout = methods->layout;
    const uint64_t flags_at =
        layout->at[layout->version > 17 ? JVM_METHOD_FLAGS : JVM_METHOD_OLD_FLAGS];
    const uint64_t table = constant_part + layout->constant_part_bytes +
                           read_u16(memory, constant_part + layout->at[JVM_METHOD_CODE_SIZE]);
    uint8_t entry[8];
    if (!(read_u16(memory, constant_part + flags_at) & HAS_LINE_TABLE) ||
        !target_read(memory, table, entry, sizeof(entry)))
        return 0;
    if (entry[0] != LONG_LINE_ENTRY)
        return entry[0] & SHORT_LINE_MASK;
    struct cursor steps = cursor_over(entry + 1, sizeof(entry) - 1);
    jvm_next_number(layout, &steps);
    const uint32_t line = jvm_next_number(layout, &steps) / 2; /* the lowest bit is the sign */
    return steps.failed || line > UINT16_MAX ? 0 : line;
}

static bool is_glue(const char *class)
{
    static const char *const handles[] = {
        "java/lang/invoke/LambdaForm$", "java/lang/invoke/DirectMethodHandle$Holder",
        "java/lang/invoke/DelegatingMethodHandle$Holder", "java/lang/invoke/Invokers$Holder", NULL};
    return strstr(class, "$$Lambda") || starts_with_any(class, handles);
}

static bool read_method(const struct jvm_methods *methods, uint64_t address,
                        struct jvm_method *method)
{
    const struct target_memory *memory = &methods->process->memory;
    const uint64_t *at = methods->layout->at;
    const uint64_t constant_part = target_u64(memory, address + at[JVM_METHOD_CONSTANT_PART]);
    const uint64_t pool = target_u64(memory, constant_part + at[JVM_METHOD_POOL]);
    const uint64_t holder = target_u64(memory, pool + at[JVM_POOL_CLASS]);
    char class[SYMBOL_BYTES], own[SYMBOL_BYTES], source[SYMBOL_BYTES];
    if (!read_symbol(methods, target_u64(memory, holder + at[JVM_CLASS_NAME]), class) ||
        !read_pool_symbol(methods, pool,
                          read_u16(memory, constant_part + at[JVM_METHOD_NAME_INDEX]), own))
        return false;
    method->is_hidden = is_glue(class);
    if (method->is_hidden)
        return true;
    char *suffix = strstr(class, "+0x"); /* of a class that was made at run time */
    if (suffix)
        *suffix = '\0';
    const char *slash = strrchr(class, '/'), *simple = slash ? slash + 1 : class;
    char name[2 * SYMBOL_BYTES], file[2 * SYMBOL_BYTES];
    snprintf(name, sizeof(name), "%s.%s", simple, own);
    if (read_pool_symbol(methods, pool, read_u16(memory, pool + at[JVM_POOL_SOURCE_INDEX]), source))
        snprintf(file, sizeof(file), "%.*s%s", (int)(simple - class), class, source);
    else
        snprintf(file, sizeof(file), "%s.class", class);
    method->location =
        managed_names_add(methods->process->names, name, file, first_line(methods, constant_part));
    return true;
}

bool jvm_method_at(struct jvm_methods *methods, uint64_t address, uint64_t time_ns,
                   struct jvm_method *method)
{
    const uint64_t number = map_get(&methods->by_address, address);
    if (number) {
        struct jvm_method *known = &methods->known.items[number - 1];
        /* Once the process has gone, what it last held is the best that is known. */
        if (time_ns >= known->read_ns + TRUSTED_NS) {
            known->read_ns = time_ns;
            read_method(methods, address, known);
        }
        *method = *known;
        return true;
    }
    *method = (struct jvm_method){.read_ns = time_ns};
    if (address % sizeof(address) || !read_method(methods, address, method))
        return false;
    if (methods->known.count == METHOD_LIMIT) {
        methods->known.count = 0;
        map_clear(&methods->by_address);
    }
    *vec_add(&methods->known) = *method;
    map_set(&methods->by_address, address, methods->known.count);
    return true;
}

void jvm_methods_fini(struct jvm_methods *methods)
{
    vec_fini(&methods->known);
    map_fini(&methods->by_address);
}
