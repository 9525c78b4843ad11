#include "analysis/index/exact_stacks.h"

#include "analysis/index/pt_plan.h"

struct stack_question {
    uint64_t time_ns;
    const struct stack *answer;
    bool is_in_user_mode;
};

struct thread_questions {
    VEC(struct stack_question) questions; /* in time order, once all are asked */
    size_t answered;
    VEC(struct span_edge) open;
};

struct exact_stacks {
    const struct model *model;
    const struct span_sink *next;
    struct thread_questions *threads;
    struct stack_table answers;
    bool takes_questions;
};

struct exact_stacks *exact_stacks_new(const struct model *model)
{
    struct exact_stacks *stacks = xmalloc(sizeof(*stacks));
    *stacks = (struct exact_stacks){.model = model,
                                    .threads =
                                        xcalloc(model->threads.count + 1, sizeof(*stacks->threads)),
                                    .takes_questions = true};
    return stacks;
}

void exact_stacks_free(struct exact_stacks *stacks)
{
    if (!stacks)
        return;
    for (size_t i = 0; i < stacks->model->threads.count; i++) {
        vec_fini(&stacks->threads[i].questions);
        vec_fini(&stacks->threads[i].open);
    }
    stack_table_fini(&stacks->answers);
    free(stacks->threads);
    free(stacks);
}

static const struct stack_question *ask(struct exact_stacks *stacks, const struct thread *thread,
                                        uint64_t time_ns)
{
    if (!stacks || !thread->is_target)
        return NULL;
    struct thread_questions *asked = &stacks->threads[thread - stacks->model->threads.items];
    if (stacks->takes_questions) {
        *vec_add(&asked->questions) = (struct stack_question){.time_ns = time_ns};
        return NULL;
    }
    const size_t index = vec_count_up_to(&asked->questions, time_ns, time_ns);
    return index && asked->questions.items[index - 1].time_ns == time_ns
               ? &asked->questions.items[index - 1]
               : NULL;
}

const struct stack *exact_stack_at(struct exact_stacks *stacks, const struct thread *thread,
                                   uint64_t time_ns)
{
    const struct stack_question *question = ask(stacks, thread, time_ns);
    return question ? question->answer : NULL;
}

const struct stack *exact_stack_in_user_mode_at(struct exact_stacks *stacks,
                                                const struct thread *thread, uint64_t time_ns)
{
    const struct stack_question *question = ask(stacks, thread, time_ns);
    return question && question->is_in_user_mode ? question->answer : NULL;
}

/* Sampled frames beneath the calls are a guess, and so are left out. */
static const struct stack *open_calls(struct exact_stacks *stacks,
                                      const struct thread_questions *thread)
{
    const struct stack *stack = NULL;
    vec_foreach(span, &thread->open) {
        if (span->category == SPAN_GAP)
            stack = NULL;
        else if ((span->category == SPAN_CALL || (span->category == SPAN_PROBE && stack)) &&
                 !(span->function->flags & FUNCTION_KERNEL))
            stack = stack_table_push(&stacks->answers, stack, span->function);
    }
    return stack;
}

static void answer_next(struct exact_stacks *stacks, struct thread_questions *thread)
{
    struct stack_question *question = &thread->questions.items[thread->answered++];
    const struct span_edge *top = thread->open.count ? vec_last(&thread->open) : NULL;
    question->answer = open_calls(stacks, thread);
    question->is_in_user_mode =
        top && top->category == SPAN_CALL && !(top->function->flags & FUNCTION_KERNEL);
}

static void add_edges(void *context, thread_id id, const struct span_edge *edges, size_t count)
{
    struct exact_stacks *stacks = context;
    struct thread_questions *thread = &stacks->threads[id];
    for (size_t i = 0; i < count && thread->answered < thread->questions.count; i++) {
        while (thread->answered < thread->questions.count &&
               thread->questions.items[thread->answered].time_ns < edges[i].time_ns)
            answer_next(stacks, thread);
        /* Pushes a begin and pops for an end, without a branch that the CPU could not predict. */
        *vec_add(&thread->open) = edges[i];
        thread->open.count -= (edges[i].kind != EDGE_BEGIN) + (size_t)(edges[i].kind == EDGE_END);
    }
    if (stacks->next)
        stacks->next->add(stacks->next->context, id, edges, count);
}

static void set_frequency(void *context, thread_id thread, uint64_t time_ns, uint64_t mhz)
{
    const struct span_sink *next = ((const struct exact_stacks *)context)->next;
    if (next && next->set_frequency)
        next->set_frequency(next->context, thread, time_ns, mhz);
}

static int compare_times(const void *left, const void *right)
{
    const struct stack_question *a = left, *b = right;
    return compare_u64(a->time_ns, b->time_ns);
}

struct span_sink exact_stacks_sink(struct exact_stacks *stacks, const struct span_sink *next)
{
    stacks->takes_questions = false;
    stacks->next = next;
    for (size_t i = 0; i < stacks->model->threads.count; i++)
        vec_sort(&stacks->threads[i].questions, compare_times);
    return (struct span_sink){.add = add_edges, .context = stacks, .set_frequency = set_frequency};
}

void exact_stacks_generate(struct exact_stacks *stacks, const struct span_inputs *inputs,
                           const struct span_sink *next, struct call_counts *counts)
{
    const struct span_sink sink = exact_stacks_sink(stacks, next);
    struct pt_plan plan = {0};
    for (size_t i = 0; i < stacks->model->threads.count; i++)
        vec_foreach(question, &stacks->threads[i].questions)
            pt_plan_add_stack(&plan, &stacks->model->threads.items[i], question->time_ns);
    const bool has_questions = plan.windows.count;
    struct span_inputs narrowed = *inputs;
    if (!next || inputs->pt_options.windows)
        pt_plan_apply(&plan, &narrowed);
    spans_generate(&narrowed, has_questions ? &sink : next, counts);
    vec_fini(&plan.windows);
}
