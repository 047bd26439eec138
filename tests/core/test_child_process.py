import os
import subprocess
import sys
from pathlib import Path

import psutil

PARENT_PROGRAM = """
import os, signal, time
from rtvc.core.child_process import ChildProcess

def run_child(connection):
    connection.send(os.nice(0))
    time.sleep(60)

if __name__ == "__main__":
    child = ChildProcess(run_child, low_priority=True)
    os.kill(child.process.pid, signal.SIGINT)
    print(child.process.pid, child.connection.recv(), flush=True)
    time.sleep(60)
"""


def test_a_child_has_low_priority_ignores_ctrl_c_and_ends_with_its_parent():
    Path("parent.py").write_text(PARENT_PROGRAM)
    with subprocess.Popen([sys.executable, "parent.py"], stdout=subprocess.PIPE) as parent:
        child_pid, niceness = map(int, parent.stdout.readline().split())
        assert psutil.Process(child_pid).is_running()
        parent.kill()
        parent.communicate(timeout=30)  # returns once the child has closed the inherited pipe
    assert niceness == min(os.nice(0) + 5, 19)
