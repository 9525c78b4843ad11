/* The reader of common instructions against Zydis. */
#include "pt/common_instructions.h"
#include "tests/support/unit.h"

#include <link.h>

#define IP UINT64_C(0x7f0000001000)

/* False if the instruction is left to Zydis. */
static bool assert_agrees(const uint8_t *code)
{
    const struct pt_instruction ours = common_instruction_read(code, IP);
    if (ours.flow == FLOW_INVALID)
        return false;
    const struct pt_instruction theirs =
        instruction_read_with_zydis(code, INSTRUCTION_MAX_BYTES, IP, MODE_64_BIT);
    const bool has_target = theirs.flow >= FLOW_JUMP && theirs.flow <= FLOW_CONDITION;
    if (ours.flow != theirs.flow || ours.next_ip != theirs.next_ip ||
        (has_target && ours.target != theirs.target))
        fail_msg("%02x %02x %02x %02x %02x %02x: flow %d and %d bytes, but for Zydis %d and %d",
                 code[0], code[1], code[2], code[3], code[4], code[5], ours.flow,
                 (int)(ours.next_ip - IP), theirs.flow, (int)(theirs.next_ip - IP));
    return true;
}

/* The two SIB bytes are one with a base and one without. */
static size_t try_operands(uint8_t *code, uint8_t *opcode)
{
    size_t common = 0;
    for (uint32_t bits = 0; bits < 1 << 17; bits++) {
        opcode[0] = (uint8_t)(bits >> 9);
        opcode[1] = (uint8_t)(bits >> 1);
        opcode[2] = bits & 1 ? 0xe5 : 0x24;
        common += assert_agrees(code);
    }
    return common;
}

static void every_opcode_agrees_after_every_prefix(void **state)
{
    (void)state;
    static const uint8_t prefixes[] = {0, 0x2e, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf0, 0xf2, 0xf3};
    static const uint8_t rexes[] = {0, 0x47, 0x48};
    size_t common = 0;
    for (size_t i = 0; i < ARRAY_SIZE(prefixes) * ARRAY_SIZE(rexes) * 2; i++) {
        const uint8_t head[] = {prefixes[i / 2 / ARRAY_SIZE(rexes)],
                                rexes[i / 2 % ARRAY_SIZE(rexes)], i % 2 ? 0x0f : 0};
        uint8_t code[INSTRUCTION_MAX_BYTES];
        uint8_t *opcode = code;
        memset(code, 0x9c, sizeof(code));
        for (size_t j = 0; j < sizeof(head); j++)
            if (head[j])
                *opcode++ = head[j];
        common += try_operands(code, opcode);
    }
    assert_true(common > 3000000);
}

struct sweep {
    size_t instructions;
    size_t common;
};

static int sweep_file(struct dl_phdr_info *file, size_t size_bytes, void *context)
{
    (void)size_bytes;
    struct sweep *sweep = context;
    for (size_t i = 0; i < file->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &file->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X) || !*file->dlpi_name)
            continue;
        const uint8_t *code = (const uint8_t *)(file->dlpi_addr + segment->p_vaddr);
        for (size_t at = 0; at + INSTRUCTION_MAX_BYTES <= segment->p_filesz;) {
            sweep->instructions++;
            sweep->common += assert_agrees(code + at);
            const struct pt_instruction read =
                instruction_read(code + at, INSTRUCTION_MAX_BYTES, at, MODE_64_BIT);
            at = read.flow > FLOW_INVALID ? read.next_ip : at + 1;
        }
    }
    return 0;
}

static void the_loaded_libraries_agree_and_are_mostly_common(void **state)
{
    (void)state;
    struct sweep sweep = {0};
    dl_iterate_phdr(sweep_file, &sweep);
    assert_true(sweep.instructions > 100000);
    assert_true(sweep.common > sweep.instructions / 4 * 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_opcode_agrees_after_every_prefix),
        cmocka_unit_test(the_loaded_libraries_agree_and_are_mostly_common),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
