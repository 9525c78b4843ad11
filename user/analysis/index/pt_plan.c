#include "analysis/index/pt_plan.h"

/* So little is quickly decoded, and then every stack and count is whole. */
#define SHORT_TRACE_BYTES (16 * MIB)
/* A frame is known if it is called or returns within this much of a ring. */
#define MARGIN_BYTES (2 * MIB)

static void add_moment(struct pt_plan *plan, uint64_t at_ns)
{
    *vec_add(&plan->windows) = (struct pt_window){at_ns, at_ns};
}

/* A waiting thread's stack shows where it last ran, and where it runs next. */
void pt_plan_add_stack(struct pt_plan *plan, const struct thread *thread, uint64_t at_ns)
{
    const struct interval *first = thread_interval_at(thread, at_ns);
    if (!first || !interval_is_off_cpu(first)) {
        add_moment(plan, at_ns);
        return;
    }
    const struct interval *last = first;
    while (first > thread->intervals.items && interval_is_off_cpu(first - 1))
        first--;
    while (last < vec_last(&thread->intervals) && interval_is_off_cpu(last + 1))
        last++;
    add_moment(plan, first->start_ns);
    add_moment(plan, interval_end_ns(thread, last));
}

bool pt_plan_is_whole(const struct span_inputs *inputs)
{
    uint64_t size_bytes = 0;
    for (size_t i = 0; inputs->pt && i < inputs->pt->pieces.count; i++)
        size_bytes += inputs->pt->pieces.items[i].size_bytes;
    return size_bytes <= SHORT_TRACE_BYTES;
}

void pt_plan_apply(struct pt_plan *plan, struct span_inputs *inputs)
{
    struct decode_options *options = &inputs->pt_options;
    for (size_t i = 0; i < options->window_count; i++) {
        *vec_add(&plan->windows) = options->windows[i];
        vec_foreach(thread, &inputs->model->threads)
            if (thread->is_target)
                pt_plan_add_stack(plan, thread, options->windows[i].start_ns);
    }
    vec_reserve(&plan->windows, 1); /* a plan without windows is not the lack of a plan */
    options->windows = pt_plan_is_whole(inputs) ? NULL : plan->windows.items;
    options->window_count = options->windows ? plan->windows.count : 0;
    options->margin_bytes = MARGIN_BYTES;
}
