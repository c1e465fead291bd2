"""The families of laws that a target may follow."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from icplib.errors import DataError, unknown


class Kind(NamedTuple):
    """A row of the table of families."""

    title: str
    link: str  # unless the user brings another
    known_dispersion: bool
    model: str = "glm.GLM"  # the class that fits it, under icplib.models
    direction: str = ""  # what a positive coefficient means, unless it is a higher mean


HIGHER = "log odds ratios: a positive one moves {name} away from {first!r} and towards {last!r}"
LIKELIER = "log odds ratios: a positive one favours the category after the arrow over {first!r}"
SOONER = "log hazard ratios: a positive one brings the event sooner, so {name} is shorter"
FAMILIES = {
    "gaussian": Kind("Gaussian", "identity", False),
    "binomial": Kind("binomial", "logit", True),
    "poisson": Kind("Poisson", "log", True),
    "negative_binomial": Kind("negative binomial", "log", True),
    "gamma": Kind("Gamma", "log", False),
    "inverse_gaussian": Kind("Wald (inverse Gaussian)", "log", False),
    "ordinal": Kind("proportional-odds", "logit", True, "ordinal.Ordinal", HIGHER),
    "multinomial": Kind("multinomial", "logit", True, "multinomial.Multinomial", LIKELIER),
    "cox": Kind("Cox", "log", True, "cox.Cox", SOONER),
}
COUNTS = ("poisson", "negative_binomial")


@dataclass(frozen=True)
class Family:
    """A family and its link. The default is the linear model."""

    name: str = "gaussian"
    link: str = "identity"
    #: A count's variance is mu + alpha mu^2. None if alpha is estimated, which is done for each
    #: set, since what a set leaves unexplained depends on the set.
    alpha: float | None = 0.0
    source: Any = None  # the statsmodels family that the user gave, if any

    @property
    def kind(self) -> Kind:
        return FAMILIES.get(self.name, Kind(self.name.title(), self.link, False))

    @property
    def glm(self) -> bool:
        """Whether the target is one number, whose mean the model describes."""
        return self.kind.model == "glm.GLM"

    @property
    def linear(self) -> bool:
        """Whether the model is fitted by least squares."""
        return (self.name, self.link) == ("gaussian", "identity")


def family_of(family: Any) -> Family:
    """The family of this name, or a statsmodels family as it is, with its link and its alpha."""
    if isinstance(family, str):
        name = family.lower().replace(" ", "_").replace("-", "_")
        if name not in FAMILIES:
            raise unknown("family", family, ["auto", *FAMILIES])
        return Family(name, FAMILIES[name].link, None if name == "negative_binomial" else 0.0)
    from statsmodels.genmod import families  # slow to load

    if not isinstance(family, families.Family):
        raise DataError(
            f"family must be a name or a statsmodels family such as Poisson(), not {family!r}."
        )
    classes = [cls.__name__.lower() for cls in type(family).__mro__]
    name = next((name for name in FAMILIES if name.replace("_", "") in classes), classes[0])
    if name == "binomial":  # a used one remembers the trials of its last fit
        family = families.Binomial(family.link, check_link=False)
    return Family(name, type(family.link).__name__.lower(), getattr(family, "alpha", 0.0), family)
