#include "output/fxt/canvas.h"

#include "trace/interrupt.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Above every real and foreign id, and below 2^31. Viewers show them, so they are round. */
#define UNKNOWN_PID 2000000000U
#define LOST_PID 2001000000U
#define INTERRUPTS_PID 2002000000U
#define NOTES_PID 2003000000U
#define PATH_TIDS 2050000000U
#define TRIGGER_TID 2099999999U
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
        fxt_name_process(canvas->fxt, pid,
                         pid == INTERRUPTS_PID ? "interrupts"
                         : pid == LOST_PID     ? "lost data"
                         : pid == NOTES_PID    ? "about this timeline"
                                               : "unknown");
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

fxt_thread canvas_gap_track(struct canvas *canvas, uint16_t cpu, enum lost_kind what)
{
    const uint32_t offset = (what + 1) * GROUP_TIDS + cpu;
    const uint32_t tid = cpu == CPU_UNKNOWN ? made_up(canvas, LOST_PID, offset, "any CPU")
                                            : made_up(canvas, LOST_PID, offset, "CPU %u", cpu);
    return fxt_thread_ref(canvas->fxt, LOST_PID, tid);
}

fxt_thread canvas_note_track(struct canvas *canvas, enum note_track track)
{
    const char *name = track == NOTE_LEFT_OUT ? "left out" : "no times";
    return fxt_thread_ref(canvas->fxt, NOTES_PID,
                          made_up(canvas, NOTES_PID, track + 1, "%s", name));
}

fxt_thread canvas_trigger_track(struct canvas *canvas, uint32_t pid)
{
    vec_foreach(thread, &canvas->model->threads)
        pid = !pid && thread->is_target ? thread->pid : pid;
    pid = pid ? pid : UNKNOWN_PID;
    if (first_use(canvas, TRIGGER_TID))
        fxt_name_thread(canvas->fxt, pid, TRIGGER_TID, "trigger");
    return fxt_thread_ref(canvas->fxt, pid, TRIGGER_TID);
}

uint32_t canvas_new_path_track(struct canvas *canvas, uint32_t pid, const char *name)
{
    const uint32_t tid = PATH_TIDS + canvas->path_tracks++;
    fxt_name_thread(canvas->fxt, pid, tid, name);
    return tid;
}

fxt_thread canvas_stall_track(struct canvas *canvas, const struct thread *thread)
{
    const uint32_t tid = STALL_TIDS + (uint32_t)(thread - canvas->model->threads.items);
    if (first_use(canvas, tid)) {
        char name[128];
        snprintf(name, sizeof(name), "%.64s %u stalls", thread->name, thread->tid);
        fxt_name_thread(canvas->fxt, thread->pid, tid, name);
    }
    return fxt_thread_ref(canvas->fxt, thread->pid, tid);
}
