#include "capture/history.h"

#include "base/map.h"
#include "trace/clock.h"

#include <stdio.h>

struct block {
    struct block *next;
    uint64_t added_ns;      /* nothing in it is later */
    event_expander *expand; /* NULL if it holds chunks */
    size_t size_bytes;
    uint8_t bytes[];
};

/* The rings are read in turn, so a task's events may be noted in any order. */
struct history_task {
    uint32_t tid;
    uint32_t pid; /* 0 unless it is a target */
    uint64_t described_ns;
    uint64_t born_ns; /* or when it took this tid by exec */
    uint64_t exited_ns;
    uint64_t named_ns;
    char name[64];
};

struct lasting {
    uint32_t module;
    struct buffer chunks;
};

struct history {
    VEC(struct lasting) lasting;
    struct block *oldest;
    struct block *newest;
    uint64_t size_bytes; /* of the blocks */
    uint64_t whole_since_ns;
    VEC(struct history_task) tasks;
    struct map task_by_tid; /* index + 1 */
};

struct history *history_new(void)
{
    return xcalloc(1, sizeof(struct history));
}

void history_free(struct history *history)
{
    if (!history)
        return;
    history_forget(history, UINT64_MAX, 0);
    vec_foreach(lasting, &history->lasting)
        vec_fini(&lasting->chunks);
    vec_fini(&history->lasting);
    vec_fini(&history->tasks);
    map_fini(&history->task_by_tid);
    free(history);
}

void history_add(struct history *history, const struct buffer *head, const uint8_t *rest,
                 size_t rest_bytes)
{
    if (!head->count)
        return;
    struct block *block = xmalloc(sizeof(*block) + head->count + rest_bytes);
    *block = (struct block){.added_ns = clock_now_ns(), .size_bytes = head->count + rest_bytes};
    memcpy(block->bytes, head->items, head->count);
    if (rest_bytes)
        memcpy(block->bytes + head->count, rest, rest_bytes);
    *(history->oldest ? &history->newest->next : &history->oldest) = block;
    history->newest = block;
    history->size_bytes += block->size_bytes;
}

void history_add_lasting(struct history *history, const struct buffer *chunks, uint32_t module)
{
    if (!history->lasting.count || vec_last(&history->lasting)->module != module)
        *vec_add(&history->lasting) = (struct lasting){.module = module};
    buffer_bytes(&vec_last(&history->lasting)->chunks, chunks->items, chunks->count);
}

void history_retire_module(struct history *history, uint32_t module)
{
    struct buffer all = {0}; /* one block, so that none outlives the module's identity */
    size_t kept = 0;
    vec_foreach(lasting, &history->lasting) {
        if (lasting->module != module) {
            history->lasting.items[kept++] = *lasting;
            continue;
        }
        buffer_bytes(&all, lasting->chunks.items, lasting->chunks.count);
        vec_fini(&lasting->chunks);
    }
    history->lasting.count = kept;
    history_add(history, &all, NULL, 0);
    vec_fini(&all);
}

void history_add_deferred(struct history *history, const struct buffer *bytes,
                          event_expander *expand)
{
    history_add(history, bytes, NULL, 0);
    if (bytes->count)
        history->newest->expand = expand;
}

void history_note_task(struct history *history, const struct event *event)
{
    const bool describes = event->kind == EVENT_TASK || event->kind == EVENT_FORK;
    uint64_t index_plus_one = map_get(&history->task_by_tid, event->tid);
    if (!index_plus_one) {
        if (describes && !(event->task.flags & TASK_TARGET))
            return;
        *vec_add(&history->tasks) = (struct history_task){.tid = event->tid};
        map_set(&history->task_by_tid, event->tid, index_plus_one = history->tasks.count);
    }
    struct history_task *task = &history->tasks.items[index_plus_one - 1];
    if (describes) {
        task->pid = event->task.flags & TASK_TARGET ? event->task.pid : 0;
        if (!task->described_ns || event->kind == EVENT_FORK)
            task->described_ns = max_u64(event->time_ns, 1);
    }
    if (event->kind == EVENT_FORK || event->kind == EVENT_EXEC)
        task->born_ns = max_u64(task->born_ns, event->time_ns);
    if (event->kind == EVENT_EXIT)
        task->exited_ns = max_u64(task->exited_ns, event->time_ns);
    if (event->text && event->time_ns >= task->named_ns) {
        snprintf(task->name, sizeof(task->name), "%s", event->text);
        task->named_ns = event->time_ns;
    }
}

static bool is_gone(const struct history_task *task, uint64_t by_ns)
{
    if (!task->pid)
        return max_u64(task->named_ns, task->exited_ns) <= by_ns;
    return task->exited_ns > task->born_ns && task->exited_ns <= by_ns;
}

static void forget_tasks(struct history *history)
{
    for (size_t i = history->tasks.count; i--;) {
        struct history_task *task = &history->tasks.items[i];
        if (!is_gone(task, history->whole_since_ns))
            continue;
        const uint32_t tid = task->tid;
        *task = history->tasks.items[--history->tasks.count];
        map_set(&history->task_by_tid, task->tid, i + 1);
        map_set(&history->task_by_tid, tid, 0);
    }
}

uint64_t history_forget(struct history *history, uint64_t before_ns, uint64_t limit_bytes)
{
    while (history->oldest &&
           (history->oldest->added_ns < before_ns || history->size_bytes > limit_bytes)) {
        struct block *block = history->oldest;
        history->oldest = block->next;
        history->size_bytes -= block->size_bytes;
        history->whole_since_ns = block->added_ns;
        free(block);
    }
    forget_tasks(history);
    return history->whole_since_ns;
}

void history_replay(const struct history *history, const struct history_sink *sink)
{
    vec_foreach(lasting, &history->lasting)
        sink->add_chunks(sink->events.context, lasting->chunks.items, lasting->chunks.count);
    vec_foreach(task, &history->tasks) {
        const struct event event = {.tid = task->tid,
                                    .cpu = CPU_UNKNOWN,
                                    .kind = EVENT_TASK,
                                    .text = task->name,
                                    .task = {.pid = task->pid, .flags = TASK_TARGET}};
        if (task->pid && task->described_ns <= history->whole_since_ns)
            sink->events.add(sink->events.context, &event);
    }
    for (const struct block *block = history->oldest; block; block = block->next)
        if (block->expand)
            block->expand(block->bytes, block->size_bytes, &sink->events);
        else
            sink->add_chunks(sink->events.context, block->bytes, block->size_bytes);
}
