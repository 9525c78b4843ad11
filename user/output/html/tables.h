/*
 * The texts, frames and stacks of the report's page. Each is written once, at the end, and goes by
 * its index elsewhere; index 0 stands for none. pages/report/data.js reads them back.
 */
#pragma once

#include "output/json/json.h"
#include "report/report.h"

enum html_frame_kind {
    HTML_FRAME_USER,
    HTML_FRAME_KERNEL,
    HTML_FRAME_MANAGED,
    HTML_FRAME_THREAD,
    HTML_FRAME_CAUSE,
    HTML_FRAME_REST, /* for what has no stack, or is too small to keep */
};

struct html_frame {
    uint32_t kind; /* enum html_frame_kind; the others are texts */
    uint32_t name;
    uint32_t module;
    uint32_t source;
};

struct html_stack {
    uint32_t frame;
    uint32_t caller;
};

/* Starts as {.json = ..., .report = ...}. */
struct html_writer {
    struct json *json;
    const struct report *report;
    size_t size_bytes;        /* of the data so far, tables included; an estimate from above */
    size_t stack_limit_bytes; /* no stack is added while the size is above it */

    struct string_pool pool;
    VEC(const char *) texts;
    VEC(struct html_frame) frames;
    VEC(struct html_stack) stacks;
    struct map text_ids;
    struct map frame_ids;
    struct map stack_ids;
};

uint32_t html_text(struct html_writer *writer, const char *text);
/* The text "worker (12)". */
uint32_t html_task(struct html_writer *writer, struct report_task task);
uint32_t html_named_frame(struct html_writer *writer, enum html_frame_kind kind, const char *name);
uint32_t html_function_frame(struct html_writer *writer, const struct function *function);
/* Gives 0 for a new one, too, once stack_limit_bytes is reached. */
uint32_t html_stack(struct html_writer *writer, const struct stack *stack);

/* Each writes a value, and counts its size. `key` is NULL within an array. */
void html_put_number(struct html_writer *writer, const char *key, uint64_t value);
void html_put_text(struct html_writer *writer, const char *key, const char *text);
/* As a time since the recording's start. */
void html_put_moment(struct html_writer *writer, const char *key, uint64_t at_ns);
void html_put_row(struct html_writer *writer, const uint64_t *values, size_t count);
#define HTML_PUT_ROW(writer, ...)                         \
    html_put_row(writer, (const uint64_t[]){__VA_ARGS__}, \
                 sizeof((uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))

/* Writes the tables, and frees them. */
void html_finish(struct html_writer *writer);
