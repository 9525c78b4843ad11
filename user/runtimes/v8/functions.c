#include "runtimes/v8/functions.h"

#include "base/vec.h"

#include <stdio.h>
#include <unistr.h>

#define WORD_BYTES sizeof(uint64_t)
/* From this many on, a ScopeInfo keeps the names of its variables in one table. */
#define INLINE_NAMES_LIMIT 75
#define SOURCE_CHUNK_UNITS 16384
#define MAX_SCRIPTS 8192
#define MAX_LINES (4 * MIB)
#define DEBUG_INFO_SCRIPT 24
#define SHORT_SCRIPT_BYTES 200

enum scope_flags {
    SCOPE_TYPE = 15,
    SCOPE_SAVES_CLASS = 1 << 10,
    SCOPE_HAS_NAME = 3 << 12,
    SCOPE_HAS_INFERRED_NAME = 1 << 14,
};

/* V8 finds a script's lines only when it needs them, so we count them too, as far as we need. */
struct script_lines {
    uint64_t script_id;
    uint32_t counted_units;
    uint16_t last_unit;
    VEC(uint64_t) ends;
};

struct definition {
    uint64_t names[2]; /* its own and the inferred one; 0 if there is none */
    uint32_t position;
};

static void forget_lines(struct v8_scripts *scripts)
{
    for (size_t i = 0; i < scripts->by_pointer.capacity; i++) {
        struct script_lines *lines = (void *)(uintptr_t)scripts->by_pointer.slots[i].value;
        if (lines)
            vec_fini(&lines->ends);
        free(lines);
    }
    map_fini(&scripts->by_pointer);
    scripts->line_count = 0;
}

void v8_scripts_fini(struct v8_scripts *scripts)
{
    forget_lines(scripts);
}

/* ---- Scripts ---- */

static bool read_script(struct v8_heap *heap, const struct v8_object *shared,
                        struct v8_object *script)
{
    const struct v8_layout *layout = &heap->layout;
    if (!v8_read_object(heap, v8_word(shared, layout->shared_script), script))
        return false;
    /* Up to V8 11, a debugger or coverage puts a DebugInfo in between. */
    return script->type == layout->types.script ||
           (v8_word(script, WORD_BYTES) == shared->pointer &&
            v8_read_typed(heap, v8_word(script, DEBUG_INFO_SCRIPT), layout->types.script, script));
}

static struct script_lines *lines_of(struct v8_scripts *scripts, const struct v8_object *script)
{
    if (scripts->by_pointer.count >= MAX_SCRIPTS || scripts->line_count >= MAX_LINES)
        forget_lines(scripts);
    struct script_lines *lines = map_get_pointer(&scripts->by_pointer, script->pointer);
    if (!lines) {
        lines = xcalloc(1, sizeof(*lines));
        map_set_pointer(&scripts->by_pointer, script->pointer, lines);
    }
    if (lines->script_id != v8_word(script, V8_SCRIPT_ID)) {
        lines->script_id = v8_word(script, V8_SCRIPT_ID);
        lines->ends.count = lines->counted_units = lines->last_unit = 0;
    }
    return lines;
}

static bool ends_line(uint16_t unit, uint16_t before)
{
    return (unit == '\n' && before != '\r') || unit == '\r' || unit == 0x2028 || unit == 0x2029;
}

static uint32_t line_at(struct v8_heap *heap, struct v8_scripts *scripts,
                        const struct v8_object *script, uint32_t position)
{
    struct script_lines *lines = lines_of(scripts, script);
    while (lines->counted_units < position) {
        uint16_t units[SOURCE_CHUNK_UNITS];
        const uint32_t count =
            (uint32_t)min_u64(position - lines->counted_units, ARRAY_SIZE(units));
        if (scripts->line_count >= MAX_LINES ||
            !v8_read_string(heap, v8_word(script, V8_SCRIPT_SOURCE), lines->counted_units, count,
                            units))
            return 0;
        for (uint32_t i = 0; i < count; lines->last_unit = units[i++]) {
            lines->counted_units++;
            if (!ends_line(units[i], lines->last_unit))
                continue;
            *vec_add(&lines->ends) = lines->counted_units;
            scripts->line_count++;
        }
    }
    const int64_t line =
        (int32_t)(v8_word(script, V8_SCRIPT_LINE_OFFSET) >> 32) + INT64_C(1) +
        (int64_t)count_keys_up_to(lines->ends.items, lines->ends.count, WORD_BYTES, 0, position);
    return line > 0 ? (uint32_t)line : 0;
}

/* ---- Names ---- */

/* What is no string, such as `undefined`, gives "". A long one is cut. */
static bool read_text(struct v8_heap *heap, uint64_t pointer, uint32_t max_units, char *text)
{
    struct v8_object object;
    uint16_t units[V8_SCRIPT_UNITS];
    *text = '\0';
    if (!v8_is_pointer(pointer))
        return true;
    if (!v8_read_object(heap, pointer, &object))
        return false;
    if (!v8_is_string(&object))
        return object.type == heap->layout.types.oddball;
    const uint32_t count = (uint32_t)min_u64(v8_u32(&object, V8_STRING_LENGTH), max_units);
    if (!v8_read_string(heap, pointer, 0, count, units))
        return false;
    const uint16_t *lone_surrogate = u16_check(units, count);
    size_t size_bytes = V8_UTF8_BYTES(max_units);
    u16_to_u8(units, lone_surrogate ? (size_t)(lone_surrogate - units) : count, (uint8_t *)text,
              &size_bytes);
    text[size_bytes] = '\0';
    return true;
}

/* After a ScopeInfo's variables come its optional parts, as its flags say. */
static bool read_definition(struct v8_heap *heap, const struct v8_object *shared,
                            struct definition *definition)
{
    const struct v8_layout *layout = &heap->layout;
    struct v8_object scope;
    uint32_t locals;
    *definition = (struct definition){0};
    if (!v8_read_typed(heap, v8_word(shared, layout->shared_scope), layout->types.scope, &scope) ||
        !v8_count(v8_word(&scope, V8_SCOPE_LOCAL_COUNT), &locals))
        return false;
    const bool is_early = layout->has_early_positions;
    const uint32_t flags = v8_u32(&scope, V8_SCOPE_FLAGS + (is_early ? 0 : sizeof(uint32_t)));
    if ((flags & SCOPE_TYPE) != layout->function_scope_type) /* a script, a module or an eval */
        return !v8_u32(shared, layout->shared_literal_id);

    const uint64_t skipped = (is_early ? 2U : 0U) + (locals < INLINE_NAMES_LIMIT ? locals : 1U) +
                             (uint64_t)locals + !!(flags & SCOPE_SAVES_CLASS);
    const size_t name_words = flags & SCOPE_HAS_NAME ? 2 : 0;
    const size_t all_name_words = name_words + !!(flags & SCOPE_HAS_INFERRED_NAME);
    uint64_t parts[4] = {0};
    if (!v8_read(heap, scope.pointer - 1 + V8_SCOPE_FIRST_PART + skipped * WORD_BYTES, parts,
                 (all_name_words + !is_early) * WORD_BYTES))
        return false;
    definition->names[0] = name_words ? parts[0] : 0;
    definition->names[1] = all_name_words > name_words ? parts[name_words] : 0;
    return v8_count(is_early ? v8_word(&scope, V8_SCOPE_FIRST_PART) : parts[all_name_words],
                    &definition->position);
}

static void name_by_place(struct v8_function *function, bool is_top_level)
{
    const char *slash = strrchr(function->script, '/');
    const char *script = slash ? slash + 1 : *function->script ? function->script : "eval";
    if (is_top_level || !function->line)
        snprintf(function->name, sizeof(function->name), "(%s %.*s)",
                 is_top_level ? "top level" : "anonymous", SHORT_SCRIPT_BYTES, script);
    else
        snprintf(function->name, sizeof(function->name), "(anonymous %.*s:%u)", SHORT_SCRIPT_BYTES,
                 script, function->line);
}

bool v8_function_read(struct v8_heap *heap, struct v8_scripts *scripts,
                      const struct v8_object *shared, struct v8_function *function)
{
    static const char url[] = "file://";
    const struct v8_layout *layout = &heap->layout;
    struct v8_object script;
    struct definition definition;
    if (!read_script(heap, shared, &script) || !read_definition(heap, shared, &definition) ||
        !read_text(heap, v8_word(&script, V8_SCRIPT_NAME), V8_SCRIPT_UNITS, function->script))
        return false;
    *function->name = '\0';
    for (size_t i = 0; i < ARRAY_SIZE(definition.names) && !*function->name; i++)
        if (!read_text(heap, definition.names[i], V8_NAME_UNITS, function->name))
            return false;
    if (strncmp(function->script, url, strlen(url)) == 0)
        memmove(function->script, function->script + strlen(url),
                strlen(function->script) - strlen(url) + 1);
    function->line = line_at(heap, scripts, &script, definition.position);
    /* Node wraps a CommonJS file in a function, which is the first of its script. */
    if (!*function->name)
        name_by_place(function,
                      !definition.position && v8_u32(shared, layout->shared_literal_id) <= 1);
    /* A collection that moved any of this while we read has changed one of these pointers. */
    struct v8_object again;
    return v8_read_typed(heap, shared->pointer, layout->types.shared, &again) &&
           v8_word(&again, layout->shared_scope) == v8_word(shared, layout->shared_scope) &&
           v8_word(&again, layout->shared_script) == v8_word(shared, layout->shared_script);
}

uint64_t v8_function_id(struct v8_heap *heap, const struct v8_object *shared)
{
    struct v8_object script;
    uint32_t script_id;
    if (!read_script(heap, shared, &script) ||
        !v8_count(v8_word(&script, V8_SCRIPT_ID), &script_id))
        return 0;
    return (script_id + UINT64_C(1)) << 32 | v8_u32(shared, heap->layout.shared_literal_id);
}

bool v8_function_has_bytecode(struct v8_heap *heap, const struct v8_object *shared,
                              uint64_t bytecode)
{
    const uint64_t data = v8_word(shared, V8_SHARED_DATA);
    struct v8_object holder;
    if (data == bytecode)
        return true;
    if (!v8_read_object(heap, data, &holder) || holder.type == heap->layout.types.bytecode)
        return false;
    /* Baseline code; or with --interpreted-frames-native-stack, an InterpreterData. */
    return v8_word(&holder, holder.type == heap->layout.types.code ? heap->layout.code_data
                                                                   : WORD_BYTES) == bytecode;
}
