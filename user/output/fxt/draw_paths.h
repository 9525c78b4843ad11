/* Critical paths, as slices on tracks of their process and as flows through the threads on them. */
#pragma once

#include "output/fxt/canvas.h"
#include "report/report.h"

void draw_paths(struct canvas *canvas, const struct report *report, uint64_t limit_rows);
