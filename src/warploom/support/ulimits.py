"""The limits that `ulimit` sets, and which of them a failure is due to."""

import errno
import resource

from warploom.errors import WarploomError

FILE_SIZE, OPEN_FILES, PROCESSES = resource.RLIMIT_FSIZE, resource.RLIMIT_NOFILE, resource.RLIMIT_NPROC
DATA, ADDRESSES, STACK = resource.RLIMIT_DATA, resource.RLIMIT_AS, resource.RLIMIT_STACK

# The option of each, and its unit in bash.
_OPTIONS = {
    FILE_SIZE: ("-f", 1024),
    OPEN_FILES: ("-n", 1),
    PROCESSES: ("-u", 1),
    DATA: ("-d", 1024),
    ADDRESSES: ("-v", 1024),
    STACK: ("-s", 1024),
}
# With less, Python or a native library crashes while it loads, and nothing could say why.
_LEAST_BYTES = {STACK: 128 << 10, DATA: 64 << 20, ADDRESSES: 256 << 20}
_STACK_FOR_COMPILERS_BYTES = 1 << 20
_SHORTAGES = {
    errno.EFBIG: ("a file cannot grow", [FILE_SIZE]),
    errno.EMFILE: ("no more files can be opened", [OPEN_FILES]),
    errno.ENOMEM: ("the host has no memory to give", [DATA, ADDRESSES]),
    errno.EAGAIN: ("no more threads or processes can start", [PROCESSES, DATA, ADDRESSES]),
}


def is_limited(limit: int) -> bool:
    return resource.getrlimit(limit)[0] != resource.RLIM_INFINITY


def _is_below(limit: int, value: int) -> bool:
    return is_limited(limit) and resource.getrlimit(limit)[0] < value


def too_tight_to_start() -> str | None:
    tight = in_force(*(limit for limit, least in _LEAST_BYTES.items() if _is_below(limit, least)))
    return f"there is too little memory to start under {tight}; raise that limit" if tight else None


def in_force(*limits: int) -> str:
    """Such as `ulimit -d 4096` or `ulimit -v 8192`, in backquotes. Empty if none of these is set."""
    commands = (
        f"`ulimit {_OPTIONS[limit][0]} {resource.getrlimit(limit)[0] // _OPTIONS[limit][1]}`"
        for limit in filter(is_limited, limits)
    )
    return " or ".join(commands)


def limits_note() -> str:
    """The end of a message about a tool or process that failed, and could not say whether a limit was why."""
    stack = [STACK] if _is_below(STACK, _STACK_FOR_COMPILERS_BYTES) else []  # there nearly always is a limit on it
    limits = in_force(FILE_SIZE, DATA, ADDRESSES, *stack)
    return f" ({limits} may be the cause)" if limits else ""


def shortage(error: BaseException | None) -> str | None:
    """What to tell the user, if the host ran out of something. Libraries wrap such errors, so causes count too."""
    while error and not isinstance(error, WarploomError):
        if "No usable temporary directory" in str(error):  # tempfile keeps the reason to itself
            return f"no temporary file can be written; check TMPDIR and {in_force(FILE_SIZE, OPEN_FILES)}"
        if found := _SHORTAGES.get(_error_number(error)):
            problem, suspects = found
            limits = in_force(*suspects)
            return f"{problem} under {limits}; raise that limit" if limits else problem
        error = error.__cause__ or error.__context__
    return None


def _error_number(error: BaseException) -> int:
    """Python's threads, the loader and LLVM report a shortage only in words."""
    is_full_pipe = hasattr(error, "characters_written")  # that is EAGAIN too, but no shortage
    if isinstance(error, OSError) and error.errno and not is_full_pipe:
        return error.errno
    if isinstance(error, RuntimeError) and "can't start new thread" in str(error):
        return errno.EAGAIN
    words = "failed to map segment", "cannot map zero-fill pages", "Cannot allocate memory", "bad_alloc"
    return errno.ENOMEM if isinstance(error, MemoryError) or any(each in str(error) for each in words) else 0
