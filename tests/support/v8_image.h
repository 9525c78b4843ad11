/*
 * A made-up V8 process in a few KiB, for tests and as the fuzzer's seed. Its thread runs `inner`,
 * inlined into `outer`, which an anonymous function called from baseline code.
 */
#pragma once

#include "base/buffer.h"
#include "runtimes/v8/steps.h"

#define V8_IMAGE_VERSIONS 5

/* All but `bytes` say where tests may change it. */
struct v8_image {
    struct buffer bytes;   /* the version, the registers, the stack and then the heap */
    uint64_t closures[2];  /* outer's and its caller's; these fields hold their functions */
    uint64_t spare_shared; /* a function that is not running */
    uint64_t optimization_id;
    uint64_t optimized_shared;
};

struct v8_image v8_image_build(uint8_t version);
void v8_image_set(struct v8_image *image, uint64_t address, uint64_t word);

/* `bytes` and `names` are borrowed. */
void v8_image_attach(struct v8_stepper *stepper, struct buffer *bytes, struct managed_names *names);
/* Gives the number of frames. `stack` is an image too, as it was at `time_ns`. */
size_t v8_image_unwind(struct v8_stepper *stepper, const struct buffer *stack, uint64_t time_ns,
                       struct location *frames, size_t capacity);
