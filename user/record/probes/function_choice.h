/* Lets the user pick one of the target's functions with fzf. */
#pragma once

#include "record/probes/files.h"

/* Gives its demangled name, which the caller frees. */
int function_choose(const struct probe_files *files, char **name, struct error *error);
