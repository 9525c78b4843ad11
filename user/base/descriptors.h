/* This process's table of file descriptors. */
#pragma once

#include "base/util.h"

/*
 * Fills those of stdin, stdout and stderr that are closed, so that no file of ours gets their
 * numbers. Using them still fails, and a launched command still finds them closed.
 */
void descriptors_reserve_standard(void);
/* Raises the soft limit to the hard one. False if there was nothing to gain. */
bool descriptors_raise_limit(void);
/* Whether `fd` is among the last few that we may have, which are left for binaries and outputs. */
bool descriptor_is_spare(int fd);
