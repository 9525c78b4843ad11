/*
 * At a safepoint, the thread "VM Thread" waits for every thread that runs Java to stop, does one
 * operation, and lets them go on. A collector hands most of its operation to its workers.
 */
#include "runtimes/pauses.h"

#include <stddef.h>

#define YOUNG \
    "a young garbage collection", "allocate less, or lower -XX:MaxGCPauseMillis, or use ZGC"
#define FULL "a full garbage collection", "raise -Xmx, or use ZGC; look for calls of System.gc"
#define COLLECTION "garbage collection", "allocate less, or raise -Xmx"
#define THREAD_DUMP "a thread dump", "dump threads less often: look for a profiler or a monitor"
#define HEAP_DUMP "an inspection of the heap", "keep jmap and jcmd away from a busy process"
#define UNNAMED NULL, NULL

const struct pause_rule jvm_pauses[] = {
    {"SafepointSynchronize::block", PAUSE_WAITS, UNNAMED},
    /* The thread that asked for the operation. */
    {"VMThread::wait_until_executed", PAUSE_WAITS, UNNAMED},
    {"VMThread::execute", PAUSE_WAITS, UNNAMED},
    {"VM_GC_Sync_Operation::doit_prologue", PAUSE_WAITS, COLLECTION},
    {"JVM_GC", PAUSE_WAITS, "System.gc",
     "remove the call, or set -XX:+ExplicitGCInvokesConcurrent"},
    {"ZPageAllocator::alloc_page_stall", PAUSE_WAITS, "an allocation stall", "raise -Xmx"},

    {"SafepointSynchronize::begin", PAUSE_GATHERS, UNNAMED},
    {"SafepointSynchronize::synchronize_threads", PAUSE_GATHERS, UNNAMED},
    {"SafepointSynchronize::do_cleanup_tasks", PAUSE_SERVES, UNNAMED},
    {"SafepointSynchronize::end", PAUSE_SERVES, UNNAMED},

    {"G1Full", PAUSE_SERVES, FULL},
    {"VM_G1CollectFull::doit", PAUSE_SERVES, FULL},
    {"PSParallelCompact::invoke", PAUSE_SERVES, FULL},
    {"TenuredGeneration::collect", PAUSE_SERVES, FULL},
    {"GenMarkSweep::", PAUSE_SERVES, FULL},
    {"SerialFullGC::", PAUSE_SERVES, FULL},
    {"G1YoungCollector::", PAUSE_SERVES, YOUNG},
    {"G1EvacuateRegions", PAUSE_SERVES, YOUNG},
    {"G1CollectedHeap::do_collection_pause_at_safepoint", PAUSE_SERVES, YOUNG},
    {"PSScavenge::invoke", PAUSE_SERVES, YOUNG},
    {"DefNewGeneration::collect", PAUSE_SERVES, YOUNG},
    {"G1ConcurrentMark::remark", PAUSE_SERVES, COLLECTION},
    {"G1ConcurrentMark::cleanup", PAUSE_SERVES, COLLECTION},
    {"VM_G1", PAUSE_SERVES, COLLECTION},
    {"VM_GenCollect", PAUSE_SERVES, COLLECTION},
    {"VM_Serial", PAUSE_SERVES, COLLECTION},
    {"VM_Parallel", PAUSE_SERVES, COLLECTION},
    {"VM_Shenandoah", PAUSE_SERVES, COLLECTION},
    {"VM_ZOperation", PAUSE_SERVES, COLLECTION},
    {"VM_XOperation", PAUSE_SERVES, COLLECTION},
    {"VM_ThreadDump::", PAUSE_SERVES, THREAD_DUMP},
    {"VM_PrintThreads::", PAUSE_SERVES, THREAD_DUMP},
    {"VM_GetAllStackTraces::", PAUSE_SERVES, THREAD_DUMP},
    {"VM_FindDeadlocks::", PAUSE_SERVES, THREAD_DUMP},
    {"VM_HeapDumper::", PAUSE_SERVES, HEAP_DUMP},
    {"VM_GC_HeapInspection::", PAUSE_SERVES, HEAP_DUMP},
    {"VM_RedefineClasses::doit", PAUSE_SERVES, "redefining classes", "look for a Java agent"},
    {"VM_Deoptimize", PAUSE_SERVES, "deoptimisation", NULL},
    {"VM_Operation::evaluate", PAUSE_SERVES, "a safepoint",
     "find its operation with -Xlog:safepoint"},
    {NULL, PAUSE_NONE, UNNAMED},
};
