/* The text report's lists of findings. Those with nothing to say write nothing. */
#pragma once

#include "output/text/page.h"

void text_triggers(const struct page *page);
void text_worst_stalls(const struct page *page);
void text_runs(const struct page *page);
void text_unusual_waits(const struct page *page);
void text_probes(const struct page *page);

/* "30.4 ms  worker (7012) at +1.204 s, 5 like it   remark", and its lines. */
void text_finding(const struct page *page, const struct finding *finding, uint64_t alike);
/* For the lists other than that of stalls. */
size_t text_short_list_length(const struct page *page);
