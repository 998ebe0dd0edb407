"""A generator of a shop's database. Customers order at their own pace, until they are put off.

Late deliveries put a customer off, and some products are late more often than others. So whether
someone will order again shows in how often and how lately they ordered, and in what happened then.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
from pydantic import Field, NonNegativeInt, PositiveInt

from ...data.ingestion import graph_from_tables
from ...graph.record import Graph
from ...io.typed import table_from_columns
from ...settings.schema import Schema
from ...settings.strict import Strict
from ...settings.tables import NodeTable
from ...settings.targets import DerivedTargets

START = np.datetime64("2023-01-01T00:00:00")
DAY = 86_400
REGIONS = ["east", "north", "south", "west"]
AISLES = ["books", "garden", "kitchen", "toys"]
# The chance that an order is the last, after one on time and after a late one.
LEAVING = (0.01, 0.25)


class Settings(Strict):
    customers: PositiveInt = Field(default=300, description="They join in the first half.")
    products: PositiveInt = Field(default=40, description="Each has a price and an aisle.")
    orders: PositiveInt = Field(
        default=30, description="Per customer who never leaves, on average."
    )
    days: PositiveInt = Field(default=730, description="The length of the history.")
    within: str = Field(default="60d", description="The window in which to predict an order.")
    seed: NonNegativeInt = Field(default=0, description="Seeds the whole database.")


def generate(settings: Settings) -> dict[str, pa.Table]:
    """The tables `customers`, `products` and `orders`."""
    random = np.random.default_rng(settings.seed)
    end = settings.days * DAY
    joined = random.integers(end // 2, size=settings.customers)
    is_member = random.random(settings.customers) < 0.3
    prices = random.lognormal(3, 0.7, settings.products).round(2)
    lateness = random.beta(1, 8, settings.products)

    pace = random.gamma(2, 1 / 2, settings.customers) * np.where(is_member, 1.5, 0.8)
    sizes = random.poisson(settings.orders * pace)
    customers = np.repeat(np.arange(settings.customers), sizes)
    seconds = random.integers(joined[customers] + 1, end)
    seconds = seconds[np.lexsort([seconds, customers])]
    products = random.integers(settings.products, size=len(customers))
    is_late = random.random(len(customers)) < lateness[products]
    is_last = random.random(len(customers)) < np.take(LEAVING, is_late)
    lasts_before = is_last.cumsum() - is_last
    placed = np.flatnonzero(lasts_before == lasts_before[(sizes.cumsum() - sizes)[customers]])
    placed = placed[seconds[placed].argsort(kind="stable")]
    quantities = 1 + random.poisson(0.5, len(placed))

    of_customers = {
        "customer_id": 1 + np.arange(settings.customers),
        "joined": (START + joined).astype("datetime64[D]"),
        "region": pa.array(REGIONS).take(random.integers(len(REGIONS), size=settings.customers)),
        "member": is_member,
    }
    of_products = {
        "product_id": 1 + np.arange(settings.products),
        "aisle": pa.array(AISLES).take(random.integers(len(AISLES), size=settings.products)),
        "price": prices,
    }
    of_orders = {
        "order_id": 1 + np.arange(len(placed)),
        "customer_id": 1 + customers[placed],
        "product_id": 1 + products[placed],
        "placed": START + seconds[placed],
        "amount": (prices[products[placed]] * quantities).round(2),
        "late": is_late[placed],
    }
    columns = {"customers": of_customers, "products": of_products, "orders": of_orders}
    return {name: pa.table(table) for name, table in columns.items()}


def read(settings: Settings, files: list[Path]) -> Graph:
    links = {"customer_id": "customers", "product_id": "products"}
    keys: dict[str, dict] = {
        "customers": {"id": "customer_id", "time": "joined"},
        "products": {"id": "product_id"},
        "orders": {
            "id": "order_id",
            "time": "placed",
            "links": links,
            "outcomes": ["late"],
            "known_after": "7d",
        },
    }
    tables = [
        table_from_columns(name, dict(zip(table.column_names, table.columns, strict=True)))
        for name, table in generate(settings).items()
    ]
    schema = Schema(
        nodes=[NodeTable(path=table.file, type=table.file, **keys[table.file]) for table in tables],
        targets=DerivedTargets(type="customers", any="orders", within=settings.within),
        forecast=True,
    )
    return graph_from_tables(schema, *tables)
