/* Launches a workload that makes known syscalls, records it with BPF, and counts them. */
#pragma once

#include "doctor/finding.h"

enum verdict bpf_test_run(const struct finding_sink *sink);
/* What this program does when KNOWN_CALLS_COMMAND is its only argument. */
_Noreturn void bpf_test_workload(void);
