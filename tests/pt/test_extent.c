#include "pt/extent.h"
#include "tests/support/pt_script.h"
#include "tests/support/unit.h"

static void a_wrapped_ring_begins_at_its_first_psb_in_whichever_piece(void **state)
{
    (void)state;
    struct buffer ring = {0};
    script_tnt(&ring, "TNT");
    script_tsc(&ring, 4000);
    script_psb(&ring, 5000, NULL);
    script_psb(&ring, 6000, NULL);
    for (size_t cut = 1; cut < ring.count; cut++) {
        struct pt_data pt = {.setup.snapshot = true};
        clock_map_add(&pt.clock, (struct clock_pair){1, 1});
        clock_map_add(&pt.clock, (struct clock_pair){1 + (1 << 30), 1 + (1 << 30)});
        *vec_add(&pt.pieces) = (struct pt_piece){
            .bytes = ring.items, .size_bytes = cut, .reference_tsc = 9000, .flags = PT_PIECE_FRESH};
        *vec_add(&pt.pieces) = (struct pt_piece){
            .bytes = ring.items + cut, .size_bytes = ring.count - cut, .reference_tsc = 9000};
        assert_int_equal(pt_whole_since_ns(&pt), 5000);
        vec_fini(&pt.pieces);
        clock_map_fini(&pt.clock);
    }
    vec_fini(&ring);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wrapped_ring_begins_at_its_first_psb_in_whichever_piece),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
