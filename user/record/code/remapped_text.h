/*
 * Loaders of huge pages copy a file's code to anonymous memory at the same addresses. Such memory
 * is recognised by where it lies, without being read, and then counts as the file.
 */
#pragma once

#include "record/code/process_files.h"

/*
 * Turns an anonymous mapping into one of `neighbour`'s file if it lies where that file, loaded as
 * `neighbour` shows, has its code. It then borrows the path. `neighbour` need not be executable.
 */
bool remapped_text_adopt(struct code_mapping *anonymous, const struct code_mapping *neighbour,
                         bool neighbour_is_code);
/* Whether an anonymous mapping that has replaced code of `file` holds a copy of that code. */
bool remapped_text_replaces(const struct code_mapping *anonymous, const struct elf_file *file);
