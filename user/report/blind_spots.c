#include "report/blind_spots.h"

#include "base/text.h"
#include "report/phrase.h"

#include <string.h>

/* A module is hot with a quarter of the ticks, and at least so many. */
#define HOT_TICKS 20

static void add(struct report *report, const char *sentence)
{
    *vec_add(&report->verdict.unseen) = store_text(&report->store, sentence);
}

static void tell_unknown_time(struct report *report)
{
    uint64_t known_ns = 0, unknown_ns = 0;
    vec_foreach(thread, &report->threads) {
        const struct state_times *times = &thread->times;
        known_ns += times->running_ns + times->runnable_ns + times->blocked_ns;
        unknown_ns += times->unknown_ns;
    }
    if (unknown_ns <= known_ns / 20 || unknown_ns < report->options.min_stall_ns)
        return;
    struct phrase text = {0};
    phrase_add(&text, "what the threads were doing for ");
    phrase_percent(&text, unknown_ns, known_ns + unknown_ns);
    phrase_add(&text, " of their time");
    add(report, text.text);
}

static void tell_tracer(struct report *report)
{
    const struct report_counts *counts = &report->counts;
    if (!report->has_tracer)
        return;
    struct phrase text = {0};
    phrase_add(&text, "The tracer used %s of CPU", text_duration(counts->tracer_cpu_ns).text);
    if (counts->tracer_stalled_ns)
        phrase_add(&text, " and held the target up for %s, which is counted as no stall",
                   text_duration(counts->tracer_stalled_ns).text);
    phrase_add(&text, ".");
    report->verdict.tracer = store_text(&report->store, text.text);
}

/* One sentence for each reason, with the first endpoint that has it. */
static void tell_unpaired(struct report *report, enum unpaired_reason reason)
{
    static const char *const whys[UNPAIRED_REASONS] = {
        [UNPAIRED_OVERLAP] = "which overlap, as with HTTP/2 or pipelining",
        [UNPAIRED_STREAM] = "whose reply is a stream",
        [UNPAIRED_IO_URING] = "which go through io_uring"};
    const struct report_endpoint *first = NULL;
    uint64_t others = 0;
    vec_foreach(endpoint, &report->endpoints)
        if (endpoint->unpaired_counts[reason]) {
            others += first != NULL;
            first = first ? first : endpoint;
        }
    if (!first)
        return;
    struct phrase text = {0};
    phrase_add(&text, "%srequests to ", first->durations.count ? "some " : "");
    phrase_path(&text, first->name, 40);
    phrase_add(&text, "%s, %s; give their boundaries with --request",
               others ? " and elsewhere" : "", whys[reason]);
    add(report, text.text);
}

static void tell_unnamed(struct report *report)
{
    struct unnamed_module hottest = {"", 0};
    vec_foreach(unnamed, &report->unnamed_modules)
        if (unnamed->ticks > hottest.ticks ||
            (unnamed->ticks == hottest.ticks && strcmp(unnamed->module, hottest.module) < 0))
            hottest = *unnamed;
    if (hottest.ticks < max_u64(HOT_TICKS, report->counts.target_ticks / 4))
        return;
    const bool is_jit = strcmp(hottest.module, "[jit]") == 0;
    struct phrase text = {0};
    phrase_add(&text, "names in ");
    phrase_name(&text, is_jit ? "JIT code" : hottest.module, 32);
    phrase_add(&text, " (");
    phrase_percent(&text, hottest.ticks, report->counts.target_ticks);
    phrase_add(&text, " of samples); %s",
               is_jit ? "have the runtime write /tmp/perf-PID.map"
                      : "install its -dbgsym or -debuginfo package");
    add(report, text.text);
}

bool blind_spots_include_switches(const struct report *report)
{
    if (report->counts.switches || report->has_wakeups)
        return false;
    struct state_times all = {0};
    vec_foreach(thread, &report->threads)
        state_times_add(&all, thread->times);
    return !all.blocked_ns || all.running_ns || all.runnable_ns || all.unknown_ns;
}

void blind_spots_list(struct report *report)
{
    tell_tracer(report);
    tell_unnamed(report);
    if (report->lacks_times)
        add(report, "when anything happened, as the input has no times; samples are evenly spaced");
    if (blind_spots_include_switches(report)) {
        add(report, "switches, and so most waits; those need --kernel or perf sched record");
        return;
    }
    if (!report->has_wakeups)
        add(report, "wake-ups and other tasks, and so most causes; add --kernel, or use perf sched "
                    "record");
    else if (report->has_waits_only)
        add(report,
            "syscalls that did not wait, and any call's length or result; use --syscalls all");
    else if (!report->has_syscalls && report->wakeup_latency.count)
        add(report, "syscalls, so a wait for a lock or a reply may have passed for idleness");
    if (report->has_goroutines)
        add(report, "goroutines parking on channels, mutexes and timers; only threads' waits show");
    tell_unknown_time(report);
    for (enum unpaired_reason reason = 0; reason < UNPAIRED_REASONS; reason++)
        tell_unpaired(report, reason);
}

void blind_spots_add_idleness(struct report *report)
{
    if (report->has_wakeups && report->has_syscalls)
        add(report,
            "whether work waited on a poll, timer or condition variable; those count as idle");
}
