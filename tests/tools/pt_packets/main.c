/*
 * Prints the PT of a recording as the decoder is given it, a line each: "psb CPU TSC TIME" for each
 * segment, its packets by libipt's reading, and then "KIND TID TIME ADDRESS" for each start and
 * stop of tracing that the decoder finds.
 */
#include "input/recording.h"
#include "pt/decode.h"
#include "pt/segment.h"

#include <fcntl.h>
#include <intel-pt.h>
#include <inttypes.h>
#include <stdio.h>

static const char *name_of(const struct pt_packet *packet)
{
    static const char *const names[] = {
        [ppt_psb] = "PSB",     [ppt_fup] = "FUP",   [ppt_tip] = "TIP",      [ppt_tip_pge] = "PGE",
        [ppt_tip_pgd] = "PGD", [ppt_tnt_8] = "TNT", [ppt_tnt_64] = "TNT64", [ppt_pip] = "PIP",
        [ppt_cbr] = "CBR",     [ppt_tsc] = "TSC",   [ppt_tma] = "TMA",      [ppt_mtc] = "MTC",
        [ppt_cyc] = "CYC"};
    if (packet->type == ppt_mode)
        return packet->payload.mode.leaf == pt_mol_exec ? "MODE.Exec" : "MODE.TSX";
    return packet->type < ARRAY_SIZE(names) ? names[packet->type] : NULL;
}

static void print_segment(const struct pt_data *pt, const struct pt_segment *segment)
{
    printf("psb %u %" PRIu64 " %" PRIu64 "\n", segment->cpu, segment->start_tsc,
           clock_map_to_ns(&pt->clock, segment->start_tsc));
    const struct pt_config config = {.size = sizeof(config),
                                     .begin = (uint8_t *)segment->bytes,
                                     .end = (uint8_t *)segment->bytes + segment->size_bytes};
    struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(&config);
    if (!decoder)
        out_of_memory();
    struct pt_packet packet;
    for (int status = pt_pkt_sync_set(decoder, 0);
         status >= 0 && (status = pt_pkt_next(decoder, &packet, sizeof(packet))) >= 0;)
        if (name_of(&packet))
            printf("packet %s\n", name_of(&packet));
    pt_pkt_free_decoder(decoder);
}

static void print_rings(const struct pt_data *pt)
{
    struct segment_reader reader = {.snapshot = pt->setup.snapshot};
    vec_foreach(piece, &pt->pieces) {
        *vec_add(&reader.pieces) = piece;
        if (piece != vec_last(&pt->pieces) && piece[1].cpu == piece->cpu &&
            piece[1].tid == piece->tid)
            continue;
        for (struct pt_segment segment; segment_reader_next(&reader, &segment);)
            if (segment.size_bytes)
                print_segment(pt, &segment);
        segment_reader_fini(&reader);
        reader = (struct segment_reader){.snapshot = pt->setup.snapshot};
    }
}

static void print_edges(void *context, thread_id thread, const struct branch *branches,
                        size_t count)
{
    const struct model *model = context;
    for (const struct branch *branch = branches; branch < branches + count; branch++) {
        const bool starts = branch->kind == BRANCH_START;
        if (starts || branch->kind == BRANCH_STOP || branch->kind == BRANCH_SYSCALL)
            printf("%s %u %" PRIu64 " %" PRIu64 "\n", starts ? "start" : "stop",
                   model->threads.items[thread].tid, branch->time_ns,
                   starts ? branch->to : branch->from);
    }
}

int main(int argc, char **argv)
{
    const int fd = argc == 2 ? open(argv[1], O_RDONLY) : -1;
    const struct recording_options options = {.without_lines = true};
    struct error error = {"usage: pt_packets PERF_DATA"};
    struct recording *recording = NULL;
    if (fd < 0 || recording_open(fd, argv[1], &options, &recording, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    print_rings(&recording->pt);
    const struct pt_inputs inputs = {
        .data = &recording->pt, .model = recording->model, .modules = recording->modules};
    pt_decode(&inputs, &(struct branch_sink){print_edges, recording->model});
    recording_free(recording);
    return 0;
}
