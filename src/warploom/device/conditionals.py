"""Graph nodes that run a graph, or not, by a value that kernels set."""

from dataclasses import dataclass, replace
from typing import Literal

from warploom.device.graphs import Graph
from warploom.device.work import Work


@dataclass(frozen=True)
class Conditional(Work):
    kind: Literal["if", "while", "switch"]
    handle: int
    value: memoryview
    bodies: list[Graph]  # an "if" may have a second, for "else"
    immediate = False
    serialised = True
    is_recorded = True

    def own_copy(self) -> "Conditional":
        return self.with_bodies([body.clone() for body in self.bodies])

    def with_bodies(self, bodies: list[Graph]) -> "Conditional":
        return replace(self, bodies=bodies)

    def graphs(self) -> list[Graph]:
        return self.bodies

    def chosen_body(self) -> Graph | None:
        value = int.from_bytes(self.value, "little")
        choice = value if self.kind == "switch" else int(not value)
        return self.bodies[choice] if choice < len(self.bodies) else None
