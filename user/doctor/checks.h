/* What works on this machine, and how to get the rest. */
#pragma once

#include "doctor/pt_test.h"

#define REPORT_FILE "report.txt"

/* Fills the bundle: REPORT_FILE, and the PT self-test's recordings if that can run. */
void checks_run(const char *version, enum pt_decoder decoder, struct bundle *bundle,
                const struct finding_sink *sink);
