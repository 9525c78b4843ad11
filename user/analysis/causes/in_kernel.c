#include "analysis/causes/in_kernel.h"

#include "analysis/index/kernel_frames.h"

#define SOFTIRQ_BLOCK 4

const struct fact_key in_kernel_facts[] = {IN_KERNEL_FACTS, {NULL, false}};

const char *in_kernel_file(const struct segment *segment)
{
    const struct thread *thread = segment->thread;
    const struct syscall *call = thread_syscall_at(thread, segment->interval->start_ns);
    const size_t noted = call ? vec_count_up_to(&thread->files, time_ns, call->end_ns) : 0;
    const struct note *note = noted ? &thread->files.items[noted - 1] : NULL;
    return note && note->time_ns >= call->start_ns && *note->text ? note->text : NULL;
}

const char *in_kernel_function(const struct segment *segment)
{
    return kernel_wait_function(place_sampled_at_wait(segment->thread, segment->interval).kernel);
}

void in_kernel_describe(struct story *story, const struct cause_view *view)
{
    if (!state_is_blocked(view->segment->interval->state))
        return;
    const char *file = in_kernel_file(view->segment), *function = in_kernel_function(view->segment);
    story_name(story, "file", file);
    story_name(story, "kernel_function", function);
    if (file)
        phrase_name(&story->text, file, 2 * STORY_COLUMNS);
    story_say(story, "file", "file");
    if (function && view->segment->interval->state == THREAD_UNINTERRUPTIBLE)
        phrase_name(&story->text, function, STORY_COLUMNS);
    story_say(story, "kernel_function", "kernel in");
}

/* An interruptible I/O wait proves nothing: io_uring marks its waits for the network so too. */
bool in_kernel_waits_for_io(const struct model_index *index, const struct interval *sleep,
                            const struct stack *kernel)
{
    return sleep->state == THREAD_UNINTERRUPTIBLE &&
           (sleep->flags & INTERVAL_IO_WAIT ||
            (sleep->context == CONTEXT_SOFTIRQ && sleep->context_number == SOFTIRQ_BLOCK) ||
            index_stack_is(index, kernel, kernel_waits_for_io));
}
