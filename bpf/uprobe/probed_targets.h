/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Tells the targets from other processes, which may trap on the same breakpoints. */
#pragma once

#include "bpf/lib/visible_ids.h"

#include "bpf/abi/probed_targets.h"

/* The current process's pid if it is a target, else 0. Call it once for each hit. */
extern __u32 trapped_target(void);
