/* Critical paths, as slices on tracks of their process and as flows through the threads on them. */
#pragma once

#include "output/fxt/canvas.h"
#include "report/phrase.h"
#include "report/report.h"

void draw_paths(struct canvas *canvas, const struct report *report, uint64_t limit_rows);
/* A slice named like "lock_wait (timer): postgres (83) in pg_sleep". */
void draw_step(struct canvas *canvas, struct track_ref track, const char *category,
               const struct report_step *step, struct window shown);

/* Arguments for the next event: a thread and its stack; a finding's thread, length and lines. */
void add_place_args(struct canvas *canvas, struct report_task task,
                    const struct report_place *place);
void add_finding_args(struct canvas *canvas, const struct finding *finding);
