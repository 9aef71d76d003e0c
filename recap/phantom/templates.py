"""The sentence templates of synthetic reports. In each tuple the commonest comes first."""

from recap.core.studies.observations import Progression
from recap.phantom.findings import FINDING_TYPES, SIDES, Change

# Noun phrases. `nodule` is "nodule" or, above 3 cm, "mass".
NAMES = {
    "Support Devices": ("{side} {nature} catheter", "{side} subclavian {nature} catheter"),
    "Cardiomegaly": ("{size} cardiomegaly", "{size} cardiac enlargement"),
    "Edema": ("{size} {nature} pulmonary edema", "{size} {nature} edema", "{size} {nature} interstitial edema"),
    "Consolidation": ("{size} {side} lung consolidation", "{size} {side} midlung consolidation"),
    "Atelectasis": ("{size} {side} basilar atelectasis", "{size} {side} lower lobe atelectasis"),
    "Lung Lesion": (
        "{size} {diameter} cm {nature} {side} lung {nodule}",
        "{size} {diameter} cm {nature} {side} {nodule}",
    ),
    "Pleural Effusion": ("{size} {side} pleural effusion", "{size} {side} effusion"),
    "Pneumothorax": ("{size} {nature} {side} pneumothorax", "{size} {nature} {side} apical pneumothorax"),
    "Fracture": ("{nature} {side} rib fracture", "{nature} {side} lateral rib fracture"),
}
UNCOUNTABLE = frozenset({"Cardiomegaly", "Edema", "Atelectasis"})

# What has gone has no size.
RESOLVED_NAMES = {
    "Support Devices": "{side} {nature} catheter",
    "Cardiomegaly": "cardiomegaly",
    "Edema": "{nature} pulmonary edema",
    "Consolidation": "{side} lung consolidation",
    "Atelectasis": "{side} basilar atelectasis",
    "Lung Lesion": "{nature} {side} lung {nodule}",
    "Pleural Effusion": "{side} pleural effusion",
    "Pneumothorax": "{nature} {side} pneumothorax",
    "Fracture": "{nature} {side} rib fracture",
}

# Sentences around a name. `a` is its article, if it takes one.
FRAMES: dict[Change | None, tuple[str, ...]] = {
    None: ("there is {a} {name}", "{a} {name} is present", "{a} {name} is seen"),
    Change.NEW: ("there is {a} new {name}", "the {name} is new", "{a} new {name} is seen"),
    Change.INCREASED: ("the {name} has increased", "the {name} has worsened", "there is {a} worsening {name}"),
    Change.DECREASED: ("the {name} has decreased", "the {name} has improved", "there is {a} improving {name}"),
    Change.UNCHANGED: ("the {name} is unchanged", "the {name} is stable", "there is {a} stable {name}"),
    Change.RESOLVED: (
        "the {name} has resolved",
        "the previously seen {name} has resolved",
        "the {name} has now resolved",
    ),
}
# Where the usual frames would read oddly.
SPECIAL_FRAMES: dict[tuple[str, Change | None], tuple[str, ...]] = {
    ("Support Devices", None): ("{a} {name} is in place", "there is {a} {name}", "{a} {name} is present"),
    ("Support Devices", Change.RESOLVED): ("the {name} has been removed", "there has been removal of the {name}"),
    ("Lung Lesion", Change.INCREASED): ("the {name} has increased", "the {name} is larger"),
    ("Lung Lesion", Change.DECREASED): ("the {name} has decreased", "the {name} is smaller"),
    ("Fracture", Change.RESOLVED): ("the {name} is no longer seen", "the {name} has resolved"),
}

NEGATIVES = {
    "Cardiomegaly": ("the heart size is normal", "the heart is normal in size", "there is no cardiomegaly"),
    "Edema": ("there is no pulmonary edema", "no pulmonary edema is seen", "no evidence of edema"),
    "Consolidation": ("there is no focal consolidation", "no focal consolidation is seen", "no consolidation"),
    "Pleural Effusion": ("there is no pleural effusion", "no pleural effusion is seen", "no pleural effusion"),
    "Pneumothorax": ("there is no pneumothorax", "no pneumothorax is seen", "no evidence of pneumothorax"),
    "Fracture": ("no rib fracture is seen", "there is no displaced fracture", "no acute fracture"),
}
CLEAR_PLEURA = (
    "there is no pleural effusion or pneumothorax",
    "no pleural effusion or pneumothorax is seen",
    "no pneumothorax or pleural effusion",
)

FIRST_OPENINGS = ("frontal view of the chest", "single frontal chest radiograph", "one view of the chest was obtained")
FOLLOW_UP_OPENINGS = ("comparison is made with the prior study", "the prior radiograph is available for comparison")
NO_CHANGE = ("the appearance of the chest is unchanged", "the chest is stable in appearance")
LUNG_VOLUMES = ("lung volumes are {volumes}", "there are {volumes} lung volumes")
FILLERS = (
    ("the trachea is midline", "the trachea is central"),
    ("the upper abdomen is unremarkable", "the visualized upper abdomen is normal"),
    ("the soft tissues are unremarkable", "the overlying soft tissues are normal"),
)

# What a graph built from the reports should find: the words that go with each finding, and with each progression.
ATTRIBUTE_WORDS = {
    finding: frozenset((*kind.sizes, *kind.natures, *(SIDES if kind.sided else ())))
    for finding, kind in FINDING_TYPES.items()
}
DIRECTION_WORDS = {
    Progression.BETTER: frozenset({"decreased", "improved", "improving", "resolved"}),
    Progression.WORSE: frozenset({"new", "increased", "worsened", "worsening"}),
    Progression.STABLE: frozenset({"unchanged", "stable"}),
}
