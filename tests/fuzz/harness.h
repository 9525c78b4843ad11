/* What the fuzz targets share. docs/dev/testing.md is the manual. */
#pragma once

#include "base/buffer.h"

/* libFuzzer's entry points. harness.c has the first, and each target the second. */
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes);

/* A new file in memory, to be read from its start. */
int harness_file(const void *bytes, size_t size_bytes);
/* Reads these bytes as `convert` does, as far as the model. */
void harness_open(const uint8_t *bytes, size_t size_bytes);
/*
 * Does what `convert` does with these bytes, with every writer, and checks the properties of
 * tests/support/properties.h. The bits of `variant` choose among the options.
 */
void harness_convert(const uint8_t *bytes, size_t size_bytes, size_t variant);
