/*
 * The self-test of Intel PT. Each part is recorded, scrubbed into a bundle, and judged from there,
 * so that a replay sees just what the first run saw.
 */
#pragma once

#include "doctor/bundle.h"
#include "doctor/finding.h"
#include "pt/decode.h"

struct pt_test {
    struct bundle *bundle;
    enum pt_decoder decoder;
    const struct finding_sink *sink;
    /* For the findings that are made from the bundle alone. It passes them on to `sink`. */
    const struct finding_sink *public_sink;
};

/* `kernel` says whether BPF works. */
void pt_test_run(const struct pt_test *test, bool kernel);
/* Fails if the bundle cannot be understood. `name` is for messages. */
int pt_test_replay(const struct pt_test *test, const char *name, struct error *error);
