"""Rewrites the table of CUDA calls at the end of docs/cuda-api.md.

python -m conformance.api_coverage
"""

import re
from collections import defaultdict
from pathlib import Path

from warploom.apis.catalogue import declare_all
from warploom.apis.cuda.declarations import DECLARATIONS, without_stream_suffix
from warploom.apis.cuda.headers import exported_names

PAGE = Path(__file__).parents[1] / "docs" / "cuda-api.md"
HEADING = "## Coverage\n"

# A call belongs to the first topic that matches.
TOPICS = {
    "Graphics and external resources": "GL|VDPAU|Graphics|External|NvSci",
    "Sharing between processes": "Ipc|Export(To|Pointer)|Import|Multicast|Checkpoint|HandleForAddress",
    "Texture references": "TexRef|SurfRef",
    "Arrays, textures and tensor maps": "Array|Tex|Surf|ChannelDesc|TensorMap|Memcpy(Ato|.toA)",
    "Graphs": "Graph|Capture|UserObject",
    "Copies and fills": "Memcpy|Memset",
    "Memory": "(?<!DumpTo)Mem(?!Config|Op|PerBlock)|Malloc|Free|Host(Alloc|Get|Unreg|Reg)|Pointer|Symbol[AS]",
    "Green contexts": "Green|Resource",
    "Streams and events": "Stream|Event",
    "Modules and kernels": "Module|Library|Link|Func|Kernel|Launch|Occupancy|Param",
    "Devices, contexts and the rest": "",
}


def coverage_table() -> str:
    declare_all()
    names = exported_names()
    runtime = {name: name for name in names.runtime if name.startswith("cuda") and name == without_stream_suffix(name)}
    newest = {name: name + f"_v{len(forms)}" * (len(forms) > 1) for name, forms in names.driver_versions.items()}
    newest["cuGraphInstantiate"] = "cuGraphInstantiateWithFlags"  # as cuda.h defines it
    return HEADING + "".join(_section(api, calls) for api, calls in (("Runtime", runtime), ("Driver", newest)))


def _section(api: str, symbols: dict[str, str]) -> str:
    topics = defaultdict(list)
    for name in sorted(symbols):
        topics[next(topic for topic, pattern in TOPICS.items() if re.search(pattern, name))].append(name)
    supported = {name for name, symbol in symbols.items() if symbol in DECLARATIONS}
    lines = [
        f"\n### {api} API: {len(supported)} of {len(symbols)} calls\n",
        "| Topic | Supported | Not supported |",
        "|---|---|---|",
    ]
    for topic in (topic for topic in reversed(TOPICS) if topic in topics):
        missing = [f"`{name}`" for name in topics[topic] if name not in supported]
        count = len(topics[topic])
        listed = "all" if len(missing) == count else ", ".join(missing)
        lines.append(f"| {topic} | {count - len(missing)} of {count} | {listed} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text().partition(HEADING)[0] + coverage_table())
