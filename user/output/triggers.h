/* The flight recorder's triggers, in each of the three outputs. */
#pragma once

#include "output/fxt/canvas.h"
#include "output/json/json.h"
#include "output/text/page.h"

void text_triggers(const struct page *page);
void json_triggers(struct json *json, const struct report *report);
void draw_triggers(struct canvas *canvas, const struct report *report);
