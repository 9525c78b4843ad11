#include "output/fxt/canvas.h"

#include "trace/interrupt.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Above every real and foreign id, and below 2^31. Viewers may show them, so they are round. */
#define UNKNOWN_PID 2000000000U
#define LOST_PID 2001000000U
#define INTERRUPTS_PID 2002000000U
#define NOTES_PID 2003000000U
#define VERDICT_PID 2004000000U
#define NEW_TIDS 2050000000U
#define STALL_TIDS 2100000000U
#define GROUP_TIDS 100000U

static bool first_use(struct canvas *canvas, uint32_t id)
{
    if (map_get(&canvas->named, id))
        return false;
    map_set(&canvas->named, id, true);
    return true;
}

PRINTF_LIKE(4, 5)
static uint32_t made_up(struct canvas *canvas, uint32_t pid, uint32_t offset, const char *format,
                        ...)
{
    if (!first_use(canvas, pid + offset))
        return pid + offset;
    if (first_use(canvas, pid))
        fxt_name_process(canvas->fxt, pid, pid == INTERRUPTS_PID ? "interrupts" : "unknown");
    char name[64];
    va_list args;
    va_start(args, format);
    vsnprintf(name, sizeof(name), format, args);
    va_end(args);
    fxt_name_thread(canvas->fxt, pid, pid + offset, name);
    return pid + offset;
}

const char *canvas_constant(struct canvas *canvas, const char *text)
{
    return string_pool_add(&canvas->constants, text, strlen(text));
}

void canvas_name_tasks(struct canvas *canvas)
{
    vec_foreach(process, &canvas->model->processes)
        if (process->pid)
            fxt_name_process(canvas->fxt, process->pid,
                             process->title ? process->title : process->name);
    vec_foreach(thread, &canvas->model->threads)
        if (thread->tid)
            fxt_name_thread(canvas->fxt, thread->pid, thread->tid, thread->name);
}

uint32_t canvas_unknown_runner(struct canvas *canvas, uint16_t cpu)
{
    return made_up(canvas, UNKNOWN_PID, GROUP_TIDS + cpu, "unknown on CPU %u", cpu);
}

uint32_t canvas_waker(struct canvas *canvas, enum context_kind context, uint16_t number)
{
    if (context == CONTEXT_TASK || context >= CONTEXT_UNKNOWN)
        return made_up(canvas, UNKNOWN_PID, 1, "unknown waker");
    const bool is_numbered = context == CONTEXT_IRQ || context == CONTEXT_SOFTIRQ;
    const uint32_t offset = context * GROUP_TIDS + (is_numbered ? number : 0);
    if (map_get(&canvas->named, INTERRUPTS_PID + offset))
        return INTERRUPTS_PID + offset;
    return made_up(canvas, INTERRUPTS_PID, offset, "%s", interrupt_name(context, number).text);
}

static struct track_ref track_in_group(struct canvas *canvas, uint32_t pid, const char *group,
                                       uint32_t offset, const char *name)
{
    const struct track_ref track = {{.pid = pid}, pid + offset};
    if (first_use(canvas, pid))
        tracks_add_group(canvas->tracks, pid, group);
    if (first_use(canvas, track.id))
        tracks_add(canvas->tracks, track, name);
    return track;
}

struct track_ref canvas_gap_track(struct canvas *canvas, uint16_t cpu, enum lost_kind what)
{
    char name[16] = "any CPU";
    if (cpu != CPU_UNKNOWN)
        snprintf(name, sizeof(name), "CPU %u", cpu);
    return track_in_group(canvas, LOST_PID, "lost data", (what + 1) * GROUP_TIDS + cpu, name);
}

struct track_ref canvas_note_track(struct canvas *canvas, enum note_track track)
{
    return track_in_group(canvas, NOTES_PID, "about this timeline", track + 1,
                          track == NOTE_LEFT_OUT ? "left out" : "no times");
}

/* Viewers sort groups by name, and this one is before the others. */
struct track_ref canvas_verdict_track(struct canvas *canvas, uint32_t number, const char *name)
{
    return track_in_group(canvas, VERDICT_PID, "What was slow, and why", number, name);
}

struct track_ref canvas_new_track(struct canvas *canvas, struct task_id owner, const char *name)
{
    const struct track_ref track = {owner, NEW_TIDS + canvas->new_tracks++};
    tracks_add(canvas->tracks, track, name);
    return track;
}

struct track_ref canvas_trigger_track(struct canvas *canvas, struct task_id thread)
{
    vec_foreach(each, &canvas->model->threads)
        if (!thread.pid && each->is_target)
            thread = (struct task_id){.pid = each->pid};
    return thread.pid ? canvas_new_track(canvas, thread, "trigger")
                      : track_in_group(canvas, NOTES_PID, "about this timeline",
                                       GROUP_TIDS + canvas->new_tracks++, "trigger");
}

struct track_ref canvas_stall_track(struct canvas *canvas, const struct thread *thread)
{
    const struct track_ref track = {{thread->pid, thread->tid},
                                    STALL_TIDS + (uint32_t)(thread - canvas->model->threads.items)};
    if (first_use(canvas, track.id)) {
        char name[128];
        snprintf(name, sizeof(name), "%.64s %u stalls", thread->name, thread->tid);
        tracks_add(canvas->tracks, track, name);
    }
    return track;
}
