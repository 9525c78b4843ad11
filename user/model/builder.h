/* Builds a model from events in time order. Copes with any sequence, however inconsistent. */
#pragma once

#include "model/model.h"

#define MAPPING_LIMIT UINT64_C(16000000)

struct model_builder;

/*
 * Events before `start_ns` only set the scene: names, mappings and states. With a start of 0 the
 * model begins at its first event that has a time.
 */
struct model_builder *model_builder_new(uint64_t start_ns);
/* An event earlier than the one before counts as simultaneous with it. */
void model_builder_add(struct model_builder *builder, const struct event *event);
/* What the process has at an address now; NULL if nothing. Valid until the next event. */
const struct mapping *model_builder_mapping(const struct model_builder *builder, uint32_t pid,
                                            uint64_t address);
/*
 * A fork copies all of a process's mappings, so a few events can ask for any amount of memory. An
 * input is refused once this is true.
 */
bool model_builder_has_too_many_mappings(const struct model_builder *builder);
/* Frees the builder. The model ends at `end_ns`, or at its last event if that is later. */
struct model *model_builder_finish(struct model_builder *builder, uint64_t end_ns);
