#include "runtimes/python/native_code.h"

#include "base/window.h"

#include <Zydis/Zydis.h>
#include <string.h>

/* Each is several times what any known interpreter needs. */
#define MAX_FUNCTIONS (256 * KIB)
#define MAX_DATA_BYTES (8 * MIB)
#define MAX_FUNCTION_BYTES (512 * KIB)
#define MAX_DECODED_BYTES (2 * MIB)
#define MAX_METHOD_FLAGS 0x3ff
/* From PyGC_Collect, through a wrapper, to the function that every collection is in. */
#define COLLECTOR_DEPTH 2

/* As every linker writes it: relative 32-bit addresses, and an unsigned count. */
#define TABLE_ENCODINGS 0x3b031b01

struct function_table_head {
    uint32_t encodings;
    int32_t eh_frame;
    uint32_t count;
};

struct function_table_row {
    int32_t start;
    int32_t entry;
};

/* A PyMethodDef. */
struct method_definition {
    uint64_t name;
    uint64_t function;
    uint64_t flags;
};

struct code_survey {
    const struct python_image *image;
    const struct target_memory *memory;
    struct native_code all; /* every function, the plumbing too */
    ZydisDecoder decoder;
    uint64_t decoded_bytes;
};

struct native_function *native_code_find(const struct native_code *code, uint64_t address)
{
    const size_t begun = vec_count_up_to(code, start, address);
    return begun && address < code->items[begun - 1].end ? &code->items[begun - 1] : NULL;
}

/* The unwinder's table has the start of every function, and of each part that was moved away. */
static void list_functions(struct code_survey *survey)
{
    const struct python_image *image = survey->image;
    struct function_table_head head;
    if (!target_read(survey->memory, image->function_table, &head, sizeof(head)) ||
        head.encodings != TABLE_ENCODINGS || !head.count || head.count > MAX_FUNCTIONS)
        return;
    struct function_table_row *rows = xreallocarray(NULL, head.count, sizeof(*rows));
    const bool is_read = target_read(survey->memory, image->function_table + sizeof(head), rows,
                                     head.count * sizeof(*rows));
    struct native_code *all = &survey->all;
    for (size_t i = 0; is_read && i < head.count; i++) {
        const uint64_t start = image->function_table + (uint64_t)(int64_t)rows[i].start;
        if (start < image->code.start || start >= image->code.end ||
            (all->count && start <= vec_last(all)->start))
            continue;
        if (all->count)
            vec_last(all)->end = start;
        *vec_add(all) = (struct native_function){.start = start, .end = image->code.end};
    }
    free(rows);
}

/*
 * Gives the role to the function, to its parts that the compiler moved away as seldom run, and to
 * what it calls, `depth` calls deep. A role that is there already stays, unless it is a built-in's.
 */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as twice `depth` */
static void mark(struct code_survey *survey, struct native_function *function,
                 enum native_role role, uint32_t depth, bool is_part)
{
    if (!function || function->role == NATIVE_EVALUATES || function->role == NATIVE_LOCKS ||
        (function->role == NATIVE_BUILT_IN && role == NATIVE_COLLECTS) ||
        (function->role == role && (is_part || !depth)))
        return;
    function->role = role;
    const size_t size_bytes = min_u64(function->end - function->start, MAX_FUNCTION_BYTES);
    if ((is_part && !depth) || (survey->decoded_bytes += size_bytes) > MAX_DECODED_BYTES)
        return;
    uint8_t *bytes = xmalloc(size_bytes);
    const bool is_read = target_read(survey->memory, function->start, bytes, size_bytes);
    ZydisDecodedInstruction decoded;
    for (size_t at = 0; is_read && at < size_bytes &&
                        ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(
                            &survey->decoder, NULL, bytes + at, size_bytes - at, &decoded));) {
        at += decoded.length;
        const uint64_t address = function->start + at + decoded.raw.imm[0].value.u;
        if (!decoded.raw.imm[0].is_relative ||
            address - function->start < function->end - function->start)
            continue;
        struct native_function *target = native_code_find(&survey->all, address);
        const bool is_call =
            target && address == target->start &&
            (decoded.mnemonic == ZYDIS_MNEMONIC_CALL || decoded.mnemonic == ZYDIS_MNEMONIC_JMP);
        if (is_call && depth)
            mark(survey, target, role, depth - 1, false);
        else if (!is_call && !is_part)
            mark(survey, target, role, depth, true);
    }
    free(bytes);
}

static bool is_named(const struct target_memory *memory, uint64_t address, const char *name)
{
    char text[16];
    return target_string(memory, address, text, sizeof(text)) && strcmp(text, name) == 0;
}

/* A lock's `acquire` is also its `__enter__`, which is not so for a semaphore's. */
static void add_method(struct code_survey *survey, struct native_function *function,
                       uint64_t name_address)
{
    const struct target_memory *memory = survey->memory;
    if (function->role == NATIVE_PLUMBING) {
        function->role = NATIVE_BUILT_IN;
        function->name_address = name_address;
    } else if (function->role == NATIVE_BUILT_IN && is_named(memory, name_address, "__enter__") &&
               (is_named(memory, function->name_address, "acquire") ||
                is_named(memory, function->name_address, "acquire_lock"))) {
        mark(survey, function, NATIVE_LOCKS, 0, false);
    }
}

static void find_methods(struct code_survey *survey)
{
    const struct python_image *image = survey->image;
    const uint64_t start = image->data.start - image->data.start % sizeof(uint64_t);
    const size_t size_bytes = min_u64(image->data.end - start, MAX_DATA_BYTES);
    struct method_definition method;
    if (size_bytes < sizeof(method))
        return;
    uint8_t *bytes = xmalloc(size_bytes);
    const bool is_read = target_read(survey->memory, start, bytes, size_bytes);
    for (size_t at = 0; is_read && at + sizeof(method) <= size_bytes; at += sizeof(uint64_t)) {
        memcpy(&method, bytes + at, sizeof(method));
        /* Its name is a constant, which lies before the data, and no address that Python chose. */
        if (method.flags - 1 >= MAX_METHOD_FLAGS || method.name >= start ||
            method.name < image->code_bias)
            continue;
        struct native_function *function = native_code_find(&survey->all, method.function);
        const struct native_function *named = native_code_find(&survey->all, method.name);
        if (function && function->start == method.function &&
            !(named && named->start == method.name))
            add_method(survey, function, method.name);
    }
    free(bytes);
}

void native_code_survey(struct native_code *code, const struct python_image *image,
                        const struct target_memory *memory)
{
    struct code_survey survey = {.image = image, .memory = memory};
    ZydisDecoderInit(&survey.decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderEnableMode(&survey.decoder, ZYDIS_DECODER_MODE_MINIMAL, true);
    list_functions(&survey);
    mark(&survey, native_code_find(&survey.all, image->evaluate), NATIVE_EVALUATES, 0, false);
    find_methods(&survey);
    mark(&survey, native_code_find(&survey.all, image->collect), NATIVE_COLLECTS, COLLECTOR_DEPTH,
         false);
    vec_foreach(function, &survey.all)
        if (function->role != NATIVE_PLUMBING)
            *vec_add(code) = *function;
    vec_fini(&survey.all);
}
