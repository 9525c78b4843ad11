/* All stalls, added up by cause and culprit, grouped by kind, and ranked. */
#include "analysis/context.h"
#include "analysis/families.h"
#include "analysis/service_tally.h"
#include "arch/x86_64/syscall.h"
#include "runtimes/frames.h"

struct culprit_sum {
    struct culprit worst;
    uint64_t share_ns;
    uint64_t stalls;
    size_t last_stall; /* its index plus one */
};

struct cause_sum {
    struct cause_total total;
    size_t worst_stall;
    uint8_t worst_root_cause;
    uint32_t *places; /* by thread: its index in `culprits` plus one */
    VEC(struct culprit_sum) culprits;
};

struct ranked_stall {
    struct rank rank;
    size_t index;
};

struct stall_tally {
    struct analysis *analysis;
    struct cause_sum causes[CAUSES];
    struct service_tally *services;
    VEC(struct ranked_stall) longest;
    const char **families; /* by thread, in the report's store; NULL until needed */
    struct map keys;       /* the groups' keys, by a hash of what they are made of */
};

static void add_culprits(struct stall_tally *tally, struct cause_sum *sum, size_t stall,
                         const struct culprit *culprits, size_t count)
{
    const struct model_index *index = &tally->analysis->index;
    if (!sum->places)
        sum->places = xcalloc(index->model->threads.count, sizeof(*sum->places));
    for (size_t i = 0; i < count; i++) {
        uint32_t *place = &sum->places[index_id_of(index, culprits[i].thread)];
        if (!*place) {
            *vec_add(&sum->culprits) = (struct culprit_sum){.worst = culprits[i]};
            *place = (uint32_t)sum->culprits.count;
        }
        struct culprit_sum *culprit = &sum->culprits.items[*place - 1];
        culprit->share_ns += culprits[i].share_ns;
        culprit->stalls += culprit->last_stall != stall + 1;
        culprit->last_stall = stall + 1;
        if (culprits[i].share_ns > culprit->worst.share_ns)
            culprit->worst = culprits[i];
    }
}

static void add_to_causes(struct stall_tally *tally, size_t stall,
                          const struct breakdown *breakdown)
{
    tally->causes[breakdown_main_stall(breakdown)->cause].total.stalls++;
    vec_foreach(part, &breakdown->parts) {
        if (!part->is_stall)
            continue;
        struct cause_sum *sum = &tally->causes[part->cause];
        sum->total.stalled_ns += part->share_ns;
        if (part->share_ns > sum->total.longest_ns) {
            sum->total.longest_ns = part->share_ns;
            sum->worst_stall = stall;
            sum->worst_root_cause = part->root_cause;
        }
        add_culprits(tally, sum, stall, part_culprits(breakdown, part), part->culprit_count);
    }
}

static const char *family_of(struct stall_tally *tally, const struct thread *thread)
{
    struct analysis *analysis = tally->analysis;
    const char **family = &tally->families[index_id_of(&analysis->index, thread)];
    if (!*family) {
        struct phrase text = {0};
        phrase_family(&text, analysis->index.model, thread);
        *family = store_text(&analysis->report->store, text.text);
    }
    return *family;
}

/* Stalls are alike if they share causes, the threads' families, and the place where that matters.
 */
static const char *key_of(struct stall_tally *tally, const struct thread *thread,
                          const struct breakdown *breakdown)
{
    const struct part *part = breakdown_main_stall(breakdown);
    const struct stall_site site = stall_site_of(breakdown);
    const struct stack *own =
        site.is_anywhere || site.place.is_inferred ? NULL : frames_own(site.place.user);
    const struct syscall *call = site.is_anywhere ? NULL : site.call;
    const char *family = family_of(tally, thread), *function = own ? own->function->name : "";
    const char *culprit =
        part->culprit_count ? family_of(tally, part_culprits(breakdown, part)->thread) : "";
    const uint64_t made_of[] = {(uint64_t)part->cause << 8 | part->root_cause, (uintptr_t)family,
                                (uintptr_t)function, (uintptr_t)culprit,
                                call ? (call->number + UINT64_C(1)) << 8 | call->abi : 0};
    const uint64_t hash = hash_bytes(made_of, sizeof(made_of));
    if (!map_get(&tally->keys, hash)) {
        char scratch[SYSCALL_NAME_BYTES];
        char *key = xasprintf("%s\n%s\n%s\n%s\n%s\n%s", cause_name(part->cause),
                              cause_name(part->root_cause), family, function,
                              call ? syscall_name(call->abi, call->number, scratch) : "", culprit);
        map_set_pointer(&tally->keys, hash, store_text(&tally->analysis->report->store, key));
        free(key);
    }
    return map_get_pointer(&tally->keys, hash);
}

static int compare_ranked(const void *left, const void *right)
{
    const struct ranked_stall *a = left, *b = right;
    return rank_compare(a->rank, b->rank);
}

static void visit(void *context, size_t index, const struct breakdown *breakdown)
{
    struct stall_tally *tally = context;
    struct report *report = tally->analysis->report;
    const struct stall *stall = &tally->analysis->stalls.items[index];
    report->counts.stalls++;
    report->counts.stalled_ns += stall->duration_ns;
    series_add(&report->stall_series, stall_rank(stall));
    add_to_causes(tally, index, breakdown);
    service_tally_add(tally->services, stall, breakdown);
    struct finding_group *group = groups_count(
        &report->stall_groups, key_of(tally, stall->thread, breakdown), stall_rank(stall));
    if (group)
        group->origin = index;
    top_offer(&tally->longest, compare_ranked, report->options.top,
              ((struct ranked_stall){stall_rank(stall), index}));
}

static void finish_cause(struct analysis *analysis, struct cause_sum *sum, enum cause cause)
{
    struct report_store *store = &analysis->report->store;
    struct cause_total total = sum->total;
    total.cause = store_text(store, cause_name(cause));
    total.text = "";
    const char *root_cause = store_text(store, cause_name(sum->worst_root_cause));
    vec_foreach(part,
                &analysis_stall_finding(analysis, &analysis->stalls.items[sum->worst_stall])->parts)
        if (part->cause == total.cause && part->root_cause == root_cause && !*total.text)
            total.text = part->text;
    vec_foreach(culprit, &sum->culprits) {
        struct report_culprit worst = culprit_for_report(&analysis->index, &culprit->worst);
        worst.task = thread_task(culprit->worst.thread); /* the title of no one moment */
        *vec_add(&total.culprits) =
            (struct culprit_total){culprit_copy(store, worst), culprit->share_ns, culprit->stalls};
    }
    *vec_add(&analysis->report->causes) = total;
}

void stall_totals_add(struct analysis *analysis)
{
    struct report *report = analysis->report;
    struct stall_tally tally = {
        .analysis = analysis,
        .services = service_tally_new(analysis),
        .families = xcalloc(analysis->index.model->threads.count + 1, sizeof(*tally.families))};
    stalls_find(&analysis->stalls, &analysis->explainer.breakdown,
                &(struct stall_visitor){visit, &tally});
    report->counts.tracer_stalled_ns = analysis->stalls.tracer_ns;
    service_tally_finish(tally.services);

    for (enum cause cause = 0; cause < CAUSES; cause++) {
        if (tally.causes[cause].total.stalled_ns)
            finish_cause(analysis, &tally.causes[cause], cause);
        vec_fini(&tally.causes[cause].culprits);
        free(tally.causes[cause].places);
    }
    vec_keep_top(&tally.longest, compare_ranked, report->options.top);
    vec_foreach(ranked, &tally.longest)
        *vec_add(&report->stalls) =
            analysis_stall_finding(analysis, &analysis->stalls.items[ranked->index]);
    groups_rank(&report->stall_groups);
    for (size_t i = 0;
         i < min_u64(report->stall_groups.count, report_explained_groups(&report->options)); i++) {
        struct finding_group *group = &report->stall_groups.items[i];
        group->longest = analysis_stall_finding(analysis, &analysis->stalls.items[group->origin]);
    }
    vec_fini(&tally.longest);
    map_fini(&tally.keys);
    free(tally.families);
}
