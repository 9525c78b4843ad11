/*
 * Go's names and unwind rules are in its file, and symbols/ reads them. This adds what takes a
 * running process: the step from a thread's own stack back to its goroutine's, which BPF sends
 * along.
 */
#include "runtimes/reader.h"

#include "bpf/abi/runtimes.h"
#include "symbols/elf/go_table.h"

#define WORD_BYTES 8
#define TLS_SEARCH_BYTES 96

enum go_landmark {
    GO_SYSTEMSTACK,
    GO_CGO_CALL,
    GO_MORESTACK,
    GO_NANOTIME,
    GO_NOW,
    GO_SCHEDULE, /* all before it change stacks */
    GO_LANDMARKS
};

static const char *const landmark_names[GO_LANDMARKS] = {
    "runtime.systemstack", "runtime.asmcgocall", "runtime.morestack",
    "runtime.nanotime1",   "time.now",           "runtime.schedule"};

struct go_state {
    uint32_t module;
    struct {
        uint64_t offset;
        uint64_t size_bytes;
    } landmarks[GO_LANDMARKS];
    struct go_process process;   /* zero if the code does not tell */
    struct stack_copy goroutine; /* of the stack that is being unwound */
};

static bool recognizes(const struct runtime_file *file)
{
    return elf_is_go(file->elf);
}

/* Of an assembly function and its wrapper, which have one name, the first sets sp. */
static void find_landmarks(struct go_state *go, const struct elf_file *elf,
                           const struct go_table *table)
{
    struct go_function function;
    for (size_t i = 0; i < table->count; i++) {
        if (!go_function_nth(table, i, &function))
            continue;
        for (enum go_landmark mark = 0; mark < GO_LANDMARKS; mark++) {
            const struct code_segment *segment = strcmp(function.name, landmark_names[mark]) == 0
                                                     ? elf_segment_at_address(elf, function.address)
                                                     : NULL;
            if (segment && (mark == GO_SCHEDULE || function.flags & GO_FUNCTION_SETS_SP)) {
                go->landmarks[mark].offset = function.address - segment->address + segment->offset;
                go->landmarks[mark].size_bytes = function.size_bytes;
            }
        }
    }
}

/* From the first instructions of systemstack, which load g. 0 if they are not as expected. */
static int64_t find_g_in_tls(const struct go_state *go, const struct runtime_process *process,
                             const struct runtime_file *file)
{
    const uint64_t offset = go->landmarks[GO_SYSTEMSTACK].offset;
    uint8_t code[TLS_SEARCH_BYTES];
    uint64_t address;
    if (!elf_address_of(file->elf, offset, &address) ||
        !elf_file_read(file->elf, offset, code, sizeof(code)))
        return 0;
    for (size_t at = 0; at + 11 <= sizeof(code); at++) {
        const bool is_direct = memcmp(code + at, "\x64\x48\x8b\x04\x25", 5) == 0;  /* %fs:N */
        const bool reads_next = memcmp(code + at + 7, "\x64\x48\x8b\x01", 4) == 0; /* %fs:(%rcx) */
        int32_t operand;
        memcpy(&operand, code + at + (is_direct ? 5 : 3), sizeof(operand));
        if (is_direct || (reads_next && memcmp(code + at, "\x48\xc7\xc1", 3) == 0))
            return operand;
        /* A library has it in its GOT. */
        if (reads_next && memcmp(code + at, "\x48\x8b\x0d", 3) == 0)
            return (int64_t)target_u64(&process->memory,
                                       file->bias + address + at + 7 + (uint64_t)operand);
    }
    return 0;
}

static enum attach_result attach(struct runtime_process *process, const struct runtime_file *file,
                                 struct error *why)
{
    struct go_table table;
    if (go_table_open(file->elf, &table) != GO_TABLE_READ) {
        error_format(why, "%.64s is not of a known Go version, 1.18 or later", file->name);
        return ATTACH_DECLINED;
    }
    struct go_state *go = process->state = xcalloc(1, sizeof(*go));
    go->module = file->module;
    find_landmarks(go, file->elf, &table);
    go->process.g_in_tls = find_g_in_tls(go, process, file);
    return ATTACH_DONE;
}

static void detach(struct runtime_process *process)
{
    free(process->state);
}

/* GO_LANDMARKS for any other code. */
static enum go_landmark landmark_at(const struct go_state *go, struct location location)
{
    enum go_landmark mark = location.module == go->module ? 0 : GO_LANDMARKS;
    while (mark < GO_LANDMARKS &&
           location.offset - go->landmarks[mark].offset >= go->landmarks[mark].size_bytes)
        mark++;
    return mark;
}

/* Then the thread has moved on from the goroutine that led here. */
static bool has_scheduled(const struct go_state *go, const struct unwind_walk *walk)
{
    for (size_t i = 0; i < walk->count; i++)
        if (landmark_at(go, walk->frames[i]) == GO_SCHEDULE)
            return true;
    return false;
}

/* Moves to the return address at `slot`. False, with nothing changed, if the copy lacks it. */
static bool return_to_goroutine(const struct go_state *go, struct unwind_walk *walk, uint64_t slot,
                                bool has_frame)
{
    struct unwind_state state = {.stack = &go->goroutine};
    uint64_t ip, bp = walk->state.registers.values[UNWIND_BP];
    if (!unwind_read_stack(&state, slot, &ip) ||
        (has_frame && !unwind_read_stack(&state, slot - WORD_BYTES, &bp)))
        return false;
    walk->state.stack = &go->goroutine;
    unwind_move_to(walk, ip, slot + WORD_BYTES, bp);
    return true;
}

static enum step_result step(struct runtime_process *process, const struct thread_stack *stack,
                             struct unwind_walk *walk, const struct unwind_code *code)
{
    struct go_state *go = process->state;
    const enum go_landmark mark = landmark_at(go, code->location);
    if (mark >= GO_SCHEDULE || !code->table || walk->state.stack == &go->goroutine)
        return STEP_DECLINED;
    struct cursor extra = stack->extra;
    struct go_stack head;
    cursor_copy(&extra, &head, sizeof(head));
    go->goroutine =
        (struct stack_copy){.registers = {{[UNWIND_SP] = head.address}, UNWIND_BIT(UNWIND_SP)},
                            .bytes = extra.next,
                            .size_bytes = cursor_left(&extra)};

    /* Up to Go 1.20 some have no frame, and so no rule; the goroutine has saved their sp. */
    const bool has_rule = unwind_table_rule(code->table, code->location.offset);
    bool has_returned;
    uint64_t bp;
    if (mark == GO_MORESTACK)
        has_returned = !walk->was_interrupted && !has_scheduled(go, walk) &&
                       return_to_goroutine(go, walk, head.saved_sp - WORD_BYTES, false);
    else if (has_rule)
        has_returned = unwind_read_register(&walk->state, UNWIND_BP, &bp) &&
                       return_to_goroutine(go, walk, bp + WORD_BYTES, true);
    else
        has_returned =
            !walk->was_interrupted && return_to_goroutine(go, walk, head.saved_sp, false);
    if (!has_returned && (has_rule || (walk->was_interrupted && extra.failed)))
        return STEP_DECLINED;
    unwind_add_frame(walk, code->location);
    return has_returned ? STEP_DONE : STEP_LOST;
}

static void describe_for_bpf(const struct runtime_process *process, struct runtime_program *program)
{
    const struct go_state *go = process->state;
    program->reader = go->process.g_in_tls ? RUNTIME_READER_GO : RUNTIME_READER_NONE;
    program->go = go->process;
}

const struct runtime_reader go_reader = {
    .recognizes = recognizes,
    .is_eager = true,
    .attach = attach,
    .detach = detach,
    .step = step,
    .describe_for_bpf = describe_for_bpf,
};
