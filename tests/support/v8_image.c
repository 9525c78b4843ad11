#include "tests/support/v8_image.h"

#include "tests/support/unit.h"

#define BASE 0x100000
#define STACK_OFFSET 24
#define HEAP_OFFSET 256
#define CODE_BYTES 64
#define SMI(value) ((uint64_t)(value) << 32)
#define HAS_NAMES (3 << 12 | 1 << 14)

enum {
    TWO_BYTE_STRING = 32,
    ONE_BYTE_STRING = 40,
    CONS_STRING = 33,
    ARRAY = 140,
    BASELINE = 11,
    JIT_MODULE = 9,
};

static const struct {
    int32_t major, minor, function_shared;
} versions[V8_IMAGE_VERSIONS] = {{10, 2, 24}, {11, 3, 24}, {12, 4, 32}, {13, 6, 32}, {14, 6, 32}};

static bool read_constant(void *context, const char *symbol, int32_t *value)
{
    static const char *const types[] = {"_Map_",    "_Oddball_",          "_SharedFunctionInfo_",
                                        "_Script_", "_BytecodeArray_",    "_ScopeInfo_",
                                        "_Code_",   "_InstructionStream_"};
    const size_t version = *(const uint8_t *)context % V8_IMAGE_VERSIONS;
    *value = strstr(symbol, "major")        ? versions[version].major
             : strstr(symbol, "minor")      ? versions[version].minor
             : strstr(symbol, "TaggedSize") ? 8
             : strstr(symbol, "Baseline")   ? BASELINE
                                            : versions[version].function_shared;
    for (size_t i = 0; i < ARRAY_SIZE(types); i++)
        if (strstr(symbol, "v8dbg_type") && strstr(symbol, types[i]))
            *value = 200 + (int32_t)i;
    return true;
}

static struct v8_layout layout_of(uint8_t version)
{
    struct v8_layout layout;
    assert_true(v8_layout_read(&layout, read_constant, &version));
    return layout;
}

struct builder {
    struct v8_image image;
    struct v8_layout layout;
    uint64_t maps[256];
};

static void put(struct v8_image *image, uint64_t address, const void *bytes, size_t size_bytes)
{
    memcpy(image->bytes.items + (address - BASE), bytes, size_bytes);
}

void v8_image_set(struct v8_image *image, uint64_t address, uint64_t word)
{
    put(image, address, &word, sizeof(word));
}

static void set(struct builder *b, uint64_t pointer, uint64_t offset, uint64_t word)
{
    v8_image_set(&b->image, pointer - 1 + offset, word);
}

static void set_u32(struct builder *b, uint64_t pointer, uint64_t offset, uint32_t value)
{
    put(&b->image, pointer - 1 + offset, &value, sizeof(value));
}

static uint64_t allocate(struct builder *b, size_t size_bytes)
{
    const uint64_t pointer = BASE + b->image.bytes.count + 1;
    for (size_t i = 0; i < size_bytes; i += 8)
        buffer_u64(&b->image.bytes, 0);
    return pointer;
}

static void make_map(struct builder *b, uint16_t type)
{
    b->maps[type] = allocate(b, 16);
    set(b, b->maps[type], 0, b->maps[b->layout.types.map]);
    set_u32(b, b->maps[type], V8_MAP_INSTANCE_TYPE, type);
}

static uint64_t object(struct builder *b, uint16_t type, size_t size_bytes)
{
    if (!b->maps[type])
        make_map(b, type);
    const uint64_t pointer = allocate(b, size_bytes);
    set(b, pointer, 0, b->maps[type]);
    return pointer;
}

/* Strings too have their length in the upper half of their second word. */
static uint64_t array(struct builder *b, uint16_t type, size_t length, const void *bytes,
                      size_t size_bytes)
{
    const uint64_t pointer = object(b, type, V8_ARRAY_DATA + size_bytes);
    set(b, pointer, V8_ARRAY_LENGTH, SMI(length));
    put(&b->image, pointer - 1 + V8_ARRAY_DATA, bytes, size_bytes);
    return pointer;
}

static uint64_t text(struct builder *b, const char *latin1)
{
    return array(b, ONE_BYTE_STRING, strlen(latin1), latin1, strlen(latin1));
}

static uint64_t function(struct builder *b, uint64_t script, uint64_t name, uint32_t position)
{
    const struct v8_layout *layout = &b->layout;
    const bool is_early = layout->has_early_positions;
    const uint64_t flags = HAS_NAMES | layout->function_scope_type;
    const uint64_t local = text(b, "local"), none = text(b, "");
    const uint64_t scope = object(b, layout->types.scope, 88), parts = is_early ? 48 : 32;
    set(b, scope, V8_SCOPE_FLAGS, is_early ? flags : SMI(flags));
    set(b, scope, V8_SCOPE_LOCAL_COUNT, SMI(1));
    set(b, scope, parts, local);
    set(b, scope, parts + 16, name);
    set(b, scope, parts + 32, none);
    set(b, scope, is_early ? 32 : parts + 40, SMI(position));
    const uint64_t shared = object(b, layout->types.shared, 64);
    set(b, shared, layout->shared_scope, scope);
    set(b, shared, layout->shared_script, script);
    set_u32(b, shared, layout->shared_literal_id, position);
    return shared;
}

/* Gives the start of its instructions. */
static uint64_t code(struct builder *b, uint32_t kind, uint64_t data, uint64_t positions)
{
    const struct v8_layout *layout = &b->layout;
    const uint64_t separate = object(b, layout->types.code, 80);
    if (!b->maps[layout->types.stream])
        make_map(b, layout->types.stream);
    while ((b->image.bytes.count + layout->stream_header_bytes) % 32)
        allocate(b, 8);
    const uint64_t stream =
        object(b, layout->types.stream, layout->stream_header_bytes + CODE_BYTES);
    const uint64_t holder = layout->code_stream ? separate : stream;
    if (layout->code_stream) {
        set(b, stream, V8_STREAM_CODE, holder);
        set(b, holder, layout->code_stream, stream);
    }
    set(b, holder, layout->code_data, data);
    set(b, holder, layout->code_data + 8U, positions);
    set_u32(b, holder, layout->code_flags, kind);
    set_u32(b, holder, layout->code_size, CODE_BYTES);
    return stream - 1 + layout->stream_header_bytes;
}

/* `inner` has the instructions from offset 16 on. */
static uint64_t optimized_code(struct builder *b, uint64_t outer, uint64_t inner)
{
    const struct v8_layout *layout = &b->layout;
    const uint8_t positions[] = {
        layout->has_position_flags ? 16 << 2 : 16 << 1, 0x80, 0x80, 0x80, 0x80, 0x10};
    const uint64_t inlining[2] = {0}, weak = inner | 2, id = layout->optimization_id_index;
    uint64_t head[10] = {0};
    head[layout->literals_index] = array(b, ARRAY, 1, &weak, sizeof(weak));
    head[id] = SMI(7);
    head[id + 1] = layout->wraps_shared ? object(b, ARRAY, 16) : outer;
    head[id + 2] = array(b, ARRAY, sizeof(inlining), inlining, sizeof(inlining));
    const uint64_t data = array(b, ARRAY, ARRAY_SIZE(head), head, sizeof(head));
    b->image.optimization_id = data - 1 + V8_ARRAY_DATA + 8 * id;
    b->image.optimized_shared =
        layout->wraps_shared ? head[id + 1] - 1 + V8_WRAPPED_SHARED : b->image.optimization_id + 8;
    v8_image_set(&b->image, b->image.optimized_shared, outer);
    return code(b, BASELINE + 2, data,
                array(b, ARRAY, sizeof(positions), positions, sizeof(positions)));
}

static uint64_t closure(struct builder *b, size_t index, uint64_t shared)
{
    const uint64_t pointer = object(b, ARRAY, 40);
    b->image.closures[index] = pointer - 1 + b->layout.function_shared;
    v8_image_set(&b->image, b->image.closures[index], shared);
    return pointer;
}

struct v8_image v8_image_build(uint8_t version)
{
    static const uint16_t folder[] = {'/', 0x5e97, '/'};
    struct builder builder = {.layout = layout_of(version)}, *b = &builder;
    allocate(b, HEAP_OFFSET);
    make_map(b, b->layout.types.map);
    const uint64_t script = object(b, b->layout.types.script, 72);
    const uint64_t halves[] = {array(b, TWO_BYTE_STRING, 3, folder, sizeof(folder)),
                               text(b, "caf\xe9.js")};
    set(b, script, V8_SCRIPT_NAME, array(b, CONS_STRING, 10, halves, sizeof(halves)));
    set(b, script, V8_SCRIPT_SOURCE, text(b, "one\ntwo\r\nthree\n\nfive"));
    set(b, script, V8_SCRIPT_ID, SMI(3));
    const uint64_t inner = function(b, script, text(b, "inner"), 1);
    const uint64_t outer = function(b, script, text(b, "outer"), 9);
    const uint64_t caller = function(b, script, text(b, ""), 17);
    const uint64_t bytecode = object(b, b->layout.types.bytecode, 16);
    b->image.spare_shared = function(b, script, text(b, "spare"), 5);
    set(b, caller, V8_SHARED_DATA, bytecode);

    const uint64_t head[] = {version, optimized_code(b, outer, inner) + 20, BASE + 64,
                             /* Each frame: slots, closure, context, frame pointer, return. */
                             0, 0, 0, closure(b, 0, outer), script, BASE + 112,
                             code(b, BASELINE, bytecode, 0) + 9, bytecode, 0, closure(b, 1, caller),
                             script, 0, 0};
    put(&b->image, BASE, head, sizeof(head));
    return b->image;
}

/* The rest of its last page reads as zeros. */
static bool read_image(void *context, uint64_t address, void *out, size_t size_bytes)
{
    const struct buffer *bytes = context;
    const uint64_t offset = address - BASE, mapped_bytes = (bytes->count + 4095) / 4096 * 4096;
    if (offset >= mapped_bytes || size_bytes > mapped_bytes - offset)
        return false;
    memset(out, 0, size_bytes);
    if (offset < bytes->count)
        memcpy(out, bytes->items + offset, min_u64(size_bytes, bytes->count - offset));
    return true;
}

void v8_image_attach(struct v8_stepper *stepper, struct buffer *bytes, struct managed_names *names)
{
    *stepper = (struct v8_stepper){0};
    const struct v8_heap heap = {
        .layout = layout_of(bytes->items[0]), .read = read_image, .context = bytes};
    v8_history_init(&stepper->history, heap, names);
}

struct moment {
    struct v8_stepper *stepper;
    uint64_t time_ns;
};

static enum step_result step(void *context, struct unwind_walk *walk,
                             const struct unwind_code *code)
{
    const struct moment *moment = context;
    return v8_step(moment->stepper, moment->time_ns, walk, code);
}

static bool find_code(void *context, uint64_t address, bool is_guess, struct unwind_code *code)
{
    (void)context, (void)is_guess;
    *code = (struct unwind_code){.location = {.module = JIT_MODULE, .offset = address}};
    return address - BASE < MIB;
}

size_t v8_image_unwind(struct v8_stepper *stepper, const struct buffer *stack, uint64_t time_ns,
                       struct location *frames, size_t capacity)
{
    if (stack->count < HEAP_OFFSET)
        return 0;
    struct stack_copy copy = {.registers.valid = UNWIND_ALL_REGISTERS,
                              stack->items + STACK_OFFSET,
                              HEAP_OFFSET - STACK_OFFSET};
    memcpy(&copy.registers.values[UNWIND_IP], stack->items + 8, sizeof(uint64_t));
    memcpy(&copy.registers.values[UNWIND_BP], stack->items + 16, sizeof(uint64_t));
    copy.registers.values[UNWIND_SP] = BASE + STACK_OFFSET;
    return unwind_with(&copy, &(struct code_finder){find_code, NULL},
                       &(struct frame_stepper){step, &(struct moment){stepper, time_ns}}, frames,
                       capacity)
        .count;
}
