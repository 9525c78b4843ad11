/* What the causes that hold a runnable thread have in common. */
#pragma once

#include "analysis/causes/cause.h"

/* The keys that run_queue_facts adds, for a cause's own list. */
#define RUN_QUEUE_FACTS                                      \
    {"cpu", false}, {"nice", false}, {"rt_priority", false}, \
    {                                                        \
        "affinity", false                                    \
    }

extern const struct fact_key runner_facts[];

/* Adds the CPU, and for a runnable thread its priority and affinity. Gives the CPU. */
uint16_t run_queue_facts(struct story *story, const struct cause_view *view);
/* Makes a line of story->text, labelled "CPU 0 ran". */
void run_queue_say_ran(struct story *story, const char *key, uint16_t cpu);

/* For the causes whose culprits are the tasks that had the CPU. */
void runners_blame(struct blame *blame, const struct segment *segment);
void runners_describe(struct story *story, const struct cause_view *view);
/* Advises on placement. False if no CPU was free, so that only priorities can help. */
bool runners_advise(struct story *story, const struct cause_view *view);
/* The kernel's number for the thread that waits. */
int16_t run_queue_priority(const struct cause_view *view);
