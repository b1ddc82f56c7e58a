"""The facts behind `warploom inspect`: each module's images and kernels, and whether a GPU can run them."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from warploom.errors import WarploomError
from warploom.isa.binary.choice import DeviceCode, NoImageError, choose_code
from warploom.isa.binary.contents import Contents, read_all_contents
from warploom.isa.binary.cubin import Resources
from warploom.isa.binary.files import DeviceFile
from warploom.isa.binary.image import Image

if TYPE_CHECKING:
    from warploom.device.settings import Settings


class Verdict(NamedTuple):
    runs: bool | None  # None: an image suits the GPU, and its instructions were not looked at
    reason: str = ""


@dataclass
class ModuleSurvey:
    images: list[Image]
    candidates: list[Image]  # `images` and, with -rdc=true, the unlinked ones
    code: DeviceCode | None = None
    refusal: str = ""  # why there is no code
    contents: dict[Image, Contents] = field(default_factory=dict)
    kernels: dict[str, Resources | None] = field(default_factory=dict)
    verdicts: dict[str, Verdict] = field(default_factory=dict)

    def verdict(self, kernel: str) -> Verdict:
        if not self.code:
            return Verdict(False, self.refusal)
        if kernel not in self.kernels:
            return Verdict(False, f"it is not in the {self.code.image}, which is the image that runs")
        return self.verdicts.get(kernel, Verdict(None))


def survey_images(file: DeviceFile, capability: int, isa: str, max_capability: int | None) -> list[ModuleSurvey]:
    """Reads headers only."""
    surveys = [ModuleSurvey([image for image in images if not image.unit], images) for images in file.candidates]
    for survey in surveys:
        try:
            survey.code = choose_code(survey.candidates, capability, isa, max_capability)
        except NoImageError as error:
            survey.refusal = error.explanation
    return surveys


def find_kernels(surveys: list[ModuleSurvey]) -> None:
    found = iter(read_all_contents([image for survey in surveys for image in survey.images]))
    for survey in surveys:
        survey.contents = {image: next(found) for image in survey.images}
        fullest = max(survey.images, key=lambda image: (image.kind == "cubin", image.target))
        shown = survey.code.image if survey.code and survey.code.image in survey.contents else fullest
        survey.kernels = dict(survey.contents[shown].kernels)


def try_kernels(survey: ModuleSurvey, names: list[str], settings: "Settings") -> None:
    """Does what a launch does before the kernel starts."""
    if not names or survey.images[0].relocatable:
        survey.verdicts = dict.fromkeys(names, Verdict(False, "it is not linked yet"))
        return
    from warploom.device.modules.code import Module
    from warploom.device.settings import Observer
    from warploom.memory.arena import DeviceMemory

    module = None
    for name in names:
        try:
            module = module or Module(survey.candidates, DeviceMemory(), settings, Observer())
            survey.kernels[name] = module.resources(name)
            _, fallback = module.link(name)
            survey.verdicts[name] = Verdict(True, f"as PTX: {fallback}" if fallback else "")
        except WarploomError as error:
            survey.verdicts[name] = Verdict(False, str(error))
    if module:
        module.unload()
