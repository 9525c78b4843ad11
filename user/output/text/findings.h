/* The text report's lists of findings. Those with nothing to say write nothing. */
#pragma once

#include "output/text/page.h"

void text_triggers(const struct page *page);
void text_worst_stalls(const struct page *page);
void text_runs(const struct page *page);
void text_unusual_waits(const struct page *page);
void text_probes(const struct page *page);
