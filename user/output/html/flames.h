/* The report's profiles as trees of frames, for the page's flame graphs. */
#pragma once

#include "output/html/tables.h"

/* Writes `flames`. The narrowest frames are summed up, so that the data ends near `limit_bytes`. */
void html_put_flames(struct html_writer *writer, size_t limit_bytes);
