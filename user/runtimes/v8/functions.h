/* Names a JavaScript function from its SharedFunctionInfo, as V8's own profiler does. */
#pragma once

#include "runtimes/v8/heap.h"

#define V8_NAME_UNITS 256
#define V8_SCRIPT_UNITS 1024
#define V8_UTF8_BYTES(units) (3 * (units) + 1)

struct v8_function {
    char name[V8_UTF8_BYTES(V8_NAME_UNITS)];
    char script[V8_UTF8_BYTES(V8_SCRIPT_UNITS)]; /* a path, "node:fs", or "" for eval's code */
    uint32_t line;                               /* of its definition; 0 if unknown */
};

/* What is kept between functions. Zero-initialised is empty. */
struct v8_scripts {
    struct map by_pointer; /* -> struct script_lines */
    size_t line_count;
};

void v8_scripts_fini(struct v8_scripts *scripts);

/* These three take a SharedFunctionInfo. */
bool v8_function_read(struct v8_heap *heap, struct v8_scripts *scripts,
                      const struct v8_object *shared, struct v8_function *function);
/* A number that no other function of its isolate ever has, or 0. A builtin has none. */
uint64_t v8_function_id(struct v8_heap *heap, const struct v8_object *shared);
bool v8_function_has_bytecode(struct v8_heap *heap, const struct v8_object *shared,
                              uint64_t bytecode);
