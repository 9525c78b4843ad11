#include "analysis/families.h"

#include <ctype.h>
#include <string.h>

/* "worker-12" and "pool-1-thread-3" are numbered; the digits in "k8s-agent" are part of a word. */
static void add_without_numbers(struct phrase *text, const char *name)
{
    while (*name) {
        const size_t letters = strcspn(name, "0123456789");
        const size_t digits = strspn(name + letters, "0123456789");
        const bool is_in_word = isalpha((unsigned char)name[letters + digits]);
        phrase_add(text, "%.*s", (int)min_u64(letters + (is_in_word ? digits : 0), 256), name);
        name += letters + digits;
    }
}

/* A process's name is kept whole, since "php7" and "php8" are different programs. */
void phrase_family(struct phrase *text, const struct model *model, const struct thread *thread)
{
    if (!thread->is_kernel_thread)
        phrase_add(text, "%.100s/", model->processes.items[thread->process].name);
    if (thread->is_kernel_thread || thread->tid != thread->pid)
        add_without_numbers(text, thread->name);
    else
        phrase_add(text, "%.100s", thread->name);
}
