#include "runtimes/python/code_names.h"

#include "bpf/abi/python_walk.h"

#include <string.h>
#include <unistr.h>

#define MAX_REMEMBERED 100000
#define MAX_CHARACTERS 512
#define UTF8_MAX_BYTES 4
#define TEXT_BYTES (UTF8_MAX_BYTES * MAX_CHARACTERS + 1)
#define OBJECT_TYPE 8
#define TYPE_NAME 24
#define FIRST_SURROGATE 0xd800
#define SURROGATES 0x800

/* The start of a PyASCIIObject. */
struct string_head {
    uint64_t object[2];
    uint64_t length;
    uint64_t hash;
    uint32_t interned : 2, character_bytes : 3, is_compact : 1, is_ascii : 1;
};

PYTHON_WALK bool python_read(const void *memory, __u64 address, void *out, __u32 size_bytes)
{
    return target_read(memory, address, out, size_bytes);
}

bool python_walk_waiting(const struct target_memory *memory, const struct python_process *process,
                         uint64_t tls_base, struct python_stack *stack)
{
    if (!python_walk_begin(memory, process, tls_base, stack))
        return false;
    union python_object object = {{0}};
    for (uint32_t steps = 0; steps < 2 * PYTHON_MAX_FRAMES; steps++)
        if (!python_walk_step(memory, &process->layout, stack, &object))
            break;
    return true;
}

/* Python keeps the undecodable bytes of a file's name as surrogates, which UTF-8 has not. */
static bool encode(const uint8_t *characters, size_t count, size_t character_bytes,
                   char text[TEXT_BYTES])
{
    size_t i = 0;
    for (; i < count; i++) {
        uint32_t code_point = 0;
        memcpy(&code_point, characters + i * character_bytes, character_bytes);
        if (code_point - FIRST_SURROGATE < SURROGATES)
            code_point = '?';
        const int length = u8_uctomb((uint8_t *)text, code_point, UTF8_MAX_BYTES);
        if (length < 0)
            break;
        text += length;
    }
    *text = '\0';
    return i == count;
}

static bool read_string(const struct target_memory *memory, const struct python_layout *layout,
                        uint64_t address, char text[TEXT_BYTES])
{
    struct string_head head;
    uint8_t characters[MAX_CHARACTERS * sizeof(uint32_t)];
    if (!target_read(memory, address, &head, sizeof(head)) || !head.is_compact ||
        !head.character_bytes || head.character_bytes > sizeof(uint32_t))
        return false;
    const size_t count = min_u64(head.length, MAX_CHARACTERS);
    return target_read(memory, address + (head.is_ascii ? layout->ascii_text : layout->wide_text),
                       characters, count * head.character_bytes) &&
           encode(characters, count, head.character_bytes, text);
}

/* By its name, since a program that embeds Python may have its own copy of the type. */
static bool is_code_type(struct code_names *names, const struct target_memory *memory,
                         uint64_t type)
{
    char name[sizeof("code")];
    if (!names->code_type &&
        target_string(memory, target_u64(memory, type + TYPE_NAME), name, sizeof(name)) &&
        strcmp(name, "code") == 0)
        names->code_type = type;
    return type && type == names->code_type;
}

static bool read_code(const struct target_memory *memory, const struct python_layout *layout,
                      const struct python_frame *frame, union python_object *code)
{
    return target_read(memory, frame->code, code, PYTHON_CODE_BYTES) &&
           python_fingerprint(memory, layout, code) == frame->fingerprint;
}

static struct location read_names(struct code_names *names, const struct runtime_process *process,
                                  const struct python_layout *layout,
                                  const struct python_frame *frame)
{
    const struct target_memory *memory = &process->memory;
    union python_object code = {{0}};
    char name[TEXT_BYTES], file[TEXT_BYTES];
    /* It is looked at again afterwards, as its strings are freed with it. */
    if (!read_code(memory, layout, frame, &code) ||
        !read_string(memory, layout, code.words[layout->code_qualified_name / 8], name) ||
        !read_string(memory, layout, code.words[layout->code_file / 8], file) ||
        !read_code(memory, layout, frame, &code) || !*name ||
        !is_code_type(names, memory, code.words[OBJECT_TYPE / 8]))
        return (struct location){0};
    return managed_names_add(process->names, name, file, code.numbers[layout->code_line / 4]);
}

struct location code_names_find(struct code_names *names, const struct runtime_process *process,
                                const struct python_layout *layout,
                                const struct python_frame *frame)
{
    const uint64_t key = hash_u64(frame->code) + frame->fingerprint;
    const uint64_t known = map_get(&names->by_frame, key);
    if (known)
        return (struct location){.module = process->names->module, .offset = known - 1};
    const struct location location = read_names(names, process, layout, frame);
    if (names->by_frame.count >= MAX_REMEMBERED)
        map_clear(&names->by_frame);
    if (location.module)
        map_set(&names->by_frame, key, location.offset + 1);
    return location;
}
