#include "record/probes/mapping_feed.h"

#include "base/text.h"
#include "record/code/process_files.h"

#define DOORBELL_RING_BYTES (32 * KIB)
#define EVERY_RECORD 1
#define MOST_REMARKS 3
#define SHOWN_COLUMNS 200

static void queue_process(void *context, uint32_t pid, uint32_t parent_pid, uint64_t time_ns)
{
    (void)time_ns;
    struct mapping_feed *feed = context;
    /* A whole machine was read a moment ago, and has no entrants but by a fork. */
    if (!parent_pid && feed->context->target->scope != TARGET_MACHINE)
        *vec_add(&feed->unread) = pid;
}

static void queue_mapping(void *context, const struct code_mapping *mapping)
{
    struct mapping_feed *feed = context;
    *vec_add(&feed->queued) = *mapping;
    vec_last(&feed->queued)->path = xstrdup(mapping->path);
}

static void note_loss(void *context)
{
    struct mapping_feed *feed = context;
    feed->has_lost = true;
}

void mapping_feed_init(struct mapping_feed *feed, const struct source_context *context)
{
    *feed = (struct mapping_feed){.context = context};
    code_tracker_listen(context->code, (struct target_listener){.on_process = queue_process,
                                                                .on_mapping = queue_mapping,
                                                                .on_loss = note_loss,
                                                                .context = feed});
}

void mapping_feed_fini(struct mapping_feed *feed)
{
    if (!feed->context)
        return;
    code_tracker_unlisten(feed->context->code, feed);
    vec_foreach(mapping, &feed->queued)
        free((void *)mapping->path);
    vec_fini(&feed->queued);
    vec_fini(&feed->unread);
    mapping_feed_relax(feed);
}

/* Its records are discarded. Without it the delays are longer, and the user is told of them. */
void mapping_feed_hurry(struct mapping_feed *feed)
{
    const struct perf_set_options options = {
        .what = "mappings",
        .attr = {.type = PERF_TYPE_SOFTWARE,
                 .config = PERF_COUNT_SW_DUMMY,
                 .exclude_kernel = 1,
                 .exclude_hv = 1,
                 .mmap = 1,
                 .mmap2 = 1,
                 .wakeup_watermark = EVERY_RECORD},
        .wake = true,
        .data_bytes = DOORBELL_RING_BYTES,
    };
    struct error unused;
    if (perf_set_open(&feed->doorbell, feed->context, &options, &unused) == 0)
        perf_set_start(&feed->doorbell, &unused);
}

void mapping_feed_relax(struct mapping_feed *feed)
{
    perf_set_close(&feed->doorbell);
}

void mapping_feed_retarget(struct mapping_feed *feed, const struct target_change *change)
{
    if (feed->doorbell.cpus.count)
        perf_set_retarget(&feed->doorbell, change);
}

static void answer_doorbell(struct mapping_feed *feed)
{
    bool has_records = false;
    vec_foreach(cpu, &feed->doorbell.cpus) {
        perf_ring_begin(&cpu->ring);
        for (struct perf_record record; perf_set_next(&feed->doorbell, cpu, &record);)
            has_records = true;
    }
    if (has_records)
        feed->context->sideband->ops->drain(feed->context->sideband);
}

void mapping_feed_drain(struct mapping_feed *feed,
                        void (*take)(void *context, struct code_mapping *mapping), void *context)
{
    answer_doorbell(feed);
    for (size_t i = 0; i < feed->queued.count; i++) {
        struct code_mapping mapping = feed->queued.items[i];
        take(context, &mapping);
        free((void *)mapping.path);
    }
    feed->queued.count = 0;
    if (feed->has_lost)
        code_tracker_list_targets(feed->context->code, &feed->unread);
    feed->has_lost = false;
    for (size_t i = 0; i < feed->unread.count; i++)
        process_each_mapping(feed->unread.items[i], take, context);
    feed->unread.count = 0;
}

void mapping_feed_tell_delay(struct mapping_feed *feed, const struct code_mapping *mapping,
                             const char *remedy)
{
    if (feed->remark_count++ >= MOST_REMARKS)
        return;
    notify(
        feed->context->notifier,
        "process %u had %s for %s before its breakpoints were set, so calls may be missing%s; %s",
        mapping->pid, text_name(mapping->path, SHOWN_COLUMNS).text,
        mapping->time_ns ? text_duration(sub_or_zero(clock_now_ns(), mapping->time_ns)).text
                         : "a while",
        feed->remark_count == MOST_REMARKS ? " (further such delays are not named)" : "", remedy);
}
