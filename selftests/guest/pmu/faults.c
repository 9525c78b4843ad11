// SPDX-License-Identifier: MIT OR GPL-2.0-only
#include "faults.h"

#include <linux/module.h>
#include <linux/sched/signal.h>

#define PACKET_MAX_BYTES 16
#define SPOILT_PERIOD 101
/* Some milliseconds, and a whole number of turns of the crystal clock's 16 bits. */
#define SKEW_TSC (1ULL << 25)
#define STRAY_ADDRESS 0x5ec2e7add2e5ULL

static char fault[16];
module_param_string(fault, fault, sizeof(fault), 0644);
MODULE_PARM_DESC(fault, "none, branch, address, clock, threads, cpu or wrap");

static bool is(const char *name)
{
    return sysfs_streq(fault, name);
}

static bool is_due(void)
{
    static unsigned int count;

    return ++count % SPOILT_PERIOD == 0;
}

bool fault_spares(struct packet *packet, unsigned long room_bytes)
{
    if (!*fault)
        return true;
    if (packet->kind == PACKET_TNT && is("branch") && is_due())
        packet->payload ^= 1;
    if (packet->kind == PACKET_TIP && is("address") && is_due())
        *packet = (struct packet){PACKET_TIP, 6, STRAY_ADDRESS};
    if (packet->kind == PACKET_TSC && is("clock"))
        packet->payload += SKEW_TSC;
    return !(is("threads") && !thread_group_leader(current)) &&
           !(is("cpu") && smp_processor_id()) && !(is("wrap") && room_bytes <= PACKET_MAX_BYTES);
}
