/* The parts of the text report that are about stalls. Those with nothing to say write nothing. */
#pragma once

#include "output/text/page.h"

void text_verdict(const struct page *page);
void text_causes(const struct page *page);
/* One entry; `others` is the number of stalls like it. */
void text_stall(const struct page *page, const struct explanation *explanation, uint64_t others);
void text_worst_stalls(const struct page *page);
