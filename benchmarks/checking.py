"""What `--check` costs over a functional run: in kernel time, in whole-process time and in memory.

python -m benchmarks.checking --size large --runs 2
"""

from argparse import ArgumentParser

from benchmarks.workloads import CLASSIC, MODERN, measure


def main() -> None:
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help="programs of workloads/programs or validation/programs")
    parser.add_argument("--size", choices=["small", "medium", "large"], default="medium")
    parser.add_argument("--isa", default="auto")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--runs", type=int, default=1, help="compare the fastest of this many")
    options = parser.parse_args()
    print(f"{'':20}{'functional M/s':>15}{'checked M/s':>13}{'kernels':>9}{'process':>9}{'memory':>8}")
    for name in options.names or sorted(CLASSIC + MODERN):
        best = []
        for mode in ("functional", "check"):
            measure(name, mode, "small", options)  # fills the cache
            runs = (measure(name, mode, options.size, options) for _ in range(options.runs))
            best.append(max(runs, key=lambda run: run.rate))
        plain, checked = best
        rates = f"{plain.rate / 1e6:15.0f}{checked.rate / 1e6:13.0f}{plain.rate / checked.rate:8.1f}x"
        print(
            f"{name:20}{rates}{checked.seconds / plain.seconds:8.1f}x{checked.peak_mb / plain.peak_mb:7.1f}x",
            flush=True,
        )


if __name__ == "__main__":
    main()
