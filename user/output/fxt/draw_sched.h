/* CPU tracks, thread states and wakers. A file holds one encoding, or its rows would double. */
#pragma once

#include "base/error.h"
#include "output/fxt/canvas.h"

/* As ftrace events, in Perfetto's protobuf inside blob records. */
void draw_sched_perfetto(struct canvas *canvas, const struct progress *progress);
/* As FXT's own switch and wake-up records. */
void draw_sched_native(struct canvas *canvas, const struct progress *progress);
