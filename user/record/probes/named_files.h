/*
 * Guesses what a launched command will go on to run, as `sh -c` or a start script does, so that
 * breakpoints can be there first. A wrong guess is harmless, and nothing is executed.
 */
#pragma once

#include "base/vec.h"

struct named_files {
    VEC(char *) paths; /* of ELF files; owned */
};

/* Adds the programs that the arguments and shell scripts name, and the libraries those ask for. */
void named_files_find(struct named_files *files, const char *program, char *const *argv);
void named_files_fini(struct named_files *files);
