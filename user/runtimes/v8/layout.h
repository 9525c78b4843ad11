/*
 * Where V8 keeps what names a frame, on x86-64 without pointer compression. Offsets are in bytes
 * from an object's start. Those that no version from Node 18 on has changed are macros.
 */
#pragma once

#include "base/util.h"

#define V8_MAP_INSTANCE_TYPE 12
#define V8_FIRST_NONSTRING_TYPE 128
#define V8_ARRAY_LENGTH 8
#define V8_ARRAY_DATA 16
#define V8_STRING_LENGTH 12
#define V8_STRING_FIRST 16  /* its characters, or the string that has them */
#define V8_STRING_SECOND 24 /* a second half, a slice's offset, or external characters */
#define V8_SHARED_DATA 8    /* of a SharedFunctionInfo: its bytecode or baseline code */
#define V8_SCOPE_FLAGS 8
#define V8_SCOPE_LOCAL_COUNT 24
#define V8_SCOPE_FIRST_PART 32
#define V8_SCRIPT_SOURCE 8
#define V8_SCRIPT_NAME 16
#define V8_SCRIPT_LINE_OFFSET 24
#define V8_SCRIPT_ID 64
#define V8_FEEDBACK_VECTOR_SHARED 24
#define V8_STREAM_CODE 8
#define V8_WRAPPED_SHARED 8

/* Instance types. They depend on build options, so they are read from the program. */
struct v8_types {
    uint16_t map;
    uint16_t oddball;
    uint16_t shared;
    uint16_t scope;
    uint16_t script;
    uint16_t bytecode;
    uint16_t code;
    uint16_t stream; /* what instructions follow: an InstructionStream, or in V8 10 the Code */
    uint8_t baseline_kind; /* of a Code. Higher kinds are optimised JavaScript. */
};

struct v8_layout {
    uint8_t major;
    uint8_t minor;
    uint8_t function_shared;
    uint8_t shared_scope;
    uint8_t shared_script;
    uint8_t shared_literal_id;
    uint8_t function_scope_type;
    bool has_early_positions; /* a ScopeInfo's flags are no Smi, and its positions come first */
    uint8_t stream_header_bytes;
    uint8_t code_stream; /* 0 where the Code holds its own instructions */
    uint8_t code_data;   /* deoptimisation data, or baseline code's bytecode; positions follow */
    uint8_t code_flags;
    uint8_t code_size;
    /* Indexes in deoptimisation data. The function and its inlinings follow the id. */
    uint8_t literals_index;
    uint8_t optimization_id_index;
    bool wraps_shared;
    bool has_position_flags; /* how its table of source positions is encoded */
    struct v8_types types;
};

/* Reads the int that the program exports under that name. */
typedef bool v8_constant_reader(void *context, const char *symbol, int32_t *value);

/* False for an unknown version or build. `major` and `minor` are set even so, if they are known. */
bool v8_layout_read(struct v8_layout *layout, v8_constant_reader *read, void *context);
