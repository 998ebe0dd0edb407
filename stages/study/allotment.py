"""Dividing the time budget of `auto` among its members. Each estimator estimates its own cost."""

from ..estimators.cost import WIDE, Allotment, Profile, override
from ..estimators.registry import estimator_class
from ..settings.method import NamedModel
from ..storage.artifact import Metadata
from .presets import PortfolioEntry

# The budget is BASE_SECONDS up to BASE_SIZE, and then grows with the size to the power GROWTH.
BASE_SECONDS = 130
BASE_SIZE = 1_200_000
GROWTH = 0.7


def allot(
    members: list[tuple[PortfolioEntry, Metadata]],
    profile: Profile,
    max_seconds: float | None = None,
) -> list[Allotment]:
    """Adapt each member's job settings to its share. Unused time passes to the later members."""
    budget = BASE_SECONDS * max(1, profile.size / BASE_SIZE) ** GROWTH
    budget = min(budget, max_seconds or budget)
    shares = sum(member.share for member, _ in members if not _reason_to_skip(member, profile))
    allotments = []
    for member, settings in members:
        if reason := _reason_to_skip(member, profile):
            allotments.append(Allotment(settings, skipped=reason))
            continue
        if profile.is_large:
            settings = override(settings, model=member.large)
        estimator = estimator_class(NamedModel(**settings["model"]))
        allotments.append(estimator.allot(settings, profile, budget * member.share / shares))
        budget = max(0.0, budget - allotments[-1].seconds)
        shares -= member.share
    return allotments


def _reason_to_skip(member: PortfolioEntry, profile: Profile) -> str | None:
    if profile.is_large and member.large is None:
        return "the graph is large, and other models use the time better"
    requirements = {
        "features": (profile.features > 0, "the nodes have no features"),
        "wide": (not 0 < profile.features <= WIDE, "it is meant for data with many features"),
        "narrow": (profile.features <= WIDE, "it is meant for data with few features"),
    }
    checks = (requirements[need] for need in member.needs)
    return next((reason for is_met, reason in checks if not is_met), None)
