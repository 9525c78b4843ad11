#include "analysis/requests/narration.h"

#include "analysis/causes/runtime_pause.h"
#include "analysis/index/stack_text.h"
#include "arch/x86_64/syscall.h"
#include "base/function_name.h"
#include "runtimes/frames.h"

#include <string.h>

#define PATH_STEPS 400
#define REQUEST_LINES 5
#define COMMAND_LINES 12
/* A smaller share of the path gets no line. */
#define TOLD_ONE_IN 50
#define STACK_COLUMNS 48
#define NAME_COLUMNS 48

/* A finding that is being put together, with all its texts already in the store. */
struct narration {
    struct explainer *explainer;
    struct report_store *store;
    struct path_steps *steps;
    struct finding finding;
    VEC(struct report_line) lines;
};

static const struct thread *thread_of(const struct step_group *group)
{
    return group->longest.longest.thread;
}

struct report_task group_task(const struct step_group *group)
{
    return thread_task_within(thread_of(group), group->longest.longest.window);
}

const char *group_function(const struct step_group *group)
{
    const struct function *function =
        group->caller ? group->caller
                      : place_for_report(thread_of(group), group->place, NULL).function;
    return function ? function->name : NULL;
}

static struct report_place place_of(const struct segment *segment, struct code_place place,
                                    char scratch[SYSCALL_NAME_BYTES])
{
    const struct syscall *call =
        segment->interval && state_is_blocked(segment->interval->state)
            ? thread_syscall_at(segment->thread, segment->interval->start_ns)
            : NULL;
    return place_for_report(segment->thread, place,
                            call ? syscall_name(call->abi, call->number, scratch) : NULL);
}

/* Makes the part with the group's cause the explainer's first. False if it has no such part. */
static bool explain_cause(struct explainer *explainer, const struct step_group *group)
{
    const struct segment *root = &group->longest.longest;
    const bool is_dense = is_most_of(8 * group->share_ns, window_ns(group->extent));
    explain_begin(
        explainer, root->thread, is_dense ? group->extent : root->observed,
        (struct attribute_options){EFFORT_FULL, .is_work = true, .estimates_shares = true},
        LIST_ALL);
    for (size_t i = 0; i < explainer->listed.count; i++) {
        const struct part *part = explainer->listed.items[i];
        if (part->is_own && part->root_cause == root->cause) {
            explainer->listed.items[0] = part;
            explain_root(explainer);
            return true;
        }
    }
    return false;
}

static void add_place(struct phrase *text, const struct report_place *place,
                      enum narration_detail detail)
{
    if (detail == NARRATE_BRIEFLY || !place->stack) {
        phrase_place(text, place);
        return;
    }
    struct report_place calls = *place;
    calls.syscall = NULL;
    phrase_add(text, " in ");
    phrase_stack(text, &calls, STACK_COLUMNS);
}

static void add_answer(struct phrase *text, const struct transfer *answer)
{
    phrase_add(text, " waited for ");
    phrase_path(text, answer->server, NAME_COLUMNS);
    if (answer->retransmits) {
        phrase_add(text, ", with ");
        phrase_count(text, answer->retransmits, "retransmit");
    }
}

/* A callee is watched only from the first time that it was waited for long. */
static bool was_not_yet_watched(const struct path_step *step, const struct report_place *place)
{
    const struct thread *thread = step->longest.thread;
    const size_t next = vec_first_from(&thread->samples, time_ns, step->window.start_ns);
    return !thread->is_target && !place->stack && !next && thread->samples.count;
}

static void add_doing(struct phrase *text, struct explainer *explainer,
                      const struct step_group *group, enum narration_detail detail)
{
    const struct path_step *step = &group->longest;
    char scratch[SYSCALL_NAME_BYTES];
    const struct report_place place = place_of(&step->longest, group->place, scratch);
    const enum cause cause = step->longest.cause;
    if (step->kind == STEP_ANSWER) {
        add_answer(text, step->answer);
    } else if (step->kind == STEP_CLIENT) {
        phrase_add(text, " waited for its client to send more");
    } else if (step->kind == STEP_ASIDE) {
        phrase_add(text, " had set it aside, and what it waited for cannot be seen");
    } else if (step->kind == STEP_PARKED) {
        phrase_add(text, " had parked its goroutine until a timer ran out");
    } else if (cause == CAUSE_RUNNING || cause == CAUSE_TIMER) {
        phrase_add(text, cause == CAUSE_RUNNING ? " ran" : " slept");
        add_place(text, &place, detail);
        if (was_not_yet_watched(step, &place))
            phrase_add(text, ", before its stacks were being taken");
        if (group->caller && !strstr(text->text, group->caller->name)) {
            phrase_add(text, " under ");
            phrase_function(text, group->caller->name, NAME_COLUMNS);
        }
    } else {
        if (place.function && detail == NARRATE_BRIEFLY) {
            phrase_add(text, ",");
            phrase_place(text, &place);
            phrase_add(text, ",");
        }
        if (explain_cause(explainer, group))
            phrase_add(text, " %s", explainer->story.summary.text);
        else
            phrase_add(text, cause == CAUSE_WAKEUP_LATENCY ? " was being woken" : " waited");
    }
}

static void add_lock(struct phrase *text, const struct model_index *index,
                     const struct segment *wait)
{
    const struct report_place place =
        place_for_report(wait->thread, place_of_wait(index, wait->thread, wait->interval), NULL);
    phrase_add(text, " held the %s", wait->cause == CAUSE_GIL ? "GIL" : "lock");
    if (place.function && !place.is_inferred && !(place.function->flags & FUNCTION_UNNAMED))
        phrase_add(text, " that %s wanted", text_function(place.function->name, NAME_COLUMNS).text);
    phrase_add(text, " and");
}

static const struct work_queue *queue_of(const struct step_group *group)
{
    if (group->longest.pool || group->longest.cause != CAUSE_QUEUED)
        return group->longest.pool;
    return runtime_queue_of(group->place.user);
}

void narrate_group(struct phrase *text, struct explainer *explainer, const struct step_group *group,
                   enum narration_detail detail)
{
    const struct path_step *step = &group->longest;
    phrase_task(text, group_task(group));
    const bool is_in_pause = step->wait.thread && step->wait.cause == CAUSE_RUNTIME_PAUSE;
    if (step->wait.thread && !is_in_pause)
        add_lock(text, explainer->index, &step->wait);
    add_doing(text, explainer, group, detail);
    if (is_in_pause && step->longest.cause != CAUSE_RUNTIME_PAUSE)
        phrase_add(text, ", and so prolonged %s",
                   runtime_pause_name(explainer->index, &step->wait));
    if (step->cause == CAUSE_QUEUED || step->pool)
        phrase_add(text, ", for work that was ahead");
    if (queue_of(group))
        phrase_add(text, " in %s", queue_of(group)->name);
    if (step->blocker)
        phrase_add(text, ", while %s blocked the event loop",
                   text_function(frames_own(step->blocker)->function->name, NAME_COLUMNS).text);
}

/* ---- Findings ---- */

static void say(struct narration *narration, const char *key, const char *label, const char *text)
{
    struct report_store *store = narration->store;
    *vec_add(&narration->lines) = (struct report_line){
        store_text(store, key), store_text(store, label), store_text(store, text)};
}

static void say_share(struct narration *narration, uint64_t share_ns, const struct phrase *text)
{
    struct phrase key = {0}, label = {0};
    phrase_add(&key, "step_%zu", narration->lines.count + 1);
    phrase_add(&label, "%8s", text_duration(share_ns).text);
    say(narration, key.text, label.text, text->text);
}

static void list_culprits(struct narration *narration, const struct path_step *step,
                          struct report_step *listed)
{
    if (!step->longest.is_stall)
        return;
    const bool is_large = window_ns(step->window) > narration->finding.duration_ns / TOLD_ONE_IN;
    const struct finding *stall =
        explain_begin(narration->explainer, step->longest.thread, step->longest.observed,
                      (struct attribute_options){is_large ? EFFORT_FULL : EFFORT_BRIEF,
                                                 .is_work = true, .estimates_shares = true},
                      LIST_STALLS);
    const STORED(struct report_culprit)
        largest = {stall->culprits.items, min_u64(stall->culprits.count, SHOWN_CULPRITS)};
    struct report_culprit *culprits = store_array(narration->store, &listed->culprits, &largest);
    for (size_t i = 0; i < largest.count; i++)
        culprits[i] = culprit_copy(narration->store, culprits[i]);
}

static void list_path(struct narration *narration)
{
    struct report_store *store = narration->store;
    steps_shorten(narration->steps, PATH_STEPS);
    VEC(struct report_step) path = {0};
    vec_foreach(step, &narration->steps->list) {
        const struct segment *root = &step->longest;
        char scratch[SYSCALL_NAME_BYTES];
        *vec_add(&path) = (struct report_step){
            .window = step->window,
            .task = task_copy(store, thread_task_within(root->thread, root->window)),
            .cause = cause_name(step->cause),
            .root_cause = cause_name(root->cause),
            .place = place_copy(
                store, place_of(root, step_place(narration->explainer->index, step), scratch)),
            .peer = step->answer ? store_text(store, step->answer->server) : NULL,
            .retransmits = step->answer ? step->answer->retransmits : 0,
            .is_estimate = step->is_estimate};
        list_culprits(narration, step, vec_last(&path));
    }
    (void)store_array(store, &narration->finding.path, &path);
    vec_fini(&path);
}

static struct narration begin(struct explainer *explainer, struct report_store *store,
                              struct path_steps *steps, const struct thread *thread)
{
    const struct window window = {steps->list.items->window.start_ns,
                                  vec_last(&steps->list)->window.end_ns};
    return (struct narration){explainer,
                              store,
                              steps,
                              {.task = task_copy(store, thread_task_within(thread, window)),
                               .window = window,
                               .duration_ns = window_ns(window),
                               .times = state_times_within(thread, window),
                               .is_inferred = steps->legs.is_inferred,
                               .remark = ""},
                              {0}};
}

static const struct finding *end(struct narration *narration)
{
    list_path(narration);
    (void)store_array(narration->store, &narration->finding.lines, &narration->lines);
    vec_fini(&narration->lines);
    return store_items(narration->store, &narration->finding, 1, sizeof(narration->finding));
}

/* The least share that is among the `count` largest, and worth a line. */
static uint64_t least_told_ns(const struct step_group *groups, size_t group_count, size_t count,
                              uint64_t whole_ns)
{
    uint64_t least_ns = UINT64_MAX;
    for (size_t told = 0; told < count; told++) {
        uint64_t next_ns = 0;
        for (size_t i = 0; i < group_count; i++)
            if (groups[i].share_ns < least_ns)
                next_ns = max_u64(next_ns, groups[i].share_ns);
        if (told && next_ns < whole_ns / TOLD_ONE_IN)
            break;
        least_ns = next_ns;
    }
    return least_ns;
}

/* Where a stall took the most, its cause has more to say. */
static void say_evidence(struct narration *narration, const struct step_group *group)
{
    struct explainer *explainer = narration->explainer;
    if (queue_of(group) && !group->longest.longest.is_stall) {
        narration->finding.advice = store_text(narration->store, queue_of(group)->remedy);
        say(narration, "advice", "try", queue_of(group)->remedy);
    }
    if (!group->longest.longest.is_stall || !explain_cause(explainer, group))
        return;
    const struct segment *root = &group->longest.longest;
    if (root->interval && (group->place.user || group->place.kernel)) {
        const uint64_t at_ns = window_middle_ns(root->observed);
        const bool is_own = root->thread->tid == narration->finding.task.tid;
        if (!is_own) {
            phrase_task(&explainer->story.text, thread_task(root->thread));
            phrase_add(&explainer->story.text, ": ");
        }
        explain_place(explainer, root->thread, group->place, thread_syscall_at(root->thread, at_ns),
                      is_own ? "held up in" : "stack of");
    }
    const struct finding *stall = explain_end(explainer);
    vec_foreach(line, &stall->lines)
        say(narration, line->key, line->label, line->text);
    narration->finding.advice = store_text(narration->store, stall->advice);
    narration->finding.is_inferred |= stall->is_inferred;
}

static const char *peer_of(const struct narration *narration, const struct request *request)
{
    struct phrase peer = {0};
    if (request->client_host)
        phrase_add(&peer, "%s:%u", text_name(request->client_host, NAME_COLUMNS).text,
                   request->client_port);
    else if (request->client != THREAD_NONE)
        phrase_task(&peer, thread_task(index_thread(narration->explainer->index, request->client)));
    return *peer.text ? store_text(narration->store, peer.text) : NULL;
}

static void say_network(struct narration *narration, const struct request *request)
{
    struct phrase queue = {0}, sent = {0};
    if (request->full_queue_length) {
        phrase_add(&queue, "was full, at ");
        phrase_count(&queue, request->full_queue_length, "connection");
        phrase_add(&queue, "; any more were dropped, and waited unseen for 1 s or longer");
        say(narration, "accept_queue", "accept queue", queue.text);
    }
    if (request->retransmits) {
        phrase_count(&sent, request->retransmits, "retransmit");
        phrase_add(&sent, " between it and its client, which may have waited longer");
        say(narration, "retransmits", "network", sent.text);
    }
}

static void say_steps(struct narration *narration)
{
    const struct path_steps *steps = narration->steps;
    const uint64_t least_ns = least_told_ns(steps->groups.items, steps->groups.count, REQUEST_LINES,
                                            narration->finding.duration_ns);
    vec_foreach(group, &steps->groups) {
        if (group->share_ns < least_ns || narration->lines.count == REQUEST_LINES)
            continue;
        struct phrase text = {0};
        narrate_group(&text, narration->explainer, group, NARRATE_STACKS);
        say_share(narration, group->share_ns, &text);
    }
}

const struct finding *narrate_request(struct explainer *explainer, struct report_store *store,
                                      struct path_steps *steps, const struct thread *thread,
                                      const struct request *request)
{
    struct narration narration = begin(explainer, store, steps, thread);
    narration.finding.peer = peer_of(&narration, request);
    say_steps(&narration);
    say_network(&narration, request);
    if (steps->legs.is_inferred)
        say(&narration, "guessed_work", "a guess",
            "which work was this request's, as it moved between threads that serve many");
    say_evidence(&narration, steps_largest_group(steps));
    return end(&narration);
}

/* ---- A command ---- */

/* For each process, its largest group, but with the time of them all. */
struct process_shares {
    VEC(struct step_group);
    VEC(uint64_t) own_ns; /* of that group itself */
};

static struct process_shares share_by_process(const struct path_steps *steps)
{
    struct process_shares shares = {0};
    struct map by_process = {0};
    vec_foreach(group, &steps->groups) {
        const uint32_t process = thread_of(group)->process;
        if (!map_get(&by_process, process)) {
            *vec_add(&shares) = (struct step_group){0};
            *vec_add(&shares.own_ns) = 0;
            map_set(&by_process, process, shares.count);
        }
        const size_t index = map_get(&by_process, process) - 1;
        const uint64_t sum_ns = shares.items[index].share_ns + group->share_ns;
        if (group->share_ns > shares.own_ns.items[index]) {
            shares.items[index] = *group;
            shares.own_ns.items[index] = group->share_ns;
        }
        shares.items[index].share_ns = sum_ns;
    }
    map_fini(&by_process);
    return shares;
}

static struct report_part part_of(struct narration *narration, struct step_group process,
                                  uint64_t own_ns)
{
    const uint64_t share_ns = process.share_ns;
    process.share_ns = own_ns;
    struct phrase text = {0};
    narrate_group(&text, narration->explainer, &process, NARRATE_BRIEFLY);
    if (own_ns < share_ns - share_ns / 5) {
        phrase_add(&text, ", for ");
        phrase_percent(&text, own_ns, share_ns);
        phrase_add(&text, " of its time");
    }
    return (struct report_part){.cause = cause_name(process.longest.cause),
                                .root_cause = cause_name(process.longest.longest.cause),
                                .task = task_copy(narration->store, group_task(&process)),
                                .share_ns = share_ns,
                                .is_stall = process.longest.longest.is_stall,
                                .text = store_text(narration->store, text.text)};
}

static int compare_parts(const void *left, const void *right)
{
    const struct report_part *a = left, *b = right;
    return rank_compare((struct rank){a->share_ns, 0, a->task.tid},
                        (struct rank){b->share_ns, 0, b->task.tid});
}

const struct finding *narrate_command(struct explainer *explainer, struct report_store *store,
                                      struct path_steps *steps, const struct thread *thread)
{
    struct narration narration = begin(explainer, store, steps, thread);
    struct process_shares shares = share_by_process(steps);
    uint64_t rest_ns = narration.finding.duration_ns;
    const uint64_t least_ns = least_told_ns(shares.items, shares.count, COMMAND_LINES, rest_ns);
    VEC(struct report_part) parts = {0};
    for (size_t i = 0; i < shares.count && parts.count < COMMAND_LINES; i++) {
        if (shares.items[i].share_ns < least_ns)
            continue;
        const struct report_part part =
            part_of(&narration, shares.items[i], shares.own_ns.items[i]);
        struct phrase text = {0};
        phrase_add(&text, "%s", part.text);
        say_share(&narration, part.share_ns, &text);
        *vec_add(&parts) = part;
        rest_ns -= part.share_ns;
    }
    if (shares.count > parts.count) {
        struct phrase rest = {0};
        phrase_add(&rest, "%s other process%s", text_count(shares.count - parts.count).text,
                   shares.count - parts.count == 1 ? "" : "es");
        say_share(&narration, rest_ns, &rest);
    }
    vec_sort(&parts, compare_parts);
    (void)store_array(store, &narration.finding.parts, &parts);
    narration.finding.process_count = (uint32_t)shares.count;
    vec_fini(&parts);
    vec_fini(&shares.own_ns);
    vec_fini(&shares);
    return end(&narration);
}

/* ---- A goroutine's call ---- */

static struct state_times times_along(const struct path_steps *steps)
{
    struct state_times times = {0};
    vec_foreach(step, &steps->list) {
        if (step->kind == STEP_PLAIN && step->cause != CAUSE_QUEUED)
            state_times_add(&times, state_times_within(step->longest.thread, step->window));
        else
            times.blocked_ns += window_ns(step->window);
    }
    return times;
}

const struct finding *narrate_call(struct explainer *explainer, struct report_store *store,
                                   struct path_steps *steps, const struct thread *thread)
{
    struct narration narration = begin(explainer, store, steps, thread);
    narration.finding.times = times_along(steps);
    VEC(struct report_part) parts = {0};
    vec_foreach(group, &steps->groups) {
        *vec_add(&parts) = part_of(&narration, *group, group->share_ns);
        narration.finding.stalled_ns += vec_last(&parts)->is_stall ? group->share_ns : 0;
    }
    vec_sort(&parts, compare_parts);
    (void)store_array(store, &narration.finding.parts, &parts);
    vec_fini(&parts);
    say_steps(&narration);
    if (steps->legs.is_inferred)
        say(&narration, "guessed_work", "a guess",
            "what the goroutine waited for, as it parks and moves between threads unseen");
    say_evidence(&narration, steps_largest_group(steps));
    return end(&narration);
}
