/* A line is "STATE;THREAD (TID);CAUSE;OUTERMOST;...;INNERMOST NANOSECONDS". */
#include "output/profile/folded.h"

#include "base/output_file.h"
#include "output/profile/names.h"

#include <inttypes.h>

struct folded_writer {
    FILE *out;
    struct buffer name;
    VEC(const struct function *) frames; /* innermost first */
};

/* A semicolon would split the frame, and a number after its last space be taken for a count. */
static void put_frame(struct folded_writer *writer, const char *name)
{
    writer->name.count = 0;
    buffer_escaped(&writer->name, name);
    const char *text = (const char *)writer->name.items;
    fputc(';', writer->out);
    for (; *text; text++) {
        if (*text == ';' || (*text == ' ' && !text[1 + strspn(text + 1, "0123456789.")]))
            fprintf(writer->out, "\\x%02x", (uint8_t)*text);
        else
            fputc(*text, writer->out);
    }
}

static void put_stack(struct folded_writer *writer, const struct stack *stack)
{
    for (; stack; stack = stack->caller)
        *vec_add(&writer->frames) = stack->function;
    while (writer->frames.count) {
        const struct function *function = writer->frames.items[--writer->frames.count];
        put_frame(writer, function->name);
        if (function->flags & FUNCTION_KERNEL)
            fputs("_[k]", writer->out);
    }
}

static void put_entry(struct folded_writer *writer, const struct profile_entry *entry)
{
    fputs(entry->is_on_cpu ? "cpu" : entry->is_idle ? "idle" : "waiting", writer->out);
    put_frame(writer, entry->thread->task.name);
    fprintf(writer->out, " (%" PRIu32 ")", entry->thread->task.tid);
    if (!entry->is_on_cpu && !entry->is_idle)
        put_frame(writer, entry->cause);
    if (entry->is_inferred)
        put_frame(writer, "[inferred]");
    put_stack(writer, entry->stack);
    put_stack(writer, entry->kernel_stack);
    fprintf(writer->out, " %" PRIu64 "\n", entry->time_ns);
}

int folded_write(FILE *out, const char *name, const struct report *report, struct error *error)
{
    struct folded_writer writer = {.out = out};
    vec_foreach(entry, &report->profile.entries)
        put_entry(&writer, entry);
    vec_fini(&writer.name);
    vec_fini(&writer.frames);
    return flush_stream(out, name, error);
}
