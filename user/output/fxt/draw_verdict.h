/*
 * The group of tracks that comes first: the verdict's sentences, and its finding with a track for
 * each thread that had a part in it.
 */
#pragma once

#include "output/fxt/canvas.h"
#include "report/report.h"

/* Also raises the threads of the report's findings, and notes the view that a viewer opens on. */
void draw_verdict(struct canvas *canvas, const struct report *report, uint64_t limit_rows);
