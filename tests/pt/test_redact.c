#include "pt/redact.h"
#include "tests/support/pt_script.h"
#include "tests/support/unit.h"

#define CODE 0x555555554000
#define CODE_BYTES 0x100
#define AT(offset) ((const void *)(uintptr_t)(CODE + (offset)))

static void add_own_segment(struct buffer *ring)
{
    script_psb(ring, 100, AT(0));
    script_tnt(ring, "TNT");
    script_tip(ring, AT(CODE_BYTES - 1));
    script_disable(ring, 200);
}

/* The bytes from `from` to `to` must become padding, and no others change. */
static void assert_blanks(struct buffer *ring, size_t from, size_t to, uint64_t foreign_addresses)
{
    struct buffer wanted = {0};
    buffer_bytes(&wanted, ring->items, ring->count);
    assert_non_null(wanted.items);
    memset(wanted.items + from, 0, to - from);
    assert_int_equal(pt_redact(ring->items, ring->count, CODE, CODE_BYTES), foreign_addresses);
    assert_memory_equal(ring->items, wanted.items, ring->count);
    vec_fini(&wanted);
    vec_fini(ring);
}

static void a_foreign_address_goes_with_all_up_to_the_next_psb(void **state)
{
    (void)state;
    const struct pt_packet_ip foreign[] = {{pt_ipc_update_16, (CODE + CODE_BYTES) & 0xffff},
                                           {pt_ipc_update_32, 0x1000},
                                           {pt_ipc_sext_48, 0xffff81000000},
                                           {pt_ipc_full, CODE - 1}};
    for (size_t i = 0; i < ARRAY_SIZE(foreign); i++) {
        struct buffer ring = {0};
        add_own_segment(&ring);
        const size_t from = ring.count;
        script_packet(&ring, (struct pt_packet){.type = ppt_tip_pge, .payload.ip = foreign[i]});
        script_tnt(&ring, "TTTN");
        const size_t to = ring.count;
        add_own_segment(&ring);
        assert_blanks(&ring, from, to, 1);
    }
}

static void what_cannot_be_read_goes_but_for_a_sign_that_it_was_there(void **state)
{
    (void)state;
    struct buffer ring = {0};
    buffer_bytes(&ring, "\xffsecret", 7);
    add_own_segment(&ring);
    assert_blanks(&ring, 1, 7, 0);

    add_own_segment(&ring);
    const size_t from = ring.count + 2;
    buffer_bytes(&ring, "\x02\xffsecret", 8);
    add_own_segment(&ring);
    assert_blanks(&ring, from, from + 6, 0);
}

static void a_page_table_s_address_goes(void **state)
{
    (void)state;
    struct buffer ring = {0};
    add_own_segment(&ring);
    const size_t from = ring.count;
    script_packet(&ring, (struct pt_packet){.type = ppt_pip, .payload.pip.cr3 = 0x12345000});
    const size_t to = ring.count;
    script_enable(&ring, 300, AT(1));
    assert_blanks(&ring, from, to, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_foreign_address_goes_with_all_up_to_the_next_psb),
        cmocka_unit_test(what_cannot_be_read_goes_but_for_a_sign_that_it_was_there),
        cmocka_unit_test(a_page_table_s_address_goes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
