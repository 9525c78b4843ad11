/* Plays the PMU's part on an AUX ring in ordinary memory. */
#include "tests/support/unit.h"

#include "base/buffer.h"
#include "base/map.h"
#include "record/pt/stream.h"
#include "tests/support/pt_script.h"

#define RING_BYTES (16 * KIB)

struct fixture {
    struct perf_event_mmap_page control;
    uint8_t data[RING_BYTES];
    struct aux_ring aux;
    struct pt_stream stream;
    struct pt_sink sink;
    uint64_t written;
    struct buffer taken;
    VEC(struct pt_piece) pieces;
};

static void take(void *context, const struct pt_piece *piece)
{
    struct fixture *f = context;
    buffer_bytes(&f->taken, piece->bytes, piece->size_bytes);
    *vec_add(&f->pieces) = *piece;
}

static int set_up(void **state)
{
    struct fixture *f = *state = xcalloc(1, sizeof(*f));
    f->aux = (struct aux_ring){.control = &f->control, .data = f->data, .size_bytes = RING_BYTES};
    f->stream.cpu = 3;
    f->sink = (struct pt_sink){take, f};
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;
    pt_stream_fini(&f->stream);
    vec_fini(&f->taken);
    vec_fini(&f->pieces);
    free(f);
    return 0;
}

static uint8_t byte_at(uint64_t position)
{
    return (uint8_t)(hash_u64(position) >> 40 | 1);
}

static void produce(struct fixture *f, uint64_t size_bytes)
{
    for (; size_bytes; size_bytes--, f->written++)
        f->data[f->written % RING_BYTES] = byte_at(f->written);
    f->taken.count = f->pieces.count = 0;
}

static void stream(struct fixture *f, uint64_t size_bytes)
{
    produce(f, size_bytes);
    pt_stream_read(&f->stream, &f->aux, f->written, &f->sink);
    assert_int_equal(f->control.aux_tail, f->written);
}

static void snapshot(struct fixture *f, uint64_t size_bytes)
{
    produce(f, size_bytes);
    f->control.aux_head = f->written % RING_BYTES;
    pt_stream_snapshot(&f->stream, &f->aux, &f->sink);
}

static void assert_took_latest(const struct fixture *f, uint64_t size_bytes)
{
    assert_int_equal(f->taken.count, size_bytes);
    for (uint64_t i = 0; i < size_bytes; i++)
        assert_int_equal(f->taken.items[i], byte_at(f->written - size_bytes + i));
}

static void assert_piece(const struct fixture *f, size_t index, size_t size_bytes, uint16_t flags)
{
    assert_true(index < f->pieces.count);
    assert_int_equal(f->pieces.items[index].size_bytes, size_bytes);
    assert_int_equal(f->pieces.items[index].flags, flags);
    assert_int_equal(f->pieces.items[index].cpu, 3);
}

static void a_stream_continues_past_the_end_of_the_ring(void **state)
{
    struct fixture *f = *state;
    stream(f, RING_BYTES - 10);
    assert_piece(f, 0, RING_BYTES - 10, PT_PIECE_FRESH);
    stream(f, 30);
    assert_took_latest(f, 30);
    assert_piece(f, 0, 10, 0);
    assert_piece(f, 1, 20, 0);
    stream(f, 0);
    assert_int_equal(f->pieces.count, 0);
}

static void a_loss_splits_the_stream_where_it_happened(void **state)
{
    struct fixture *f = *state;
    pt_stream_lose(&f->stream, 100);
    pt_stream_lose(&f->stream, 100);
    stream(f, 60);
    assert_piece(f, 0, 60, PT_PIECE_FRESH);
    stream(f, 90);
    assert_took_latest(f, 90);
    assert_piece(f, 0, 40, PT_PIECE_LOST_AFTER);
    assert_piece(f, 1, 50, PT_PIECE_FRESH);
}

static void a_loss_after_bytes_already_read_is_marked_once(void **state)
{
    struct fixture *f = *state;
    stream(f, 100);
    pt_stream_lose(&f->stream, 100);
    stream(f, 0);
    assert_piece(f, 0, 0, PT_PIECE_LOST_AFTER);
    pt_stream_lose(&f->stream, 100);
    stream(f, 5);
    assert_int_equal(f->pieces.count, 1);
    assert_piece(f, 0, 5, PT_PIECE_FRESH);
}

static void a_snapshot_before_the_first_wrap_has_no_padding(void **state)
{
    struct fixture *f = *state;
    snapshot(f, RING_BYTES - 100);
    assert_took_latest(f, RING_BYTES - 100);
    assert_piece(f, 0, RING_BYTES - 100, PT_PIECE_FRESH);
}

static void a_wrapped_snapshot_starts_with_the_oldest_byte(void **state)
{
    struct fixture *f = *state;
    snapshot(f, 3 * RING_BYTES + 100);
    assert_took_latest(f, RING_BYTES);
    assert_piece(f, 0, RING_BYTES - 100, PT_PIECE_FRESH);
    assert_piece(f, 1, 100, 0);
}

static void later_snapshots_repeat_nothing_and_miss_nothing_that_is_left(void **state)
{
    struct fixture *f = *state;
    const uint64_t amounts[] = {
        0, 10, 0, 5000, RING_BYTES - 1, RING_BYTES, 7, RING_BYTES + 1, 2 * RING_BYTES - 50, 12000};
    for (size_t i = 0; i < ARRAY_SIZE(amounts); i++) {
        snapshot(f, amounts[i]);
        assert_took_latest(f, min_u64(amounts[i], RING_BYTES));
    }
}

static void a_later_snapshot_is_led_in_from_the_last_psb_unless_the_ring_went_round(void **state)
{
    struct fixture *f = *state;
    struct buffer psb = {0};
    script_packet(&psb, (struct pt_packet){.type = ppt_psb});
    produce(f, 1000);
    memcpy(f->data + 100, psb.items, psb.count);
    memcpy(f->data + 700, psb.items, psb.count);
    vec_fini(&psb);
    snapshot(f, 0);
    for (size_t lead_in_bytes = 300; lead_in_bytes < 400; lead_in_bytes += 50) {
        snapshot(f, 50);
        assert_piece(f, 0, lead_in_bytes, PT_PIECE_FRESH);
        assert_piece(f, 1, 50, 0);
        assert_memory_equal(f->taken.items, f->data + 700, lead_in_bytes + 50);
        snapshot(f, 0);
        assert_int_equal(f->pieces.count, 0);
    }
    snapshot(f, RING_BYTES + 1);
    assert_took_latest(f, RING_BYTES);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_stream_continues_past_the_end_of_the_ring),
        TEST(a_loss_splits_the_stream_where_it_happened),
        TEST(a_loss_after_bytes_already_read_is_marked_once),
        TEST(a_snapshot_before_the_first_wrap_has_no_padding),
        TEST(a_wrapped_snapshot_starts_with_the_oldest_byte),
        TEST(later_snapshots_repeat_nothing_and_miss_nothing_that_is_left),
        TEST(a_later_snapshot_is_led_in_from_the_last_psb_unless_the_ring_went_round),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
