/* What the branches within one mode, user or kernel, do to the shadow stack. */
#pragma once

#include "calls/exits.h"
#include "calls/fibers.h"

/* The top of the stack as it was when a TSX transaction began, which an abort brings back. */
struct transaction {
    VEC(struct frame) frames; /* empty outside a transaction */
    size_t depth;             /* of the stack below `frames` */
};

struct call_flow {
    struct shadow shadow;
    struct exits exits;
    struct fibers fibers;
    struct transaction transaction;
};

void flow_call(struct call_flow *flow, const struct branch *branch);
void flow_return(struct call_flow *flow, const struct branch *branch);
void flow_jump(struct call_flow *flow, const struct branch *branch);

/* Comes before the first branch within a transaction. */
void flow_begin_transaction(struct call_flow *flow);
/* False, with nothing done, unless the branch goes to the function that began the transaction. */
bool flow_undo_transaction(struct call_flow *flow, const struct branch *branch);

/* Frees all but the pacer. */
void flow_fini(struct call_flow *flow);
