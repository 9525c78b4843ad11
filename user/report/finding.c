#include "report/finding.h"

int rank_compare(struct rank a, struct rank b)
{
    if (a.duration_ns != b.duration_ns)
        return compare_u64(b.duration_ns, a.duration_ns);
    return a.start_ns != b.start_ns ? compare_u64(a.start_ns, b.start_ns)
                                    : compare_u64(a.tid, b.tid);
}

struct rank finding_rank(const struct finding *finding)
{
    return (struct rank){finding->duration_ns, finding->window.start_ns, finding->task.tid};
}

int finding_compare(const void *left, const void *right)
{
    return rank_compare(finding_rank(*(const struct finding *const *)left),
                        finding_rank(*(const struct finding *const *)right));
}

bool findings_coincide(const struct finding *a, const struct finding *b)
{
    return a->task.tid == b->task.tid &&
           is_most_of(window_ns(window_clip(a->window, b->window)),
                      max_u64(window_ns(a->window), window_ns(b->window)));
}

struct report_task task_copy(struct report_store *store, struct report_task task)
{
    task.name = store_text(store, task.name);
    task.title = store_text(store, task.title);
    task.service = store_service(store, task.service);
    return task;
}

struct report_place place_copy(struct report_store *store, struct report_place place)
{
    place.syscall = store_text(store, place.syscall);
    place.work = store_text(store, place.work);
    place.stack = store_stack(store, place.stack);
    place.kernel_stack = store_stack(store, place.kernel_stack);
    place.function = store_function(store, place.function);
    return place;
}

struct report_culprit culprit_copy(struct report_store *store, struct report_culprit culprit)
{
    culprit.task = task_copy(store, culprit.task);
    culprit.place = place_copy(store, culprit.place);
    culprit.policy = store_text(store, culprit.policy);
    return culprit;
}

static void copy_parties(struct report_store *store, struct finding *copy)
{
    struct report_part *parts = store_array(store, &copy->parts, &copy->parts);
    for (size_t i = 0; i < copy->parts.count; i++) {
        parts[i].cause = store_text(store, parts[i].cause);
        parts[i].root_cause = store_text(store, parts[i].root_cause);
        parts[i].task = task_copy(store, parts[i].task);
        parts[i].text = store_text(store, parts[i].text);
    }
    struct report_link *chain = store_array(store, &copy->chain, &copy->chain);
    for (size_t i = 0; i < copy->chain.count; i++) {
        chain[i].task = task_copy(store, chain[i].task);
        chain[i].cause = store_text(store, chain[i].cause);
        chain[i].place = place_copy(store, chain[i].place);
    }
    struct report_culprit *culprits = store_array(store, &copy->culprits, &copy->culprits);
    for (size_t i = 0; i < copy->culprits.count; i++)
        culprits[i] = culprit_copy(store, culprits[i]);
}

static void copy_fact(struct report_store *store, struct report_fact *fact)
{
    fact->key = store_text(store, fact->key);
    fact->name = store_text(store, fact->name);
    struct report_share *shares = store_array(store, &fact->shares, &fact->shares);
    for (size_t i = 0; i < fact->shares.count; i++)
        shares[i].name = store_text(store, shares[i].name);
    struct report_fact *members = store_array(store, &fact->members, &fact->members);
    for (size_t i = 0; i < fact->members.count; i++) {
        members[i].key = store_text(store, members[i].key);
        members[i].name = store_text(store, members[i].name);
    }
}

static void copy_evidence(struct report_store *store, struct finding *copy)
{
    struct report_fact *facts = store_array(store, &copy->facts, &copy->facts);
    for (size_t i = 0; i < copy->facts.count; i++)
        copy_fact(store, &facts[i]);
    struct report_line *lines = store_array(store, &copy->lines, &copy->lines);
    for (size_t i = 0; i < copy->lines.count; i++)
        lines[i] =
            (struct report_line){store_text(store, lines[i].key), store_text(store, lines[i].label),
                                 store_text(store, lines[i].text)};
}

static void copy_path(struct report_store *store, struct finding *copy)
{
    struct report_step *path = store_array(store, &copy->path, &copy->path);
    for (struct report_step *step = path; step && step < path + copy->path.count; step++) {
        step->task = task_copy(store, step->task);
        step->cause = store_text(store, step->cause);
        step->root_cause = store_text(store, step->root_cause);
        step->place = place_copy(store, step->place);
        step->peer = store_text(store, step->peer);
        struct report_culprit *culprits = store_array(store, &step->culprits, &step->culprits);
        for (size_t i = 0; i < step->culprits.count; i++)
            culprits[i] = culprit_copy(store, culprits[i]);
    }
}

const struct finding *finding_copy(struct report_store *store, const struct finding *finding)
{
    if (!finding)
        return NULL;
    struct finding *copy = store_items(store, finding, 1, sizeof(*finding));
    copy->task = task_copy(store, copy->task);
    copy->waker = task_copy(store, copy->waker);
    copy->place = place_copy(store, copy->place);
    copy->remark = store_text(store, copy->remark);
    copy->caller = store_text(store, copy->caller);
    copy->advice = store_text(store, copy->advice);
    copy->peer = store_text(store, copy->peer);
    copy_path(store, copy);
    copy_parties(store, copy);
    copy_evidence(store, copy);
    return copy;
}
