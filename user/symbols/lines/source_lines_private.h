/* What source_search.c uses of source_lines.c. Private to symbols/. */
#pragma once

#include "symbols/lines/source_lines.h"

#include <elfutils/libdw.h>

Dwarf *source_lines_dwarf(const struct source_lines *lines);
/* NULL if unknown. */
const char *source_lines_declared_file(Dwarf_Die *function);
