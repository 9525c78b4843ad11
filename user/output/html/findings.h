/* The page's lists: requests, stalls and the rest, each over time and with its findings. */
#pragma once

#include "output/html/tables.h"

/*
 * Writes `lists` and `details`. Every finding has its words; those of the first ranks also have
 * their paths and stacks, until the data reaches `limit_bytes`.
 */
void html_put_findings(struct html_writer *writer, size_t limit_bytes);
/* An array of its thread, that share, its priority and its place. */
void html_put_culprit(struct html_writer *writer, const struct report_culprit *culprit,
                      uint64_t share_ns);
