/*
 * Times the way from branches to FXT bytes: builder, pacer, merger and drawing. The PT of a
 * recording is decoded beforehand, and the timeline goes to /dev/null.
 */
#include "cli/pipeline.h"
#include "input/recording.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#define BATCH_BRANCHES 4096

/* Those of the first thread that has any. */
struct decoded {
    thread_id thread;
    VEC(struct branch) branches;
};

static void keep(void *context, thread_id thread, const struct branch *branches, size_t count)
{
    struct decoded *decoded = context;
    if (!decoded->branches.count)
        decoded->thread = thread;
    for (size_t i = 0; i < count && thread == decoded->thread; i++)
        *vec_add(&decoded->branches) = branches[i];
}

static void replay(const void *context, const struct model *model, const struct branch_sink *sink)
{
    const struct decoded *decoded = context;
    (void)model;
    for (size_t i = 0; i < decoded->branches.count; i += BATCH_BRANCHES)
        sink->add(sink->context, decoded->thread, decoded->branches.items + i,
                  min_u64(decoded->branches.count - i, BATCH_BRANCHES));
}

static int time_timeline(const struct recording *recording, const struct decoded *decoded,
                         struct error *error)
{
    const struct branch_source source = {.replay = replay, .context = decoded};
    const struct span_inputs inputs = {
        .model = recording->model, .functions = recording->functions, .branches = &source};
    const clock_t start = clock();
    struct timeline *timeline =
        timeline_start(open("/dev/null", O_WRONLY), &inputs, &(struct timeline_options){0});
    struct report *report =
        pipeline_run(&inputs, &(struct report_options){NS_PER_MS, .top = 10}, timeline);
    const int result = timeline_finish(timeline, "/dev/null", error);
    const double spent_s = (double)(clock() - start) / CLOCKS_PER_SEC;
    uint64_t branches = 0;
    vec_foreach(branch, &decoded->branches)
        branches += branch->kind != BRANCH_TIME;
    printf("{\"cpu_s\": %f, \"branches\": %" PRIu64 ", \"records\": %zu}\n", spent_s, branches,
           decoded->branches.count);
    report_free(report);
    return result;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: call_times RECORDING\n", stderr);
        return 2;
    }
    struct error error;
    struct recording *recording = NULL;
    struct decoded decoded = {0};
    int result =
        recording_open(open(argv[1], O_RDONLY), argv[1],
                       &(struct recording_options){.without_lines = true}, &recording, &error);
    if (!result) {
        const struct pt_inputs inputs = {
            .data = &recording->pt, .model = recording->model, .modules = recording->modules};
        pt_decode(&inputs, &(struct branch_sink){keep, &decoded});
        result = time_timeline(recording, &decoded, &error);
        recording_free(recording);
    }
    vec_fini(&decoded.branches);
    if (result)
        fprintf(stderr, "call_times: %s\n", error.message);
    return result ? 1 : 0;
}
