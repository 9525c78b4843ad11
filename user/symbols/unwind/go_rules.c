#include "symbols/unwind/go_rules.h"

#define WORD_BYTES 8
#define LARGEST_FRAME_BYTES (1 << 30)

static bool is_named(const struct go_function *function, const char *name)
{
    return strcmp(function->name, name) == 0;
}

enum go_rule go_rule_at(const struct go_table *table, uint64_t address, struct frame_row *row)
{
    struct go_function function;
    if (!go_function_at(table, address, &function) || !function.frame_sizes)
        return GO_RULE_FOREIGN;
    *row = (struct frame_row){.cfa = {.kind = VALUE_REGISTER, .base = UNWIND_SP}};
    /* These two leave a goroutine for the scheduler, which starts afresh on its own stack. */
    if (function.flags & GO_FUNCTION_OUTERMOST || is_named(&function, "runtime.mcall") ||
        is_named(&function, "runtime.morestack"))
        return GO_RULE_PLAIN;
    const int32_t frame_bytes = go_frame_bytes(table, &function, address);
    /* A callback from C makes a frame on the goroutine's stack, as if that had called it. */
    const bool is_callback = is_named(&function, "runtime.cgocallback");
    const bool sets_sp = function.flags & GO_FUNCTION_SETS_SP && !is_callback;
    if (frame_bytes < 0 || frame_bytes > LARGEST_FRAME_BYTES || (sets_sp && !frame_bytes))
        return GO_RULE_NONE;
    row->cfa.base = sets_sp ? UNWIND_BP : UNWIND_SP;
    row->cfa.offset = sets_sp ? 2 * WORD_BYTES : frame_bytes + WORD_BYTES;
    row->registers[UNWIND_IP] =
        (struct value_rule){.kind = VALUE_SAVED_AT_CFA, .offset = -WORD_BYTES};
    if (frame_bytes)
        row->registers[UNWIND_BP] =
            (struct value_rule){.kind = VALUE_SAVED_AT_CFA, .offset = -2 * WORD_BYTES};
    return is_callback || is_named(&function, "runtime.asyncPreempt") ||
                   is_named(&function, "runtime.sigpanic")
               ? GO_RULE_INJECTED
               : GO_RULE_PLAIN;
}
