/* Finds the unwind information of a file. A reader is empty where there is none. */
#pragma once

#include "symbols/elf/eh_frame.h"
#include "symbols/elf/file.h"

/* It reads the file's own memory or, in a file without section headers, a copy in `memory`. */
struct eh_frame_reader elf_eh_frame(const struct elf_file *file, struct arena *memory);
/* Valid as long as the file. */
struct eh_frame_reader elf_debug_frame(const struct elf_file *file);
