"""Programs whose own functions have no symbols, as the compiler has inlined them all."""
import re
import subprocess
from collections.abc import Callable

from selftests.accuracy.stage import Stage
from selftests.accuracy.targets import Target
from selftests.lib.paths import workload

SAYS = ["reader", "look_up_row", "lock_wait", "compactor", "compact_table"]


def mutex_in(name: str) -> Callable[[Stage], Target]:
    def start(stage: Stage) -> Target:
        symbols = subprocess.check_output(["nm", "-C", workload(name)], text=True)
        assert not re.search(r"(?m)(compact_table|look_up_row)(\(\))?$", symbols), "not inlined"
        program = stage.start(workload(name))
        program.ask("")
        return Target(program.pid, stage.new_folder(), lambda: lambda: program.ask(""))
    return start
