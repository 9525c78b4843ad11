/*
 * Gaps cut what a thread shows into stretches. Each stretch must be a run of the answer's steps:
 * the same names under the same callers, at the times that the thread itself read from the clock.
 * What lies between them must have an excuse, which is that its CPU's ring was overwritten, that
 * the CPU reported an overflow, or that it came after the trigger. A few more may lie in gaps, as
 * a recorder drops PT when it cannot tell whose it is.
 */
#include "doctor/judge.h"

#include "arch/x86_64/syscall.h"
#include "base/text.h"
#include "pt/extent.h"
#include "spans/spans.h"

#include <errno.h>
#include <inttypes.h>

/* How far a call may be from its true time. A context switch is stamped up to 120 us early. */
#define SLACK_NS (200 * NS_PER_US)
/* A busy thread fills a default ring in some tens of milliseconds. */
#define TOLERABLE_DELAY_NS (10 * NS_PER_MS)
/* A wrapped ring that shows fewer calls proves little. */
#define FEWEST_CALLS 100
/* Of the calls that are right. */
#define DROPPED_PERCENT 5
#define NAME_COLUMNS 40
/* CYCEn and MTCEn. Without either, the time is known only now and then. */
#define CONFIG_FINE_TIMING (1 << 1 | 1 << 9)

struct shown_step {
    const char *name;
    const char *caller; /* NULL if none is shown */
    uint64_t time_ns;
    uint32_t depth;
    bool is_syscall;
    bool is_gap; /* its start or end; `name` is then the reason */
};

struct shown_thread {
    VEC(struct shown_step) steps;
    VEC(struct span_edge) open;
};

struct judge {
    const struct recording *recording;
    const struct answer *answer;
    struct shown_thread *shown; /* by thread_id */
    struct arena names;
    struct call_counts counts;
    const struct trigger *trigger; /* NULL unless the answer has one */
    struct map ring_start_ns;      /* by CPU */

    uint64_t right_calls;
    uint64_t right_syscalls;
    uint64_t overwritten_calls;
    uint64_t overflowed_calls;
    uint64_t dropped_calls; /* in other gaps */
    struct error first_drop;
    uint64_t latest_ns; /* of a call that is shown, as its thread read the clock before it */
};

static void add_step(struct judge *judge, struct shown_thread *thread, const struct span_edge *edge)
{
    struct shown_step step = {.time_ns = edge->time_ns,
                              .is_syscall = edge->category == SPAN_SYSCALL};
    char scratch[SYSCALL_NAME_BYTES];
    step.name = step.is_syscall
                    ? arena_printf(&judge->names, "%s",
                                   syscall_name(edge->syscall->abi, edge->syscall->number, scratch))
                    : edge->function->name;
    vec_foreach(outer, &thread->open) {
        if (outer->category != SPAN_CALL)
            continue;
        step.depth++;
        step.caller = outer->function->name;
    }
    *vec_add(&thread->steps) = step;
}

static void read_edges(void *context, thread_id id, const struct span_edge *edges, size_t count)
{
    struct judge *judge = context;
    struct shown_thread *thread = &judge->shown[id];
    for (const struct span_edge *edge = edges; edge < edges + count; edge++) {
        if (edge->kind == EDGE_MARK || (edge->kind == EDGE_END && !thread->open.count))
            continue;
        const struct span_edge span =
            edge->kind == EDGE_END ? thread->open.items[--thread->open.count] : *edge;
        if (span.category == SPAN_GAP)
            *vec_add(&thread->steps) = (struct shown_step){.name = span.text, .is_gap = true};
        if (edge->kind == EDGE_END)
            continue;
        if (span.category == SPAN_SYSCALL ||
            (span.category == SPAN_CALL && !(span.flags & EDGE_INFERRED)))
            add_step(judge, thread, edge);
        *vec_add(&thread->open) = span;
    }
}

static uint64_t ring_start_ns(struct judge *judge, uint16_t cpu)
{
    if (!map_get(&judge->ring_start_ns, cpu)) {
        const struct pt_data *all = &judge->recording->pt;
        struct pt_data ring = {.setup = all->setup, .clock = all->clock};
        vec_foreach(piece, &all->pieces)
            if (piece->cpu == cpu)
                *vec_add(&ring.pieces) = *piece;
        map_set(&judge->ring_start_ns, cpu, max_u64(pt_whole_since_ns(&ring), 1));
        vec_fini(&ring.pieces);
    }
    return map_get(&judge->ring_start_ns, cpu);
}

static uint64_t time_error_ns(const struct shown_step *shown, const struct answer_step *step)
{
    return max_u64(sub_or_zero(step->after_ns, shown->time_ns),
                   sub_or_zero(shown->time_ns, step->before_ns));
}

struct shown_stretch {
    const struct shown_step *steps;
    size_t count;
    size_t start;   /* among the answer's steps */
    size_t matched; /* from there */
};

/* The callers from before a stretch may be unknown, so depths count from its first step. */
static size_t match(const struct judge *judge, const struct shown_stretch *stretch,
                    const struct answer_thread *thread, size_t start, bool with_times)
{
    with_times &= (judge->recording->pt.setup.config & CONFIG_FINE_TIMING) != 0;
    size_t count = 0;
    for (; count < stretch->count && start + count < thread->steps.count; count++) {
        const struct shown_step *shown = &stretch->steps[count];
        const struct answer_step *step = &thread->steps.items[start + count];
        if (shown->is_syscall != step->is_syscall || strcmp(shown->name, step->name) != 0 ||
            shown->depth - stretch->steps->depth !=
                step->depth - thread->steps.items[start].depth ||
            (shown->caller && step->caller && strcmp(shown->caller, step->caller) != 0) ||
            (with_times && time_error_ns(shown, step) > SLACK_NS))
            break;
    }
    return count;
}

/* Finds where it matches whole, or else furthest. */
static bool place(const struct judge *judge, struct shown_stretch *stretch,
                  const struct answer_thread *thread, size_t from, bool with_times)
{
    stretch->start = from;
    stretch->matched = 0;
    for (size_t start = from; start < thread->steps.count && stretch->matched < stretch->count;
         start++) {
        const size_t matched = match(judge, stretch, thread, start, with_times);
        if (matched > stretch->matched) {
            stretch->start = start;
            stretch->matched = matched;
        }
    }
    return stretch->matched == stretch->count;
}

static int explain_mismatch(const struct judge *judge, struct shown_stretch *stretch,
                            const struct answer_thread *thread, size_t from, struct error *error)
{
    const bool is_mistimed = place(judge, stretch, thread, from, false);
    if (is_mistimed)
        stretch->matched = match(judge, stretch, thread, stretch->start, true);
    const struct shown_step *shown = &stretch->steps[stretch->matched];
    const struct shown_name name = text_name(shown->name, NAME_COLUMNS);
    if (stretch->start + stretch->matched == thread->steps.count)
        return error_set(error, EPROTO, "thread %" PRIu32 " shows %s after its last step",
                         thread->tid, name.text);
    const struct answer_step *step = &thread->steps.items[stretch->start + stretch->matched];
    if (is_mistimed)
        return error_set(error, EPROTO,
                         "thread %" PRIu32 " shows %s %s too %s (line %" PRIu32 " of the answer)",
                         thread->tid, name.text, text_duration(time_error_ns(shown, step)).text,
                         shown->time_ns < step->after_ns ? "early" : "late", step->line);
    return error_set(error, EPROTO,
                     "thread %" PRIu32 " shows %s in %s, and should have %s in %s (line %" PRIu32
                     " of the answer)",
                     thread->tid, name.text,
                     text_name(shown->caller ? shown->caller : "no call", NAME_COLUMNS).text,
                     step->name, step->caller ? step->caller : "no call", step->line);
}

static bool is_due(const struct judge *judge, const struct answer_thread *thread, size_t index)
{
    const struct answer_step *step = &thread->steps.items[index];
    return step->is_required && !step->is_syscall &&
           (!judge->trigger || step->before_ns <= judge->trigger->time_ns ||
            index < thread->steps_before_trigger);
}

static int explain_lack(const struct answer_thread *thread, const struct answer_step *step,
                        const char *gap, struct error *error)
{
    return error_set(error, EPROTO,
                     "thread %" PRIu32 " lacks its calls on CPU %u from %s on (line %" PRIu32
                     " of the answer), and shows %s%s",
                     thread->tid, step->cpu, step->name, step->line, gap ? "the gap: " : "no gap",
                     gap ? gap : "");
}

/* `gap` is the reason of one that is drawn in their place, or NULL. */
static int excuse(struct judge *judge, const struct answer_thread *thread, size_t from, size_t to,
                  const char *gap, struct error *error)
{
    for (size_t i = from; i < to; i++) {
        const struct answer_step *step = &thread->steps.items[i];
        if (!is_due(judge, thread, i))
            continue;
        if (gap && step->after_ns < ring_start_ns(judge, step->cpu) + SLACK_NS)
            judge->overwritten_calls++;
        else if (gap && judge->counts.pt_gaps)
            judge->overflowed_calls++;
        else if (!gap || judge->counts.decode_errors)
            return explain_lack(thread, step, gap, error);
        else if (!judge->dropped_calls++)
            explain_lack(thread, step, gap, &judge->first_drop);
    }
    return 0;
}

static void count_right(struct judge *judge, const struct answer_thread *thread,
                        const struct shown_stretch *stretch)
{
    for (size_t i = stretch->start; i < stretch->start + stretch->count; i++) {
        const struct answer_step *step = &thread->steps.items[i];
        *(step->is_syscall ? &judge->right_syscalls : &judge->right_calls) += 1;
        judge->latest_ns = max_u64(judge->latest_ns, step->after_ns);
    }
}

/* Syscalls come from BPF and go on where PT does not, so those at either end are left out. */
static struct shown_stretch take_stretch(const struct shown_step **next,
                                         const struct shown_step *end)
{
    struct shown_stretch stretch = {0};
    for (; *next < end && !(*next)->is_gap; ++*next) {
        if ((*next)->is_syscall)
            continue;
        stretch.steps = stretch.steps ? stretch.steps : *next;
        stretch.count = (size_t)(*next - stretch.steps) + 1;
    }
    return stretch;
}

static int check_thread(struct judge *judge, const struct answer_thread *thread,
                        struct error *error)
{
    const struct model *model = judge->recording->model;
    const thread_id id = model_find_thread(model, thread->tid, model->end_ns);
    if (id == THREAD_NONE || !judge->shown[id].steps.count)
        return excuse(judge, thread, 0, thread->steps.count, NULL, error);
    const struct shown_step *next = judge->shown[id].steps.items;
    const struct shown_step *end = next + judge->shown[id].steps.count;
    size_t done = 0;
    const char *gap = NULL;
    while (next < end) {
        if (next->is_gap) {
            gap = gap ? gap : next->name;
            next++;
            continue;
        }
        struct shown_stretch stretch = take_stretch(&next, end);
        if (!stretch.count)
            continue;
        if (!place(judge, &stretch, thread, done, true))
            return explain_mismatch(judge, &stretch, thread, done, error);
        const int result = excuse(judge, thread, done, stretch.start, gap, error);
        if (result)
            return result;
        count_right(judge, thread, &stretch);
        done = stretch.start + stretch.count;
        gap = NULL;
    }
    return excuse(judge, thread, done, thread->steps.count, gap, error);
}

static int find_trigger(struct judge *judge, const struct answer_thread *thread,
                        struct error *error)
{
    const struct model *model = judge->recording->model;
    const struct answer_step *step = &thread->steps.items[thread->steps_before_trigger - 1];
    if (!model->triggers.count)
        return error_set(error, EPROTO, "the trigger did not fire");
    const struct trigger *trigger = judge->trigger = model->triggers.items;
    if (trigger->thread != model_find_thread(model, thread->tid, trigger->time_ns) ||
        time_error_ns(&(struct shown_step){.time_ns = trigger->time_ns}, step) > SLACK_NS)
        return error_set(error, EPROTO,
                         "the trigger fired in another thread, or at another time, than after line "
                         "%" PRIu32 " of the answer",
                         step->line);
    return 0;
}

static int check(struct judge *judge, struct error *error)
{
    const struct answer *answer = judge->answer;
    int result = 0;
    vec_foreach(thread, &answer->threads)
        if (!result && thread->steps_before_trigger)
            result = find_trigger(judge, thread, error);
    vec_foreach(thread, &answer->threads)
        result = result ? result : check_thread(judge, thread, error);
    if (result)
        return result;
    if (judge->dropped_calls * 100 > judge->right_calls * DROPPED_PERCENT)
        return error_set(error, EPROTO, "%.700s", judge->first_drop.message);
    const struct trigger *trigger = judge->trigger;
    const uint64_t frozen_ns = trigger ? trigger->time_ns + trigger->freeze_delay_ns : 0;
    if (trigger && judge->latest_ns > frozen_ns + SLACK_NS)
        return error_set(error, EPROTO, "PT went on for %s after it was frozen",
                         text_duration(judge->latest_ns - frozen_ns).text);
    if (answer->foreign_addresses)
        return error_set(error, EPROTO, "PT held %s addresses that are not the workload's",
                         text_count(answer->foreign_addresses).text);
    if (judge->counts.decode_errors && !judge->counts.pt_gaps)
        return error_set(error, EPROTO, "PT could not be decoded in %s places",
                         text_count(judge->counts.decode_errors).text);
    return 0;
}

static const char *describe_right(struct judge *judge)
{
    struct arena *names = &judge->names;
    const size_t threads = judge->answer->threads.count;
    const char *text = arena_printf(names, "%s calls", text_count(judge->right_calls).text);
    if (judge->right_syscalls)
        text =
            arena_printf(names, "%s and %s syscalls", text, text_count(judge->right_syscalls).text);
    text =
        arena_printf(names, "%s of %zu thread%s are right", text, threads, threads == 1 ? "" : "s");
    if (judge->overwritten_calls)
        text = arena_printf(names, "%s; %s older ones were overwritten", text,
                            text_count(judge->overwritten_calls).text);
    if (judge->overflowed_calls)
        text = arena_printf(names, "%s; the CPU dropped %s in overflows", text,
                            text_count(judge->overflowed_calls).text);
    if (judge->dropped_calls)
        text = arena_printf(names, "%s; %s are in other gaps", text,
                            text_count(judge->dropped_calls).text);
    return judge->trigger ? arena_printf(names, "%s, and none is from after the freeze", text)
                          : text;
}

/* Nothing is wrong, but too little may have been seen for the part to prove its point. */
static enum verdict conclude(struct judge *judge, const char *subject,
                             const struct finding_sink *sink)
{
    const char *right = describe_right(judge);
    if (judge->overflowed_calls > judge->right_calls)
        return finding_say(sink, subject, VERDICT_NO, "%s; trace with --timer-resolution low",
                           right);
    if (judge->right_calls < FEWEST_CALLS || (judge->overwritten_calls && !judge->answer->wraps))
        return finding_say(sink, subject, VERDICT_NO,
                           "only %s; try when the machine is quieter, or with more locked memory",
                           right);
    if (judge->answer->wraps && !judge->overwritten_calls)
        return finding_say(sink, subject, VERDICT_NO,
                           "%s, but no ring wrapped, so that is untested; report this", right);
    return finding_say(sink, subject, VERDICT_OK, "%s", right);
}

static enum verdict judge_delay(const struct trigger *trigger, const struct finding_sink *sink)
{
    const bool is_short = trigger->freeze_delay_ns <= TOLERABLE_DELAY_NS;
    return finding_say(sink, "PT delay", is_short ? VERDICT_OK : VERDICT_NO,
                       "PT was frozen %s after the trigger%s",
                       text_duration(trigger->freeze_delay_ns).text,
                       is_short ? ""
                                : ", by when a busy thread may have overwritten its ring; run as "
                                  "root, or raise --snapshot-size");
}

enum verdict judge_recording(const struct recording *recording, const struct answer *answer,
                             enum pt_decoder decoder, const char *subject,
                             const struct finding_sink *sink)
{
    const size_t thread_count = recording->model->threads.count;
    struct judge judge = {.recording = recording,
                          .answer = answer,
                          .shown = xcalloc(thread_count, sizeof(*judge.shown))};
    const struct span_inputs inputs = {.model = recording->model,
                                       .modules = recording->modules,
                                       .functions = recording->functions,
                                       .pt = &recording->pt,
                                       .pt_options.decoder = decoder};
    spans_generate(&inputs, &(struct span_sink){.add = read_edges, .context = &judge},
                   &judge.counts);
    struct error error;
    enum verdict verdict = check(&judge, &error)
                               ? finding_say(sink, subject, VERDICT_WRONG, "%s", error.message)
                               : conclude(&judge, subject, sink);
    if (verdict != VERDICT_WRONG && judge.trigger && judge_delay(judge.trigger, sink) != VERDICT_OK)
        verdict = VERDICT_NO;

    for (size_t i = 0; i < thread_count; i++) {
        vec_fini(&judge.shown[i].steps);
        vec_fini(&judge.shown[i].open);
    }
    free(judge.shown);
    map_fini(&judge.ring_start_ns);
    arena_fini(&judge.names);
    return verdict;
}
