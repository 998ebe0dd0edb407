"""A generator of a customer-product graph, in which customers buy mostly from one aisle.

That aisle is the customer's class. Products are split evenly into aisles.
"""

from pathlib import Path

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from ...graph.build import Edges, build_heterogeneous, build_nodes
from ...graph.record import Events, Graph
from ...settings.strict import Strict

N_FEATURES = 16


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
    n_aisles = settings.aisles
    n_departments = settings.departments
    per_aisle = -(-settings.products // n_aisles)
    aisle = np.arange(settings.products) % n_aisles
    means = random.standard_normal((n_aisles, N_FEATURES)) * settings.signal / N_FEATURES**0.5

    def perturb(true_aisles: np.ndarray) -> np.ndarray:
        """Replace a fraction `mixing` of the aisles by random ones."""
        is_random = random.random(len(true_aisles)) < settings.mixing
        samples = random.integers(n_aisles, size=len(true_aisles))
        if n_departments:
            samples = (samples - samples % n_departments + true_aisles % n_departments) % n_aisles
        return np.where(is_random, samples, true_aisles)

    favourites = random.integers(n_aisles, size=settings.customers)
    buyers = np.repeat(np.arange(settings.customers), settings.purchases)
    # Squaring makes the first products of an aisle the most popular.
    ranks = (per_aisle * random.random(len(buyers)) ** 2).astype(int)
    products = (ranks * n_aisles + perturb(favourites[buyers])) % settings.products
    stars = 2 + 2 * (aisle[products] == favourites[buyers]) + random.integers(-1, 2, len(buyers))
    centres = means[aisle % (n_departments or n_aisles)]
    node_types = {
        "customer": build_nodes(np.empty((settings.customers, 0)), favourites, range(n_aisles)),
        "product": build_nodes(centres + random.standard_normal((len(aisle), N_FEATURES))),
    }
    times = random.random(len(buyers))
    sales = Events(buyers, products, times=times, labels=stars.astype(float)).take(times.argsort())
    _, first_sales = np.unique(sales.pairs(), return_index=True, axis=0)
    relations = {"bought": Edges("customer", "product", sales.take(first_sales))}
    if settings.brands:
        node_types["brand"] = build_nodes(np.empty((n_aisles * settings.brands, 0)))
        brands = perturb(aisle) + n_aisles * random.integers(settings.brands, size=len(aisle))
        relations["made"] = Edges("brand", "product", Events(brands, np.arange(len(aisle))))
    return build_heterogeneous(node_types, relations)
