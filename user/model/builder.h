/* Builds a model from events in time order. Copes with any sequence, however inconsistent. */
#pragma once

#include "model/model.h"

#define MAPPING_LIMIT UINT64_C(16000000)

struct model_builder;

/* What a file's reader knows of the recording as a whole. Zero changes nothing. */
struct model_facts {
    uint64_t sample_period_ns;
    bool has_sample_count; /* `sample_count` replaces the builder's own count */
    uint64_t sample_count;
    uint64_t implied_switches;  /* were passed on, but are not in the file, and so do not count */
    const uint32_t *target_ids; /* only the processes of these pids or tids stay targets */
    size_t target_id_count;
    bool is_cut_off;
    bool lacks_wake_context;
    bool lacks_times;
    bool may_lack_switches;     /* they may have been recorded on some CPUs only, or on none */
    bool has_per_task_switches; /* a switch was recorded only if a traced task left the CPU */
    bool lacks_switch_states;   /* a thread's last switch looks like a sleep */
};

/*
 * Events before `start_ns` only set the scene: names, mappings and states. With a start of 0 the
 * model begins at its first event that has a time.
 */
struct model_builder *model_builder_new(uint64_t start_ns);
/* An event earlier than the one before counts as simultaneous with it. */
void model_builder_add(struct model_builder *builder, const struct event *event);
/* Calls model_builder_add. */
struct event_sink model_builder_sink(struct model_builder *builder);
/* May be called again as more becomes known. `target_ids` are borrowed until the finish. */
void model_builder_set_facts(struct model_builder *builder, const struct model_facts *facts);
/* Its name and its kernel's release, which are copied. Either may be NULL or "". */
void model_builder_name_machine(struct model_builder *builder, const char *host,
                                const char *kernel);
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
