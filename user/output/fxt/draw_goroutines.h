/* The probed calls of goroutines. They overlap freely, so each process gets tracks for them. */
#pragma once

#include "output/fxt/canvas.h"

struct goroutine_track {
    struct track_ref track;
    uint64_t taken_until_ns;
};

/* Kept from one model to the next. Zero-initialised is empty. */
struct goroutine_tracks {
    VEC(struct goroutine_track);
};

/* Draws those that the canvas's model owns. */
void draw_goroutine_calls(struct canvas *canvas, struct goroutine_tracks *tracks);
