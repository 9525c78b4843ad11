#include "runtimes/v8/layout.h"

/* Node exports some offsets as v8dbg_ symbols, but under changing names, and never all of these. */
#define SHARED_OF_V8_10 \
    .shared_scope = 16, .shared_script = 32, .shared_literal_id = 52, .function_scope_type = 2
#define SHARED_OF_V8_13                                                                         \
    .shared_scope = 24, .shared_script = 40, .shared_literal_id = 60, .function_scope_type = 4, \
    .has_early_positions = true
#define INDEXES_OF_V8_10 .literals_index = 2, .optimization_id_index = 5
#define CODE_OF_V8_13                                                               \
    .stream_header_bytes = 32, .code_stream = 32, .code_data = 8, .code_flags = 52, \
    .code_size = 56, .literals_index = 3, .optimization_id_index = 6, .wraps_shared = true

static const struct v8_layout known[] = {
    /* Node 18 */
    {10, 2, .function_shared = 24, SHARED_OF_V8_10, INDEXES_OF_V8_10, .stream_header_bytes = 128,
     .code_data = 16, .code_flags = 48, .code_size = 40},
    /* Node 20 */
    {11, 3, .function_shared = 24, SHARED_OF_V8_10, INDEXES_OF_V8_10, .stream_header_bytes = 16,
     .code_stream = 32, .code_data = 16, .code_flags = 48, .code_size = 56},
    /* Node 22 */
    {12, 4, .function_shared = 32, SHARED_OF_V8_10, INDEXES_OF_V8_10, .stream_header_bytes = 32,
     .code_stream = 32, .code_data = 8, .code_flags = 48, .code_size = 52},
    /* Node 24 */
    {13, 6, .function_shared = 32, SHARED_OF_V8_13, CODE_OF_V8_13},
    /* Node 25 */
    {14, 1, .function_shared = 32, SHARED_OF_V8_13, CODE_OF_V8_13, .has_position_flags = true},
    /* Node 26 */
    {14, 6, .function_shared = 32, SHARED_OF_V8_13, CODE_OF_V8_13, .has_position_flags = true},
};

struct constants {
    v8_constant_reader *read;
    void *context;
    bool lacks_one;
};

static uint16_t constant(struct constants *constants, const char *symbol)
{
    int32_t value = 0;
    constants->lacks_one |= !constants->read(constants->context, symbol, &value);
    return (uint16_t)value;
}

static struct v8_types read_types(struct constants *constants, bool has_streams)
{
    const uint16_t code = constant(constants, "v8dbg_type_Code__CODE_TYPE");
    return (struct v8_types){
        .map = constant(constants, "v8dbg_type_Map__MAP_TYPE"),
        .oddball = constant(constants, "v8dbg_type_Oddball__ODDBALL_TYPE"),
        .shared = constant(constants, "v8dbg_type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE"),
        .scope = constant(constants, "v8dbg_type_ScopeInfo__SCOPE_INFO_TYPE"),
        .script = constant(constants, "v8dbg_type_Script__SCRIPT_TYPE"),
        .bytecode = constant(constants, "v8dbg_type_BytecodeArray__BYTECODE_ARRAY_TYPE"),
        .code = code,
        .stream = has_streams
                      ? constant(constants, "v8dbg_type_InstructionStream__INSTRUCTION_STREAM_TYPE")
                      : code,
        .baseline_kind = (uint8_t)constant(constants, "v8dbg_CodeKindBaseline")};
}

bool v8_layout_read(struct v8_layout *layout, v8_constant_reader *read, void *context)
{
    struct constants constants = {read, context, false};
    *layout = (struct v8_layout){
        .major = (uint8_t)constant(&constants, "_ZN2v88internal7Version6major_E"),
        .minor = (uint8_t)constant(&constants, "_ZN2v88internal7Version6minor_E")};
    for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
        if (known[i].major != layout->major || known[i].minor != layout->minor)
            continue;
        *layout = known[i];
        layout->types = read_types(&constants, layout->code_stream);
        return constant(&constants, "v8dbg_TaggedSize") == sizeof(uint64_t) &&
               constant(&constants, "v8dbg_class_JSFunction__shared__SharedFunctionInfo") ==
                   layout->function_shared &&
               !constants.lacks_one;
    }
    return false;
}
