from warploom.isa.binary.signatures import short_name
from warploom.results.summary import Summary
from warploom.results.table import MAX_ROWS, table_text


def record(name, cycles, ipc=1.0):
    counts = {"cycles": cycles, "warp_instructions": 10, "thread_instructions": 320, "host_seconds": 0.0}
    return {"name": name, "isa": "sass", **counts, "metrics": {"ipc": ipc}}


def lines_of(launches):
    return table_text(Summary(launches)).splitlines()


def test_launches_of_a_kernel_share_a_row_with_rates_weighted_by_cycles():
    _, first, second = lines_of([record("b", 5), record("a", 1000, 1.0), record("a", 3000, 3.0)])
    assert first.split() == ["a", "sass", "2", "20", "4,000", "2.50"]
    assert second.startswith("b ")


def test_a_long_table_says_what_it_leaves_out():
    lines = lines_of([record(f"k{number}", 1) for number in range(MAX_ROWS + 3)])
    assert len(lines) == MAX_ROWS + 2 and lines[-1].startswith("and 3 more kernels")


def test_names_are_shortened_and_cannot_steer_the_terminal():
    assert short_name("_ZN9long_name14of_a_namespace16DeviceScanKernelIiEEvPT_S3_") == "DeviceScanKernel<...>"
    assert short_name("a\x1b[2Jb") == r"a\x1b[2Jb"
