/* Our reader of packets against libipt's query decoder, on random streams. */
#include "pt/cpu_config.h"
#include "pt/packets.h"
#include "tests/support/pt_script.h"
#include "tests/support/unit.h"

#define TARGETS 300

static uint64_t next_random(uint64_t *seed)
{
    *seed = *seed * UINT64_C(6364136223846793005) + 1442695040888963407;
    return *seed >> 16;
}

static void add_absolute_time(struct buffer *pt, const struct pt_setup *setup, uint64_t crystal,
                              uint16_t fast_ticks)
{
    script_tsc(pt, crystal * setup->tsc_art_numerator / setup->tsc_art_denominator + fast_ticks);
    script_packet(pt, (struct pt_packet){ppt_tma, .payload.tma = {(uint16_t)crystal, fast_ticks}});
}

static void add_target(struct buffer *pt, uint64_t *seed)
{
    static const enum pt_ip_compression COMPRESSIONS[] = {
        pt_ipc_update_16, pt_ipc_update_32, pt_ipc_update_48, pt_ipc_sext_48, pt_ipc_full};
    const struct pt_packet_ip ip = {COMPRESSIONS[next_random(seed) % ARRAY_SIZE(COMPRESSIONS)],
                                    next_random(seed) << 16 | next_random(seed) | 1};
    script_packet(pt, (struct pt_packet){ppt_tip, .payload.ip = ip});
}

static void write_stream(struct buffer *pt, const struct pt_setup *setup, uint64_t seed)
{
    const unsigned period = mtc_period_of(setup);
    uint64_t crystal = next_random(&seed) >> 8;
    script_packet(pt, (struct pt_packet){.type = ppt_psb});
    add_absolute_time(pt, setup, crystal, 40);
    script_ratio(pt, 31);
    script_packet(pt, (struct pt_packet){.type = ppt_psbend});
    for (int targets = 0; targets < TARGETS;) {
        const uint64_t choice = next_random(&seed) % 100;
        if (choice < 40) {
            add_target(pt, &seed);
            targets++;
        } else if (choice < 75) {
            const uint64_t cycles = next_random(&seed) % (choice < 65 ? 32 : 9000);
            script_packet(pt, (struct pt_packet){ppt_cyc, .payload.cyc = {cycles}});
        } else if (choice < 92) {
            crystal = ((crystal >> period) + 1 + (choice == 91)) << period;
            script_packet(
                pt, (struct pt_packet){ppt_mtc, .payload.mtc = {(uint8_t)(crystal >> period)}});
        } else if (choice < 95) {
            script_packet(pt, (struct pt_packet){.type = ppt_pad});
        } else if (choice < 98) {
            add_absolute_time(pt, setup, ++crystal, (uint16_t)(next_random(&seed) % 100));
        } else {
            script_ratio(pt, (uint8_t)(8 + next_random(&seed) % 40));
        }
    }
}

static void compare_with_libipt(const struct buffer *pt, const struct pt_setup *setup)
{
    struct pt_config config = cpu_config(setup);
    config.begin = pt->items;
    config.end = pt->items + pt->count;
    const struct pt_segment segment = {.bytes = pt->items, .size_bytes = pt->count};
    struct packets packets = packets_of(&segment, setup, &config.errata);
    struct pt_query_decoder *libipt = pt_qry_alloc_decoder(&config);
    uint64_t ip = 0, tsc = 0;
    int status = pt_qry_sync_set(libipt, &ip, 0);
    for (int i = 0; i < TARGETS; i++) {
        for (struct pt_event event; status >= 0 && status & pts_event_pending;)
            status = pt_qry_event(libipt, &event, sizeof(event));
        status = pt_qry_indirect_branch(libipt, &ip);
        assert_true(status >= 0);
        pt_qry_time(libipt, &tsc, NULL, NULL);
        struct packet packet;
        while ((packet = packets_next(&packets)).kind != PACKET_TARGET)
            assert_true(packet.kind == PACKET_RATIO || packet.kind == PACKET_HEADER_END);
        assert_int_equal(packet.value, ip);
        assert_int_equal(packets.timing.tsc, tsc);
    }
    assert_int_equal(packets_next(&packets).kind, PACKET_END);
    pt_qry_free_decoder(libipt);
}

static void addresses_and_times_are_those_of_libipt(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 200; seed++) {
        const struct pt_setup setup = {.config = seed % 4 * 3 << 14,
                                       .max_nonturbo_ratio = 26,
                                       .tsc_art_numerator = 216,
                                       .tsc_art_denominator = 2};
        struct buffer pt = {0};
        write_stream(&pt, &setup, seed);
        compare_with_libipt(&pt, &setup);
        vec_fini(&pt);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(addresses_and_times_are_those_of_libipt)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
