/* Builds a model of made-up events, and prints the CPU time that its analysis takes as JSON. */
#include "analysis/analysis.h"
#include "base/units.h"
#include "bpf/abi/sockets.h"
#include "model/builder.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#define THREADS 4000
#define HOG (THREADS + 1)
#define CONNECTIONS 1000
#define STEP_NS (2 * NS_PER_US)

struct story {
    struct model_builder *builder;
    uint64_t now_ns;
    uint64_t events;
    uint64_t requests;
    uint32_t holder;
};

static void tell(struct story *story, struct event event)
{
    event.time_ns = story->now_ns;
    model_builder_add(story->builder, &event);
    story->events++;
}

static void hand_over(struct story *story, enum thread_state state, uint32_t next_tid)
{
    story->now_ns += STEP_NS;
    tell(story, (struct event){.kind = EVENT_SWITCH,
                               .tid = story->holder,
                               .sched_switch = {.next_tid = next_tid,
                                                .state = (uint8_t)state,
                                                .priority = 120,
                                                .next_priority = 120}});
    story->holder = next_tid;
}

/* Every thread waits through the slices of all the others. */
static void tell_crowd(struct story *story)
{
    hand_over(story, THREAD_RUNNABLE, story->holder % THREADS + 1);
}

/* Each thread wakes the next in a ring, and once in every round a hog preempts the first. */
static void tell_chain(struct story *story)
{
    if (story->holder == 1) {
        hand_over(story, THREAD_RUNNABLE, HOG);
        story->now_ns += 50 * NS_PER_MS;
        hand_over(story, THREAD_RUNNABLE, 1);
    }
    const uint32_t next_tid = story->holder % THREADS + 1;
    tell(story,
         (struct event){.kind = EVENT_WAKING, .tid = next_tid, .waking.waker_tid = story->holder});
    tell(story, (struct event){.kind = EVENT_WAKEUP, .tid = next_tid});
    hand_over(story, THREAD_SLEEPING, next_tid);
}

/* One event loop. A hog holds up every 1,000th request, and so the 100 that queue behind it. */
static void tell_request(struct story *story)
{
    const uint32_t key = (uint32_t)(story->requests++ % CONNECTIONS);
    hand_over(story, THREAD_RUNNABLE, 1);
    if (story->requests <= CONNECTIONS)
        tell(story, (struct event){.kind = EVENT_SOCKET,
                                   .tid = 1,
                                   .text = "10.0.0.1:80 10.0.0.2",
                                   .socket = {key, key, .flags = SOCKET_ACCEPTED}});
    const uint64_t waited_ns = key && key <= 100 ? 5 * NS_PER_MS : STEP_NS;
    tell(story, (struct event){.kind = EVENT_TRANSFER,
                               .tid = 1,
                               .transfer = {key, 100, .waited_ns = waited_ns}});
    if (!key) {
        hand_over(story, THREAD_RUNNABLE, HOG);
        story->now_ns += 5 * NS_PER_MS;
        hand_over(story, THREAD_RUNNABLE, 1);
    }
    story->now_ns += 10 * STEP_NS;
    tell(story, (struct event){.kind = EVENT_TRANSFER,
                               .tid = 1,
                               .transfer = {key, 100, .flags = TRANSFER_SENT}});
    hand_over(story, THREAD_RUNNABLE, HOG);
}

static uint64_t cpu_time_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

int main(int argc, char **argv)
{
    uint32_t events = 0;
    if (argc != 3 || !parse_count(argv[2], 1, UINT32_MAX, &events)) {
        fputs("usage: analysis_times crowd|chain EVENTS, or requests COUNT\n", stderr);
        return 2;
    }
    struct story story = {.builder = model_builder_new(NS_PER_S), .now_ns = NS_PER_S};
    for (uint32_t tid = 1; tid <= HOG; tid++)
        tell(&story, (struct event){.kind = EVENT_TASK,
                                    .tid = tid,
                                    .cpu = CPU_UNKNOWN,
                                    .text = "thread",
                                    .task = {.pid = 1, .flags = tid == HOG ? 0 : TASK_TARGET}});
    const bool serves = strcmp(argv[1], "requests") == 0;
    while (serves && story.requests < events)
        tell_request(&story);
    while (!serves && story.events < events)
        (strcmp(argv[1], "crowd") == 0 ? tell_crowd : tell_chain)(&story);
    struct model *model = model_builder_finish(story.builder, story.now_ns);

    const uint64_t start_ns = cpu_time_ns();
    struct analysis *analysis = analysis_new(
        model, &(struct report_options){NS_PER_MS, .top = 10, .is_for_text_only = true});
    struct report *report = analysis_report(analysis);
    printf("{\"analysis_ns\": %" PRIu64 ", \"total_ns\": %" PRIu64 ", \"stalls\": %" PRIu64
           ", \"requests\": %" PRIu64 "}\n",
           cpu_time_ns() - start_ns, cpu_time_ns(), report->counts.stalls,
           report->endpoints.count ? report->endpoints.items->durations.count : 0);
    analysis_free(analysis);
    report_free(report);
    model_free(model);
    return 0;
}
