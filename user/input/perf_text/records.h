/* The PERF_RECORD_ lines that perf script's --show-*-events options add. */
#pragma once

#include "input/import/tracepoints.h"
#include "input/perf_text/syntax.h"

/* `record` is what follows "PERF_RECORD_". False if it is malformed; other types are ignored. */
bool text_add_record(struct tracepoint_feed *feed, const struct text_header *header,
                     struct text_span record);
