/*
 * One thread's branches to the timed steps of nested calls, for a call_buffer. Copes with any
 * sequence, however inconsistent. Builders share nothing, so each may run on its own thread.
 */
#pragma once

#include "base/buffer.h"
#include "model/model.h"
#include "trace/branch.h"

struct call_builder;

/* The model is borrowed. */
struct call_builder *call_builder_new(const struct model *model, thread_id thread);

/* Each of these may add to `steps`, which holds step blocks. */

/* Says how many of them are calls. */
uint64_t call_builder_add(struct call_builder *builder, const struct branch *branches, size_t count,
                          struct buffer *steps);
/* No more branches are expected, so the calls need not be held back. */
void call_builder_release(struct call_builder *builder, struct buffer *steps);
/* Ends the open calls and frees the builder. */
void call_builder_finish(struct call_builder *builder, struct buffer *steps);
