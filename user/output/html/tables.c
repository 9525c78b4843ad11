#include "output/html/tables.h"

#include "base/function_name.h"
#include "report/phrase.h"

#include <inttypes.h>
#include <string.h>

#define NAME_COLUMNS 160
#define FILE_COLUMNS 80
/* Of the rows of the tables, with their brackets and commas. */
#define FRAME_BYTES 24
#define STACK_BYTES 14

static size_t escaped_bytes(const char *text)
{
    size_t size_bytes = strlen("\"\",");
    for (; *text; text++)
        size_bytes += *text == '<' ? strlen("\\u003c") : *text == '"' || *text == '\\' ? 2 : 1;
    return size_bytes;
}

uint32_t html_text(struct html_writer *writer, const char *text)
{
    if (!text || !*text)
        return 0;
    text = string_pool_add(&writer->pool, text, strlen(text));
    if (!map_get(&writer->text_ids, (uintptr_t)text)) {
        *vec_add(&writer->texts) = text;
        map_set(&writer->text_ids, (uintptr_t)text, writer->texts.count);
        writer->size_bytes += escaped_bytes(text);
    }
    return (uint32_t)map_get(&writer->text_ids, (uintptr_t)text);
}

uint32_t html_task(struct html_writer *writer, struct report_task task)
{
    struct phrase label = {0};
    if (task.name)
        phrase_task(&label, task);
    return html_text(writer, label.text);
}

static uint32_t add_frame(struct html_writer *writer, struct html_frame frame)
{
    const uint64_t key = hash_bytes(&frame, sizeof(frame));
    if (!map_get(&writer->frame_ids, key)) {
        *vec_add(&writer->frames) = frame;
        map_set(&writer->frame_ids, key, writer->frames.count);
        writer->size_bytes += FRAME_BYTES;
    }
    return (uint32_t)map_get(&writer->frame_ids, key);
}

uint32_t html_named_frame(struct html_writer *writer, enum html_frame_kind kind, const char *name)
{
    return add_frame(writer, (struct html_frame){.kind = kind, .name = html_text(writer, name)});
}

uint32_t html_function_frame(struct html_writer *writer, const struct function *function)
{
    if (!profile_is_function(function))
        return html_named_frame(writer, HTML_FRAME_REST, function->name);
    struct phrase source = {0};
    if (function->file)
        phrase_path(&source, function->file, FILE_COLUMNS);
    if (function->file && function->line)
        phrase_add(&source, ":%" PRIu32, function->line);
    struct html_frame frame = {.kind = function->flags & FUNCTION_KERNEL    ? HTML_FRAME_KERNEL
                                       : function->flags & FUNCTION_MANAGED ? HTML_FRAME_MANAGED
                                                                            : HTML_FRAME_USER};
    frame.name = html_text(writer, text_function(function->name, NAME_COLUMNS).text);
    frame.module = html_text(writer, text_name(function->module, FILE_COLUMNS).text);
    frame.source = html_text(writer, source.text);
    return add_frame(writer, frame);
}

/* Inner frames come first, so each learns its caller's index after it has its own. */
uint32_t html_stack(struct html_writer *writer, const struct stack *stack)
{
    if (writer->size_bytes > writer->stack_limit_bytes)
        return (uint32_t)map_get(&writer->stack_ids, (uintptr_t)stack);
    for (const struct stack *frame = stack; frame && !map_get(&writer->stack_ids, (uintptr_t)frame);
         frame = frame->caller) {
        const uint32_t function = html_function_frame(writer, frame->function);
        const uint64_t known = map_get(&writer->stack_ids, (uintptr_t)frame->caller);
        const uint64_t caller = known || !frame->caller ? known : writer->stacks.count + 2;
        *vec_add(&writer->stacks) = (struct html_stack){function, (uint32_t)caller};
        map_set(&writer->stack_ids, (uintptr_t)frame, writer->stacks.count);
        writer->size_bytes += STACK_BYTES;
    }
    return (uint32_t)map_get(&writer->stack_ids, (uintptr_t)stack);
}

void html_put_number(struct html_writer *writer, const char *key, uint64_t value)
{
    json_uint(writer->json, key, value);
    writer->size_bytes += key ? strlen(key) + strlen("\"\":0,") : strlen("0,");
    while (value /= 10)
        writer->size_bytes++;
}

void html_put_text(struct html_writer *writer, const char *key, const char *text)
{
    html_put_number(writer, key, html_text(writer, text));
}

void html_put_moment(struct html_writer *writer, const char *key, uint64_t at_ns)
{
    html_put_number(writer, key, sub_or_zero(at_ns, writer->report->window.start_ns));
}

void html_put_row(struct html_writer *writer, const uint64_t *values, size_t count)
{
    json_open_array(writer->json, NULL);
    for (size_t i = 0; i < count; i++)
        html_put_number(writer, NULL, values[i]);
    json_close_array(writer->json);
    writer->size_bytes += strlen("[]");
}

void html_finish(struct html_writer *writer)
{
    struct json *json = writer->json;
    json_open_array(json, "texts");
    json_string(json, NULL, "");
    vec_foreach(text, &writer->texts)
        json_string(json, NULL, *text);
    json_close_array(json);
    json_open_array(json, "frames");
    json_null(json, NULL);
    vec_foreach(frame, &writer->frames)
        HTML_PUT_ROW(writer, frame->kind, frame->name, frame->module, frame->source);
    json_close_array(json);
    json_open_array(json, "stacks");
    json_null(json, NULL);
    vec_foreach(stack, &writer->stacks)
        HTML_PUT_ROW(writer, stack->frame, stack->caller);
    json_close_array(json);

    string_pool_fini(&writer->pool);
    vec_fini(&writer->texts);
    vec_fini(&writer->frames);
    vec_fini(&writer->stacks);
    map_fini(&writer->text_ids);
    map_fini(&writer->frame_ids);
    map_fini(&writer->stack_ids);
}
