/* PT and the code that it follows, through both engines and the call builder. A tick is 1 ns. */
#include "tests/fuzz/harness.h"

#include "base/cursor.h"
#include "symbols/module_private.h"
#include "tests/fuzz/pt_input.h"
#include "tests/support/events.h"
#include "tests/support/properties.h"

#include <sys/syscall.h>

#define END_NS 100000
enum {
    A = 7,
    B = 8,
    OTHER = 9
};
enum {
    PROGRAM = 1,
    KERNEL = 2
};

static struct model *scene(void)
{
    return MODEL(
        1, END_NS, ev_target(0, A, A, "a"), ev_target(0, A, B, "b"),
        ev_task(0, OTHER, OTHER, "other"), ev_map(0, A, PT_INPUT_USER_ADDRESS, 0x1000, 0, PROGRAM),
        ev_switch(1, 0, 0, THREAD_RUNNABLE, A), ev_switch(1, 1, 0, THREAD_RUNNABLE, B),
        ev_enter(300, 0, A, SYS_read, 0), ev_return(400, 0, A, SYS_read, 0),
        ev_switch(1000, 0, A, THREAD_RUNNABLE, OTHER), ev_switch(1500, 1, B, THREAD_SLEEPING, A),
        ev_switch(2000, 0, OTHER, THREAD_SLEEPING, B), ev_enter(2500, 0, B, SYS_rt_sigreturn, 0),
        ev_return(2600, 0, B, UINT32_MAX, 0),
        ev_map(3000, A, PT_INPUT_USER_ADDRESS + 32, 64, 0, PROGRAM), ev_lost(4000, 0, 500, 1),
        ev_switch(5000, 0, OTHER, THREAD_SLEEPING, B), ev_exec(9000, 1, A, A, "next"));
}

/* The names are some that the call builder treats in a way of its own. */
static void add_module(struct module_set *modules, enum module_kind kind, uint64_t offset,
                       const struct pt_input *input)
{
    static const char *const names[PT_INPUT_FUNCTIONS] = {
        "main", "work", "leaf", "longjmp", "swapcontext", "_Unwind_RaiseException", "work", "stub"};
    static const uint32_t flags[PT_INPUT_FUNCTIONS] = {[6] = SYMBOL_COLD, [7] = SYMBOL_PLT};
    struct module *module = module_set_get(
        modules, module_set_add(modules, &(struct module_identity){.kind = kind, .path = "code"}));
    module->has_all_symbols = true;
    const char *const second = kind == MODULE_KERNEL ? "__switch_to" : names[1];
    for (size_t i = 0; i < PT_INPUT_FUNCTIONS; i++) {
        const uint64_t start = offset + i * PT_INPUT_FUNCTION_BYTES;
        *vec_add(&module->saved.symbols) = (struct symbol){
            start, start + PT_INPUT_FUNCTION_BYTES, i == 1 ? second : names[i], .flags = flags[i]};
    }
    *vec_add(&module->code) = (struct saved_code){.offset = offset};
    buffer_bytes(&module->code.items->bytes, input->code, sizeof(input->code));
}

/* Each piece gets memory of its own, so that a read past its end shows. */
static void add_piece(struct pt_data *pt, const struct pt_input *input, struct cursor bytes)
{
    const size_t index = pt->pieces.count, size_bytes = cursor_left(&bytes);
    const bool is_per_thread = input->flags & PT_INPUT_PER_THREAD;
    const bool is_second_ring = index && input->flags & PT_INPUT_SECOND_RING;
    uint8_t *copy = xmalloc(size_bytes);
    cursor_copy(&bytes, copy, size_bytes);
    *vec_add(&pt->pieces) = (struct pt_piece){.bytes = copy,
                                              .size_bytes = size_bytes,
                                              .reference_tsc = END_NS,
                                              .tid = is_per_thread ? A + is_second_ring : 0,
                                              .cpu = is_per_thread ? CPU_UNKNOWN : is_second_ring,
                                              .flags = input->piece_flags[index]};
}

static struct pt_data pt_of(const struct pt_input *input, struct cursor bytes)
{
    struct pt_data pt = {.setup = {.config = input->config,
                                   .family = 6,
                                   .model = input->cpu_model,
                                   .max_nonturbo_ratio = input->max_nonturbo_ratio,
                                   .tsc_art_numerator = input->tsc_art_ratio,
                                   .tsc_art_denominator = 2,
                                   .user = !(input->flags & PT_INPUT_NO_USER),
                                   .kernel = input->flags & PT_INPUT_KERNEL,
                                   .snapshot = input->flags & PT_INPUT_SNAPSHOT}};
    clock_map_add(&pt.clock, (struct clock_pair){1, 1});
    clock_map_add(&pt.clock, (struct clock_pair){1 + (1 << 30), 1 + (1 << 30)});
    add_piece(&pt, input,
              cursor_take(&bytes, min_u64(input->first_piece_bytes, cursor_left(&bytes))));
    add_piece(&pt, input, bytes);
    return pt;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    static struct model *model;
    static const struct pt_window window = {500, 1200};
    if (!model)
        model = scene();
    struct cursor bytes = cursor_over(data, size_bytes);
    struct pt_input input;
    cursor_copy(&bytes, &input, sizeof(input));
    if (bytes.failed)
        return 0;

    struct pt_data pt = pt_of(&input, bytes);
    struct span_inputs inputs = {model, .functions = function_table_new(), .pt = &pt,
                                 .pt_options.jobs = 1};
    inputs.modules = module_set_new(inputs.functions, NULL);
    add_module(inputs.modules, MODULE_FILE, 0, &input);
    add_module(inputs.modules, MODULE_KERNEL, PT_INPUT_KERNEL_ADDRESS, &input);
    if (input.flags & PT_INPUT_WINDOW)
        inputs.pt_options = (struct decode_options){.jobs = 1, &window, 1, .margin_bytes = 16};
    assert_spans_nest(&inputs);
    inputs.pt_options.decoder = PT_DECODER_LIBIPT;
    assert_spans_nest(&inputs);

    module_set_free(inputs.modules);
    function_table_free(inputs.functions);
    vec_foreach(piece, &pt.pieces)
        free((void *)piece->bytes);
    vec_fini(&pt.pieces);
    clock_map_fini(&pt.clock);
    return 0;
}
