/* Stalls and triggers, as slices on tracks beside their threads. */
#pragma once

#include "output/fxt/canvas.h"
#include "report/report.h"

/* With a flow from its main culprit. `flow` is a number that no other flow has. */
void draw_stall(struct canvas *canvas, const struct thread *thread, const struct finding *stall,
                uint64_t flow);
void draw_triggers(struct canvas *canvas, const struct report *report);
