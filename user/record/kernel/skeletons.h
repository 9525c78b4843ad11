/* The generated skeletons, for the files that open or destroy one. */
#pragma once

#include "bpf/abi/code_triggers.h"
#include "bpf/abi/probed_targets.h"

/* The static analyser takes it that a system library frees nothing. */
#ifdef __clang_analyzer__
#include <bpf/libbpf.h>
#define bpf_object__destroy_skeleton free
#endif
#include <kernel.skel.h>
#include <uprobe.skel.h>
