"""Runs the live selftests on each kernel, and those with cgroups under both versions."""
import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from selftests.guest.kernels import GuestError
from selftests.guest.live import live_command, run_script

# Which cgroup version gets the whole suite.
KERNELS = {"5.10": 1, "6.1": 1, "6.12": 2, "6.1-rt": 2, "newest": 2}
WITH_CGROUPS = "[Tt]hrottl|quota|MemoryLimits"
# These differ in how they schedule. Unless tests are named, they run those that depend on that.
PREEMPTIBLE = ("6.1-rt", "newest")
ON_SCHEDULING = (r"test_stalls\.|test_machines|Scheduling\.|Stops.test_a_signal|v2_freezer"
                 r"|test_a_loop_of_n|Syscalls.test_a_signal|test_flight.Triggers.test_a_"
                 r"|requests.Calls|WaitStacks.test_(blocked|preempted|waker_in|thread_blocked)"
                 r"|test_waits_keep_their|KernelLocks|Kworkers|test_a_direct_writer"
                 r"|test_n_calls_give|test_present_and_future")
TIMEOUT_S = 3 * 3600

NOT_IN_GUESTS = {
    "more_threads_than_can_be_watched": "a guest has too little memory for so many",
    "flood_of_waits_is_rationed": "an emulated CPU cannot switch much faster than the ration",
    r"test_requests\.Nginx": "their backend's delays are too short for an emulated CPU",
}
NOT_ON = {
    "5.10": {r"test_probes[._]|code_triggers\.Slow|more_places_than|only_call_into|hot_function"
             "|lost_probe_hits|a_probe_does_not_leave|test_probed_family|test_request_bounds"
             "|ProbedBinaries|what_may_be_loaded_later":
             "uprobes need Linux 5.15"},
    "6.1": {"Capabilities.test_probes_count": "before Linux 6.6, uprobes need CAP_SYS_ADMIN"},
    "newest": {r"Calls.test_(every_kind|with_syscalls_waits)|test_a_loop_of_n":
               "they allow no lost event, and this kernel skips our programs for some"},
}
NOT_ON["6.1-rt"] = NOT_ON["6.1"]
NOT_UNDER_V1 = {"6.12": {"MemoryLimits": "this build has no memory controller for cgroup v1"}}


def run(series: str, cgroup_version: int, only: str) -> tuple[bool, str]:
    """Whether all passed, and the total. Shows the guest's output as it comes."""
    skips = NOT_IN_GUESTS | NOT_ON.get(series, {})
    if cgroup_version == 1:
        skips |= NOT_UNDER_V1.get(series, {})
    command = live_command(only, skips)
    if series == "5.10":  # BPF's memory counts as locked there, and only root can raise the limit.
        command = f"ulimit -l unlimited && {command}"
    # The guest copies its output to the console once a second.
    command = f"trap 'sleep 2' EXIT; {command}"
    with tempfile.NamedTemporaryFile() as console, \
            subprocess.Popen(["tail", "-f", console.name]) as follower:
        try:
            outcome = run_script(series, cgroup_version, command, timeout_s=TIMEOUT_S,
                                 console=Path(console.name))
        except GuestError as error:
            return False, str(error).splitlines()[0]
        finally:
            follower.terminate()
    total = outcome.output.strip().rpartition("\n")[2]
    return outcome.status == 0 or total == "0 passed, 0 failed, 0 skipped", total


def runs_on(series: str, only: str) -> dict[int, str]:
    """The pattern of the tests for each cgroup version."""
    version = KERNELS[series]
    if series in PREEMPTIBLE:
        return {version: only or ON_SCHEDULING}
    return {version: only, 3 - version: f"^(?=.*(?:{WITH_CGROUPS})).*(?:{only})"}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", help=f"of {', '.join(KERNELS)}; default: all")
    parser.add_argument("--only", default="", help="regular expression on test names")
    options = parser.parse_args()
    if unknown := set(options.kernels) - set(KERNELS):
        parser.error(f"there is no kernel {unknown.pop()}")
    results = {}
    for series in options.kernels or KERNELS:
        for version, only in runs_on(series, options.only).items():
            title = f"Linux {series}, cgroup v{version}"
            print(f"== {title}", flush=True)
            results[title] = run(series, version, only)
    for title, (passed, total) in results.items():
        print(f"{'ok  ' if passed else 'FAIL'} {title}: {total}")
    return 0 if all(passed for passed, _ in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
