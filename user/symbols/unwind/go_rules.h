/* Unwind rules for Go's code, made from the sizes of frames in its own table. */
#pragma once

#include "symbols/elf/go_table.h"
#include "symbols/unwind/frame_program.h"

enum go_rule {
    GO_RULE_FOREIGN, /* it is not Go's code */
    GO_RULE_NONE,    /* it may be on another stack than its caller */
    GO_RULE_PLAIN,
    GO_RULE_INJECTED, /* its "caller" made no call, as with a signal's handler */
};

/* Fills in `row` for the last two. */
enum go_rule go_rule_at(const struct go_table *table, uint64_t address, struct frame_row *row);
