/* The PERF_RECORD_ lines that perf script's --show-*-events options add. */
#pragma once

#include "input/import/import.h"
#include "input/perf_text/syntax.h"

/* `text` is what follows "PERF_RECORD_". False if it is malformed; other types are ignored. */
bool text_add_record(struct import *import, const struct text_header *header,
                     struct text_span text);
