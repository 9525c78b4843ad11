#include "analysis/breakdown.h"

#define LOOKS_FOR_AN_ESTIMATE 1000

/* What one segment counts as. */
struct charge {
    struct segment root;
    const struct path_link
        *held; /* set if `root` is that link's sleep, which its waker prolonged */
    uint8_t cause;
};

void breakdown_init(struct breakdown *breakdown, const struct attributor *attributor)
{
    *breakdown = (struct breakdown){.attributor = attributor};
    blame_init(&breakdown->blame, attributor->index);
}

void breakdown_fini(struct breakdown *breakdown)
{
    path_fini(&breakdown->path);
    blame_fini(&breakdown->blame);
    vec_fini(&breakdown->parts);
}

static struct charge charge_of(const struct path *path, const struct segment *segment)
{
    struct charge charge = {*segment, NULL, segment->cause};
    if (!segment->link || segment->cause == CAUSE_TRACER)
        return charge;
    const uint32_t held = path_link(path, segment->link)->held;
    charge.root.is_stall &= segment->missing != MISSING_LOST_EVENTS;
    if (!charge.root.is_stall && held) {
        charge.held = path_link(path, held);
        charge.root = charge.held->sleep;
        charge.root.window = charge.root.observed = segment->window;
    }
    charge.cause =
        charge.root.is_stall && charge.root.link ? CAUSE_WAKER_DELAYED : charge.root.cause;
    /* A pause or a wait for the GIL keeps its name, whatever made it long. */
    const uint8_t own = path_link(path, path_link(path, segment->link)->first)->sleep.cause;
    if (own == CAUSE_RUNTIME_PAUSE || own == CAUSE_GIL)
        charge.cause = own;
    return charge;
}

static bool belongs_to(const struct charge *charge, const struct part *part)
{
    return part->cause == charge->cause && part->root_cause == charge->root.cause &&
           part->is_stall == charge->root.is_stall && part->is_own == !charge->root.link;
}

static void add_to_part(struct breakdown *breakdown, const struct charge *charge)
{
    const struct segment *root = &charge->root;
    size_t i = 0;
    while (i < breakdown->parts.count && !belongs_to(charge, &breakdown->parts.items[i]))
        i++;
    if (i == breakdown->parts.count)
        *vec_add(&breakdown->parts) = (struct part){.cause = charge->cause,
                                                    .root_cause = root->cause,
                                                    .is_stall = root->is_stall,
                                                    .is_own = !root->link};
    struct part *part = &breakdown->parts.items[i];
    part->share_ns += window_ns(root->window);
    if (window_ns(root->window) > window_ns(part->root.window))
        part->root = *root;
}

/* There are only a few, and equal ones stay in the order in which they began. */
static void rank_parts(struct breakdown *breakdown)
{
    struct part *parts = breakdown->parts.items;
    for (size_t i = 1; i < breakdown->parts.count; i++)
        for (size_t j = i; j && parts[j].share_ns > parts[j - 1].share_ns; j--) {
            const struct part larger = parts[j];
            parts[j] = parts[j - 1];
            parts[j - 1] = larger;
        }
}

void breakdown_find_parts(struct breakdown *breakdown, const struct thread *thread,
                          struct window window, struct attribute_options options)
{
    breakdown->options = options;
    attribute(breakdown->attributor, thread, window, options, &breakdown->path);
    breakdown->parts.count = breakdown->blame.culprits.count = 0;
    breakdown->stalled_ns = breakdown->tracer_ns = 0;
    breakdown->stalled = (struct window){0};
    vec_foreach(segment, &breakdown->path.segments) {
        const struct charge charge = charge_of(&breakdown->path, segment);
        add_to_part(breakdown, &charge);
        if (charge.cause == CAUSE_TRACER)
            breakdown->tracer_ns += window_ns(segment->window);
        if (!charge.root.is_stall)
            continue;
        if (!breakdown->stalled_ns)
            breakdown->stalled.start_ns = segment->window.start_ns;
        breakdown->stalled.end_ns = segment->window.end_ns;
        breakdown->stalled_ns += window_ns(segment->window);
    }
    rank_parts(breakdown);
}

/* Where nobody else held up a thread that was waited for, that thread is the culprit. */
static void blame_charge_of(struct blame *blame, const struct charge *charge)
{
    struct segment seen = charge->root;
    seen.window = seen.observed;
    blame->observed_ns = window_ns(seen.window);
    blame->stands_for_ns = window_ns(charge->root.window);
    struct culprit culprit = {.share_ns = blame->observed_ns, .window = seen.window};
    if (charge->held) {
        culprit.thread = charge->held->waker;
        culprit.window = charge->held->sleep.window;
        culprit.woken_ns = charge->held->woken_ns;
        culprit.role = CULPRIT_HELD;
        blame_charge(blame, &culprit);
    } else if (cause_table[seen.cause]->blame) {
        cause_table[seen.cause]->blame(blame, &seen);
    } else if (seen.link) {
        culprit.thread = seen.thread;
        culprit.interval = seen.interval;
        culprit.role = CULPRIT_STALLED;
        blame_charge(blame, &culprit);
    }
}

static void finish_part(struct breakdown *breakdown, struct part *part)
{
    struct blame *blame = &breakdown->blame;
    part->first_culprit = blame->first = blame->culprits.count;
    part->extent = part->root.window;
    vec_foreach(segment, &breakdown->path.segments) {
        const struct charge charge = charge_of(&breakdown->path, segment);
        if (!belongs_to(&charge, part))
            continue;
        if (charge.root.thread == part->root.thread) {
            part->root_ns += window_ns(segment->window);
            part->extent = window_hull(part->extent, segment->window);
        }
        if (part->is_stall)
            blame_charge_of(blame, &charge);
    }
    part->culprit_count = blame->culprits.count - part->first_culprit;
    culprits_rank_first(part_culprits(breakdown, part), part->culprit_count, 1);
}

void breakdown_find_culprits(struct breakdown *breakdown)
{
    struct blame *blame = &breakdown->blame;
    blame->slice_limit = breakdown->options.estimates_shares ? LOOKS_FOR_AN_ESTIMATE : EVERY_SLICE;
    if (breakdown->options.effort == EFFORT_BRIEF)
        blame->slice_limit = breakdown->attributor->slice_budget;
    blame->whole_ns = breakdown->stalled_ns;
    vec_foreach(part, &breakdown->parts)
        finish_part(breakdown, part);
}

const struct part *breakdown_main_stall(const struct breakdown *breakdown)
{
    vec_foreach(part, &breakdown->parts)
        if (part->is_stall)
            return part;
    return NULL;
}

const struct segment *breakdown_own_segment(const struct breakdown *breakdown,
                                            const struct part *part)
{
    const struct path *path = &breakdown->path;
    const uint32_t link = part->root.link;
    return link ? &path_link(path, path_link(path, link)->first)->sleep : &part->root;
}
