/* Each stall as a slice on a track beside its thread, with a flow from its main culprit. */
#pragma once

#include "analysis/report.h"
#include "output/fxt/canvas.h"

void draw_stalls(struct canvas *canvas, const struct report *report);
