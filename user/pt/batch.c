#include "pt/batch.h"

#include "pt/cpu_config.h"
#include "pt/engine.h"

#define CONFIG_NORETCOMP (1 << 11)

struct batch_decoder {
    const struct pt_inputs *inputs;
    struct pt_config config;
    struct code_cache *cache;
    struct graph_store *graphs;
    struct graph_view view;
    struct branch_log log;
    struct attempt attempt;
};

void batch_add(struct batch *batch, const struct pt_segment *segment)
{
    buffer_bytes(&batch->bytes, segment->bytes, segment->size_bytes);
    *vec_add(&batch->parts) = (struct batch_part){.segment = *segment};
}

void batch_free(struct batch *batch)
{
    vec_fini(&batch->bytes);
    vec_fini(&batch->parts);
    branch_list_fini(&batch->list);
    free(batch);
}

struct batch_decoder *batch_decoder_new(const struct pt_inputs *inputs, struct graph_store *graphs)
{
    struct batch_decoder *decoder = xcalloc(1, sizeof(*decoder));
    decoder->inputs = inputs;
    decoder->config = cpu_config(&inputs->data->setup);
    decoder->cache = code_cache_new(inputs->modules);
    decoder->graphs = graphs;
    return decoder;
}

void batch_decoder_free(struct batch_decoder *decoder)
{
    graph_view_fini(&decoder->view);
    code_cache_free(decoder->cache);
    free(decoder);
}

/* Replaces what an earlier try has added to `list`, which had the counts of `before`. */
static uint32_t try_segment(struct batch_decoder *decoder, const struct pt_segment *segment,
                            struct branch_list *list, const struct branch_list *before,
                            enum pt_decoder engine, enum return_rule rule)
{
    list->branches.count = before->branches.count;
    list->runs.count = before->runs.count;
    branch_log_begin(&decoder->log, *list, decoder->inputs, segment, decoder->cache);
    decoder->attempt = (struct attempt){&decoder->log, &decoder->config, .returns.rule = rule};
    if (segment->size_bytes && engine == PT_DECODER_AUTO)
        graph_engine_decode(&decoder->attempt, &decoder->view);
    else if (segment->size_bytes)
        block_engine_decode(&decoder->attempt);
    *list = branch_log_end(&decoder->log);
    return decoder->attempt.mismatches;
}

static bool compresses_returns(const struct pt_setup *setup)
{
    return !(setup->config & CONFIG_NORETCOMP);
}

/* By the manual's rule for returns, unless the other fits better. Gives the mismatches. */
static uint32_t try_rules(struct batch_decoder *decoder, const struct pt_segment *segment,
                          struct branch_list *list, const struct branch_list *before,
                          enum pt_decoder engine)
{
    const uint32_t popping = try_segment(decoder, segment, list, before, engine, RETURNS_POP);
    const struct return_stack *returns = &decoder->attempt.returns;
    const bool in_doubt =
        returns->contradicts_rule && compresses_returns(&decoder->inputs->data->setup);
    if (!returns->has_missed || (!popping && !in_doubt))
        return popping;
    const uint32_t keeping = try_segment(decoder, segment, list, before, engine, RETURNS_KEEP);
    if (keeping < popping || (!keeping && !returns->contradicts_rule))
        return keeping;
    return try_segment(decoder, segment, list, before, engine, RETURNS_POP);
}

void batch_decode(struct batch_decoder *decoder, struct batch *batch)
{
    size_t offset = 0;
    vec_foreach(part, &batch->parts) {
        struct pt_segment *segment = &part->segment;
        const struct branch_list before = batch->list;
        segment->bytes = segment->size_bytes ? batch->bytes.items + offset : NULL;
        offset += segment->size_bytes;
        graph_view_open(&decoder->view, decoder->graphs);
        if (decoder->inputs->options.decoder == PT_DECODER_LIBIPT ||
            try_rules(decoder, segment, &batch->list, &before, PT_DECODER_AUTO)) {
            try_rules(decoder, segment, &batch->list, &before, PT_DECODER_LIBIPT);
            batch->counts.libipt_bytes += segment->size_bytes;
        }
        graph_view_close(&decoder->view, decoder->graphs);
        part->end_run = batch->list.runs.count;
        part->ends_tracing = decoder->log.tracing;
        batch->counts.breaks += decoder->log.counts.breaks;
        batch->counts.losses += decoder->log.counts.losses;
    }
}
