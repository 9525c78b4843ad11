/* Stalls and triggers, as slices on tracks beside their threads. */
#pragma once

#include "output/fxt/canvas.h"
#include "report/report.h"

/* With a flow from its main culprit. */
void draw_stall(struct canvas *canvas, const struct thread *thread, const struct finding *stall);
void draw_triggers(struct canvas *canvas, const struct report *report);
