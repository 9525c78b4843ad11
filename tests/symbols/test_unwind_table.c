/* The rules of real files, against libdw's reading of them. */
#include "symbols/unwind/table.h"

#include "symbols/unwind/frame_program.h"
#include "tests/support/unit.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <link.h>

#define ADDRESSES_PER_SEGMENT 40000

static void assert_same_cfa(const struct value_rule *ours, Dwarf_Frame *frame)
{
    Dwarf_Op *ops;
    size_t count;
    if (dwarf_frame_cfa(frame, &ops, &count)) /* it allows no register after an expression */
        return;
    const bool is_register = count == 1 && ops->atom == DW_OP_bregx;
    assert_int_equal(ours->kind, is_register ? VALUE_REGISTER : VALUE_EXPRESSION);
    assert_int_equal(is_register ? ours->base : ours->expression[0],
                     is_register ? ops->number : ops->atom);
    if (is_register)
        assert_int_equal(ours->offset, ops->number2);
}

/* libdw gives every rule as an expression. */
static void assert_same_register(const struct frame_rule *rule, Dwarf_Frame *frame, uint8_t target)
{
    struct value_rule ours = {0};
    for (size_t i = 0; i < rule->count; i++)
        if (rule->registers[i].target == target)
            ours = rule->registers[i];
    Dwarf_Op room[3];
    Dwarf_Op *ops;
    size_t count;
    assert_int_equal(dwarf_frame_register(frame, target, room, &ops, &count), 0);
    const bool is_value = count && ops[count - 1].atom == DW_OP_stack_value;
    const size_t length = count - is_value;
    if (!count || (target == UNWIND_SP && is_value && length == 1)) {
        assert_int_equal(ours.kind, VALUE_NONE);
    } else if (ops->atom == DW_OP_regx) {
        assert_int_equal(ours.kind, VALUE_REGISTER);
        assert_int_equal(ours.base, ops->number);
    } else if (length == 1 || (length == 2 && ops[1].atom == DW_OP_plus_uconst)) {
        assert_int_equal(ours.kind, is_value ? VALUE_CFA : VALUE_SAVED_AT_CFA);
        assert_int_equal(ours.offset, length == 2 ? ops[1].number : 0);
    } else {
        assert_int_equal(ours.kind, is_value ? VALUE_EXPRESSION : VALUE_SAVED_AT_ADDRESS);
        assert_true(ours.expression && ours.expression[0] == ops[1].atom);
    }
}

static bool compare_at(struct unwind_table *table, Dwarf_CFI *cfi, uint64_t offset,
                       uint64_t address)
{
    const struct frame_rule *rule = unwind_table_rule(table, offset);
    Dwarf_Frame *frame = NULL;
    assert_int_equal(rule != NULL, dwarf_cfi_addrframe(cfi, address, &frame) == 0);
    if (!rule)
        return false;
    bool is_signal_frame;
    dwarf_frame_info(frame, NULL, NULL, &is_signal_frame);
    assert_int_equal(rule->is_signal_frame, is_signal_frame);
    assert_same_cfa(&rule->cfa, frame);
    for (uint32_t target = 0; target < UNWIND_REGISTERS; target++)
        assert_same_register(rule, frame, (uint8_t)target);
    free(frame);
    return true;
}

/* `ours` may be another form of `file`. */
static void compare_files(const struct elf_file *ours, const struct elf_file *file)
{
    struct unwind_table *table = unwind_table_new(ours);
    Dwarf_CFI *cfi = dwarf_getcfi_elf(file->elf);
    assert_non_null(cfi);
    size_t found = 0;
    vec_foreach(code, &file->segments)
        for (uint64_t at = 0; at < code->size_bytes;
             at += 1 + code->size_bytes / ADDRESSES_PER_SEGMENT)
            found += compare_at(table, cfi, code->offset + at, code->address + at);
    assert_true(found > 100);
    dwarf_cfi_end(cfi);
    unwind_table_free(table);
}

static int compare_loaded(struct dl_phdr_info *loaded, size_t size_bytes, void *count)
{
    (void)size_bytes;
    const char *path = *loaded->dlpi_name ? loaded->dlpi_name : "/proc/self/exe";
    struct elf_file *file =
        *path == '/' ? elf_file_open(open(path, O_RDONLY | O_CLOEXEC)) : elf_file_own_vdso();
    assert_non_null(file);
    compare_files(file, file);
    elf_file_close(file);
    ++*(size_t *)count;
    return 0;
}

static void every_loaded_file_has_the_rules_that_libdw_finds(void **state)
{
    (void)state;
    size_t count = 0;
    dl_iterate_phdr(compare_loaded, &count);
    assert_true(count >= 4);
}

static void so_has_a_file_without_section_headers(void **state)
{
    (void)state;
    struct elf_file *file = elf_file_open(open("/proc/self/exe", O_RDONLY | O_CLOEXEC));
    Elf64_Ehdr *image = xmalloc(file->size_bytes);
    assert_true(elf_file_read(file, 0, image, file->size_bytes));
    image->e_shoff = image->e_shnum = image->e_shstrndx = 0;
    struct elf_file *bare = elf_file_from_memory(image, file->size_bytes);
    compare_files(bare, file);
    elf_file_close(bare);
    elf_file_close(file);
}

static bool run(const uint8_t *program, size_t size_bytes, struct frame_row *row)
{
    static const uint8_t start[] = {DW_CFA_def_cfa, UNWIND_SP, 8};
    const struct eh_frame_common common = {1, (uint64_t)-8, UNWIND_IP,
                                           .program = cursor_over(start, sizeof(start))};
    const struct eh_frame_entry entry = {.program = cursor_over(program, size_bytes)};
    return frame_program_run(&common, &entry, 0, row);
}

static void a_huge_register_is_ignored_and_endless_remembering_refused(void **state)
{
    (void)state;
    struct frame_row row;
    const uint8_t huge[] = {DW_CFA_offset_extended,    0x80, 0x80, 0x80, 0x20, 1,
                            DW_CFA_offset | UNWIND_BX, 2};
    assert_true(run(huge, sizeof(huge), &row));
    assert_int_equal(row.registers[UNWIND_BX].offset, -16);
    uint8_t endless[17];
    memset(endless, DW_CFA_remember_state, sizeof(endless));
    assert_true(run(endless, sizeof(endless) - 1, &row));
    assert_false(run(endless, sizeof(endless), &row));
}

static void a_register_may_follow_an_expression(void **state)
{
    (void)state;
    struct frame_row row;
    const uint8_t program[] = {DW_CFA_def_cfa_expression, 1, DW_OP_lit0, DW_CFA_def_cfa_register,
                               UNWIND_BP};
    assert_true(run(program, sizeof(program), &row));
    assert_int_equal(row.cfa.kind, VALUE_REGISTER);
    assert_int_equal(row.cfa.base, UNWIND_BP);
    assert_int_equal(row.cfa.offset, 8);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_loaded_file_has_the_rules_that_libdw_finds),
        cmocka_unit_test(so_has_a_file_without_section_headers),
        cmocka_unit_test(a_register_may_follow_an_expression),
        cmocka_unit_test(a_huge_register_is_ignored_and_endless_remembering_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
