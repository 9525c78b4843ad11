/* One thread's branches to nested calls. Copes with any sequence, however inconsistent. */
#pragma once

#include "calls/call_sink.h"
#include "model/model.h"
#include "trace/branch.h"

/* 32 MB. See call_builder_new. */
#define HELD_EDGES_BUDGET 4000000

struct call_builder;

/*
 * All pointers are borrowed. Calls are held back so that a caller which is only returned to can
 * begin at the start; `budget_edges`, which builders may share, counts how many more they may hold.
 */
struct call_builder *call_builder_new(const struct model *model, struct function_table *functions,
                                      thread_id thread, struct call_sink sink,
                                      size_t *budget_edges);
/* Says how many of them are calls. */
uint64_t call_builder_add(struct call_builder *builder, const struct branch *branches,
                          size_t count);
/* Ends the open calls and frees the builder. */
void call_builder_finish(struct call_builder *builder);
