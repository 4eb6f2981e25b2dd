import platform
import subprocess
import sys

import pytest

# In a process of its own, whose heap no other test has filled.
PROGRAM = """
import psutil
from volucap_gs.core.malloc import keeping_freed_memory, return_freed_memory

def held():
    print(round((psutil.Process().memory_info().rss - start) / 2e8))

def use_and_free():
    bytearray(b"x") * 200_000_000
    held()

start = psutil.Process().memory_info().rss
with keeping_freed_memory():
    use_and_free()
    return_freed_memory()
    held()
    use_and_free()
held()
use_and_free()
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators are left as they are")
def test_freed_memory_is_kept_only_until_it_is_returned_or_the_run_ends():
    assert subprocess.check_output([sys.executable, "-c", PROGRAM], text=True).split() == ["1", "0", "1", "0", "0"]
