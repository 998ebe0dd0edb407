"""A generator of customers who buy products, mostly from the few aisles that they favour."""

from pathlib import Path

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from ...graph.build import Edges, build_nodes
from ...graph.events import Events
from ...graph.heterogeneous import build_heterogeneous
from ...graph.record import Graph
from ...settings.strict import Strict

FEATURES = 16


class Settings(Strict):
    customers: PositiveInt = Field(default=400, description="Each has a favourite aisle as class.")
    products: PositiveInt = Field(
        default=600, description="They are spread evenly over the aisles."
    )
    aisles: int = Field(default=12, ge=2, description="Each has as many brands as `brands` says.")
    departments: NonNegativeInt = Field(
        default=0,
        description="Groups of aisles. With any, features tell only the department, and an edge "
        "that ignores the aisles stays in it.",
    )
    brands: NonNegativeInt = Field(default=0, description="Nodes of a third type, per aisle.")
    purchases: PositiveInt = Field(default=15, description="Per customer, before repeats merge.")
    mixing: float = Field(
        default=0.3, ge=0, le=1, description="The share of edges that ignore the aisles."
    )
    signal: NonNegativeFloat = Field(
        default=1.5, description="How far a product's features tell its aisle, in units of noise."
    )
    seed: NonNegativeInt = Field(default=0, description="Seeds the whole graph.")


def read(settings: Settings, files: list[Path]) -> Graph:
    random = np.random.default_rng(settings.seed)
    aisles = settings.aisles
    departments = settings.departments
    shelf = -(-settings.products // aisles)
    aisle = np.arange(settings.products) % aisles
    means = random.standard_normal((aisles, FEATURES)) * settings.signal / FEATURES**0.5

    def mostly(usual: np.ndarray) -> np.ndarray:
        strays = random.random(len(usual)) < settings.mixing
        others = random.integers(aisles, size=len(usual))
        if departments:
            others = (others - others % departments + usual % departments) % aisles
        return np.where(strays, others, usual)

    favourite = random.integers(aisles, size=settings.customers)
    buyers = np.repeat(np.arange(settings.customers), settings.purchases)
    # Squared, so that the front of a shelf sells best.
    places = (shelf * random.random(len(buyers)) ** 2).astype(int)
    bought = (places * aisles + mostly(favourite[buyers])) % settings.products
    stars = 2 + 2 * (aisle[bought] == favourite[buyers]) + random.integers(-1, 2, len(buyers))
    told = means[aisle % (departments or aisles)]
    node_types = {
        "customer": build_nodes(np.empty((settings.customers, 0)), favourite, range(aisles)),
        "product": build_nodes(told + random.standard_normal((len(aisle), FEATURES))),
    }
    times = random.random(len(buyers))
    sales = Events(buyers, bought, times=times, labels=stars.astype(float)).take(times.argsort())
    _, first_sales = np.unique(sales.pairs(), return_index=True, axis=0)
    relations = {"bought": Edges("customer", "product", sales.take(first_sales))}
    if settings.brands:
        node_types["brand"] = build_nodes(np.empty((aisles * settings.brands, 0)))
        makers = mostly(aisle) + aisles * random.integers(settings.brands, size=len(aisle))
        relations["made"] = Edges("brand", "product", Events(makers, np.arange(len(aisle))))
    return build_heterogeneous(node_types, relations)
