/* Asks the kernel who has a file mapped, in any PID namespace. Nothing of theirs is read. */
#pragma once

#include "base/util.h"

struct uprobe_bpf;

/* Whether it is certain that breakpoints for all users of the file would reach only targets. */
bool file_has_only_targets(struct uprobe_bpf *skeleton, int file_fd);
