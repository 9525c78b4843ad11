// For each line on stdin, one thread holds a std::mutex for long and another waits for it. All that
// either does is inlined into std::thread's template. Answers with the wait and both threads' ids.
#include "selftests/workloads/workload.h"

#include <map>
#include <mutex>
#include <semaphore.h>
#include <string>
#include <thread>

#define INLINED inline __attribute__((always_inline))

static sem_t compactions, lookups;
static pid_t holder_tid;

namespace storage
{
template <typename Rows> class Table
{
  public:
    INLINED void compact_table()
    {
        const std::lock_guard<std::mutex> guard(lock);
        holder_tid = gettid();
        sem_post(&lookups);
        spin_ns(120 * MS);
    }

    INLINED size_t look_up_row()
    {
        const std::lock_guard<std::mutex> guard(lock);
        return rows.size();
    }

  private:
    std::mutex lock;
    Rows rows;
};
} // namespace storage

static storage::Table<std::map<std::string, std::string>> table;

int main()
{
    MUST(sem_init(&compactions, 0, 0) == 0 && sem_init(&lookups, 0, 0) == 0);
    std::thread([] {
        name_thread("compactor");
        while (sem_wait(&compactions) == 0)
            table.compact_table();
    }).detach();
    std::thread([] {
        name_thread("reader");
        while (sem_wait(&lookups) == 0) {
            const uint64_t start_ns = now_ns();
            table.look_up_row();
            dprintf(STDOUT_FILENO, "%" PRIu64 " %d %d\n", now_ns() - start_ns, gettid(),
                    holder_tid);
        }
    }).detach();
    for (char line[16]; fgets(line, sizeof(line), stdin);)
        sem_post(&compactions);
    _exit(0);
}
