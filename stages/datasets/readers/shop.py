"""A generator of a customer-product graph, in which customers buy mostly from one aisle.

That aisle is the customer's class. Products are split evenly into aisles.
"""

from pathlib import Path

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from ...graph.build import Edges, build_heterogeneous, build_nodes
from ...graph.record import Events, Graph
from ...settings.strict import Strict

FEATURES = 16


class Settings(Strict):
    customers: PositiveInt = Field(default=400, description="The number of customers.")
    products: PositiveInt = Field(default=600, description="The number of products.")
    aisles: int = Field(default=12, ge=2, description="The number of product categories.")
    departments: NonNegativeInt = Field(
        default=0,
        description="The number of groups of aisles. If above 0, features reveal only the "
        "department, and a random edge stays within it.",
    )
    brands: NonNegativeInt = Field(default=0, description="The number of brands per aisle.")
    purchases: PositiveInt = Field(default=15, description="Purchases per customer, with repeats.")
    mixing: float = Field(default=0.3, ge=0, le=1, description="The fraction of random edges.")
    signal: NonNegativeFloat = Field(
        default=1.5, description="The norm of an aisle's mean features, with noise of variance 1."
    )
    seed: NonNegativeInt = Field(default=0, description="The generator's random seed.")


def read(settings: Settings, files: list[Path]) -> Graph:
    random = np.random.default_rng(settings.seed)
    aisles = settings.aisles
    departments = settings.departments
    per_aisle = -(-settings.products // aisles)
    aisle = np.arange(settings.products) % aisles
    means = random.standard_normal((aisles, FEATURES)) * settings.signal / FEATURES**0.5

    def perturb(original: np.ndarray) -> np.ndarray:
        """Replace a fraction `mixing` of the aisles by random ones."""
        is_random = random.random(len(original)) < settings.mixing
        samples = random.integers(aisles, size=len(original))
        if departments:
            samples = (samples - samples % departments + original % departments) % aisles
        return np.where(is_random, samples, original)

    favourites = random.integers(aisles, size=settings.customers)
    buyers = np.repeat(np.arange(settings.customers), settings.purchases)
    # Squaring makes the first products of an aisle the most popular.
    ranks = (per_aisle * random.random(len(buyers)) ** 2).astype(int)
    products = (ranks * aisles + perturb(favourites[buyers])) % settings.products
    stars = 2 + 2 * (aisle[products] == favourites[buyers]) + random.integers(-1, 2, len(buyers))
    centres = means[aisle % (departments or aisles)]
    node_types = {
        "customer": build_nodes(np.empty((settings.customers, 0)), favourites, range(aisles)),
        "product": build_nodes(centres + random.standard_normal((len(aisle), FEATURES))),
    }
    times = random.random(len(buyers))
    sales = Events(buyers, products, times=times, labels=stars.astype(float)).take(times.argsort())
    _, first_sales = np.unique(sales.pairs(), return_index=True, axis=0)
    relations = {"bought": Edges("customer", "product", sales.take(first_sales))}
    if settings.brands:
        node_types["brand"] = build_nodes(np.empty((aisles * settings.brands, 0)))
        brands = perturb(aisle) + aisles * random.integers(settings.brands, size=len(aisle))
        relations["made"] = Edges("brand", "product", Events(brands, np.arange(len(aisle))))
    return build_heterogeneous(node_types, relations)
