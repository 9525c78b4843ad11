/* The text report's other lists. Those with nothing to say write nothing. */
#pragma once

#include "output/text/page.h"

void text_latency(const struct page *page);
void text_outliers(const struct page *page);
void text_probes(const struct page *page);
