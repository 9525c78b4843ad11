/* The text report's sums. Those with nothing to say write nothing. */
#pragma once

#include "output/text/page.h"

void text_causes(const struct page *page);
void text_latency(const struct page *page);
void text_services(const struct page *page);
void text_threads(const struct page *page);
