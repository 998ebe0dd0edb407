"""Random databases with a known future, each with one planted leak or none.

A shop's question is whether a customer will order within a window, and a lender's whether a loan
will default. Every database has honest columns of random strength, some of them very strong. The
simulation runs one period past the export, which gives the score that comes true.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

START = pd.Timestamp("2021-01-01")
Frames = dict[str, pd.DataFrame]
Random = np.random.Generator


@dataclass(frozen=True)
class Case:
    """An export with its question, and the next period.

    leak:     the kind of leak, or "none"
    planted:  the names of the tables and columns that leak
    new_rows: the tables with which to predict the next period, as of the time `at`
    outcomes: the next period's labels, by id
    """

    leak: str
    planted: list[str]
    tables: Frames
    question: dict[str, Any]
    new_rows: Frames
    at: str
    outcomes: pd.Series


def timestamps(days: Any) -> Any:
    return START + pd.to_timedelta(np.round(np.asarray(days, float) * 86_400), "s")


class Shop:
    """Customers order at their own rates, from the day on which they join until they quit."""

    def __init__(self, random: Random) -> None:
        self.random = random
        n = self.n = int(random.integers(800, 3000))
        self.end = float(random.integers(500, 1000))
        self.window = int(random.choice([30, 60, 90]))
        self.joined = random.uniform(0, random.uniform(0.5, 1) * self.end, n)
        tier, contract = random.integers(3, size=n), random.integers(2, size=n)
        rate = random.uniform(1, 3) ** (tier - 1) * random.lognormal(0, random.uniform(0.1, 0.8), n)
        rate /= random.uniform(10, 70)
        lifetime = random.uniform(250, 800) * random.uniform(1, 4) ** (contract - 0.5)
        self.quit = self.joined + random.exponential(lifetime)
        active_days = np.minimum(self.quit, self.end + self.window) - self.joined
        owners = np.repeat(np.arange(n), random.poisson(rate * active_days))
        days = self.joined[owners] + random.random(len(owners)) * active_days[owners]
        prices = random.lognormal(3, 0.7, 60).round(2)
        products = random.integers(60, size=len(owners))
        orders = {
            "customer_id": owners + 1,
            "product_id": products + 1,
            "day": days,
            "amount": (prices[products] * (1 + random.poisson(0.7, len(owners)))).round(2),
            "channel": random.choice(["web", "app", "store"], len(owners), p=[0.5, 0.3, 0.2]),
        }
        self.orders = pd.DataFrame(orders).sort_values("day", ignore_index=True)
        self.orders.insert(0, "order_id", self.orders.index + 1)
        self.past = self.orders[self.orders.day < self.end]
        customers = {
            "customer_id": np.arange(n) + 1,
            "joined": timestamps(self.joined),
            "tier": np.array(["basic", "plus", "premium"])[tier],
            "contract": np.array(["monthly", "yearly"])[contract],
            "survey_score": (rate * random.lognormal(0, random.uniform(0, 0.5), n) * 500).round(),
            "age": (
                45 - random.uniform(0, 20) * self.joined / self.end + random.normal(0, 9, n)
            ).round(),
            "region": random.choice(["north", "south", "east", "west"], n),
        }
        self.tables = {
            "customers": pd.DataFrame(customers),
            "products": pd.DataFrame({"product_id": np.arange(60) + 1, "price": prices}),
            "orders": self.past.assign(placed=timestamps(self.past.day)).drop(columns="day"),
        }
        if random.random() < 0.5:
            parents = np.repeat(self.past.order_id, 1 + random.poisson(0.5, len(self.past)))
            lines = {"order_id": parents, "weight": random.random(len(parents)).round(2)}
            self.tables["parcels"] = pd.DataFrame(lines)

    def case(self, leak: str, planted: list[str]) -> Case:
        question = {"any": "orders", "entity": "customers", "within": f"{self.window}d"}
        ids = self.tables["customers"].customer_id
        ordered = ids.isin(self.orders.customer_id[self.orders.day >= self.end]).set_axis(ids)
        return Case(leak, planted, self.tables, question, {}, str(timestamps(self.end)), ordered)

    def stale_orders(self) -> pd.DataFrame:
        """Return the orders as a batch job last saw them, up to 45 days before the export."""
        age = self.random.choice([0, self.random.uniform(0, 45)])
        return self.past[self.past.day < self.end - age]

    def by_customer(self, values: pd.Series, default: float = 0) -> np.ndarray:
        return values.reindex(np.arange(self.n) + 1, fill_value=default).to_numpy()

    def add(self, **columns: Any) -> list[str]:
        self.tables["customers"] = self.tables["customers"].assign(**columns)
        return [f"customers.{name}" for name in columns]

    def has_left(self) -> np.ndarray:
        """Return the mask of those who quit before the export, and whose leaving was recorded."""
        return (self.quit < self.end) & (self.random.random(self.n) < self.random.uniform(0.6, 1.2))

    def count(self) -> list[str]:
        return self.add(x=self.by_customer(self.stale_orders().groupby("customer_id").size()))

    def noisy_count(self) -> list[str]:
        """Add a count that includes up to a third more orders than were exported."""
        counts = self.by_customer(self.past.groupby("customer_id").size())
        return self.add(x=counts + self.random.poisson(counts * self.random.uniform(0, 0.33)))

    def filtered_count(self) -> list[str]:
        orders = self.stale_orders()
        return self.add(
            x=self.by_customer(orders[orders.channel == "web"].groupby("customer_id").size())
        )

    def recent_count(self) -> list[str]:
        orders = self.past[self.past.day > self.end - self.random.uniform(30, 365)]
        return self.add(x=self.by_customer(orders.groupby("customer_id").size()))

    def total(self) -> list[str]:
        totals = self.by_customer(self.stale_orders().groupby("customer_id").amount.sum())
        return self.add(x=(totals * self.random.uniform(0.1, 3)).round())

    def bucketed_total(self) -> list[str]:
        totals = self.by_customer(self.stale_orders().groupby("customer_id").amount.sum())
        bounds = np.quantile(totals, np.sort(self.random.uniform(0.3, 0.95, 2)))
        return self.add(x=np.array(["bronze", "silver", "gold"])[bounds.searchsorted(totals)])

    def latest_value(self) -> list[str]:
        latest = self.stale_orders().groupby("customer_id").amount.last()
        return self.add(x=self.by_customer(latest, np.nan))

    def days_since_last_order(self) -> list[str]:
        last = self.by_customer(self.stale_orders().groupby("customer_id").day.max(), np.nan)
        return self.add(x=(self.end - last).round())

    def date_of_last_order(self) -> list[str]:
        last = self.by_customer(self.stale_orders().groupby("customer_id").day.max(), np.nan)
        return self.add(last_seen=timestamps(last))

    def count_in_orders(self) -> list[str]:
        counts = self.past.groupby("customer_id").order_id.transform("size")
        self.tables["orders"] = self.tables["orders"].assign(x=counts)
        return ["orders.x"]

    def status(self) -> list[str]:
        return self.add(x=np.where(self.has_left(), "closed", "open"))

    def status_with_update_time(self) -> list[str]:
        has_left = self.has_left()
        is_edited = self.random.random(self.n) < self.random.uniform(0, 0.7)
        edited = self.random.uniform(self.joined, self.end)
        updated = np.select([has_left, is_edited], [self.quit, edited], self.joined)
        return self.add(x=np.where(has_left, "closed", "open"), updated_at=timestamps(updated))

    def undated_table(self) -> list[str]:
        ids = np.flatnonzero(self.has_left()) + 1
        reasons = self.random.choice(["price", "moved"], len(ids))
        self.tables["exits"] = pd.DataFrame({"customer_id": ids, "reason": reasons})
        return ["exits"]

    def inherited_time(self) -> list[str]:
        """Add complaints, which those who quit file about their last order long after it."""
        last = self.past.groupby("customer_id").order_id.last()
        ids = last[self.has_left()[last.index - 1]].to_numpy()
        topics = self.random.choice(["late", "broken"], len(ids))
        self.tables["complaints"] = pd.DataFrame({"order_id": ids, "topic": topics})
        return ["complaints"]

    leaks: tuple[Callable[[Any], list[str]], ...] = (
        *(count, noisy_count, filtered_count, recent_count, total, bucketed_total, latest_value),
        *(days_since_last_order, date_of_last_order, count_in_orders),
        *(status, status_with_update_time, undated_table, inherited_time),
    )


class Lender:
    """Customers take one or more loans, whose defaults follow from a grade and an income."""

    def __init__(self, random: Random) -> None:
        self.random = random
        n_loans = int(random.integers(2000, 5000))
        n = self.n = int(n_loans / random.choice([1, 1, 2, 4]))
        self.end = 900.0
        owners = random.permutation(np.arange(n_loans) % n)
        days = random.uniform(100, self.end * 1.2, n_loans)
        income, grade = random.normal(size=n), random.integers(5, size=n_loans)
        logits = random.uniform(0, 2.5) * income[owners] + random.uniform(0, 1) * (grade - 2)
        is_default = random.logistic(logits - random.uniform(0.5, 2.5)) > 0
        loans = {
            "loan_id": np.arange(n_loans) + 1,
            "customer_id": owners + 1,
            "issued": timestamps(days),
            "amount": random.lognormal(8, 1, n_loans).round(),
            "grade": np.array(list("ABCDE"))[grade],
            "defaulted": is_default.astype(int),
        }
        self.is_past, self.days, self.owners = days < self.end, days, owners
        self.is_past_default = is_default & self.is_past
        customers = {
            "customer_id": np.arange(n) + 1,
            "joined": timestamps(random.uniform(0, 100, n)),
            "income": (40_000 * np.exp(-income / 2)).round(),
            "region": random.choice(["north", "south", "east", "west"], n),
        }
        self.tables = {"customers": pd.DataFrame(customers), "loans": pd.DataFrame(loans)}

    def case(self, leak: str, planted: list[str]) -> Case:
        loans = self.tables["loans"]
        new = loans[~self.is_past]
        question = {"label": "loans.defaulted", "known_after": "30d"}
        tables = self.tables | {"loans": loans[self.is_past]}
        new_rows = {"loans": new.drop(columns="defaulted")}
        outcomes = new.defaulted.set_axis(new.loan_id)
        return Case(
            leak, planted, tables, question, new_rows, str(timestamps(1.2 * self.end)), outcomes
        )

    def recorded_defaults(self) -> np.ndarray:
        return self.is_past_default & (
            self.random.random(len(self.days)) < self.random.uniform(0.5, 1.3)
        )

    def add(self, table: str, **columns: Any) -> list[str]:
        self.tables[table] = self.tables[table].assign(**columns)
        return [f"{table}.{name}" for name in columns]

    def flag(self) -> list[str]:
        is_blocked = np.bincount(self.owners, self.recorded_defaults(), self.n) > 0
        is_mistake = self.random.random(self.n) < self.random.choice(
            [0, self.random.uniform(0, 0.03)]
        )
        return self.add("customers", x=is_blocked | is_mistake)

    def count_of_labels(self) -> list[str]:
        return self.add("customers", x=np.bincount(self.owners, self.is_past_default, self.n))

    def flag_with_update_time(self) -> list[str]:
        updated = (self.tables["customers"].joined - START).dt.total_seconds().to_numpy() / 86_400
        is_edited = self.random.random(self.n) < self.random.uniform(0, 0.6)
        updated = np.where(is_edited, self.random.uniform(100, self.end, self.n), updated)
        rows = self.recorded_defaults()
        np.maximum.at(updated, self.owners[rows], self.days[rows] + 20)
        risk = np.where(np.bincount(self.owners, rows, self.n), "high", "normal")
        return self.add("customers", x=risk, updated_at=timestamps(updated))

    def later_column(self) -> list[str]:
        recovered = self.tables["loans"].amount * self.random.uniform(0.1, 1, len(self.days))
        default = self.random.choice([0, np.nan])
        return self.add("loans", x=np.where(self.recorded_defaults(), recovered.round(), default))

    def undated_table(self) -> list[str]:
        ids = self.owners[self.recorded_defaults()] + 1
        agencies = self.random.choice(["a", "b"], len(ids))
        self.tables["collections"] = pd.DataFrame({"customer_id": ids, "agency": agencies})
        return ["collections"]

    leaks: tuple[Callable[[Any], list[str]], ...] = (
        *(flag, count_of_labels, flag_with_update_time, later_column, undated_table),
    )


def random_case(seed: int) -> Case:
    """Return a database in which, two times in three, a leak of a random kind is planted."""
    random = np.random.default_rng(seed)
    world = Shop(random) if random.random() < 0.7 else Lender(random)
    if random.random() < 1 / 3:
        return world.case("none", [])
    plant = world.leaks[random.integers(len(world.leaks))]
    return world.case(f"{type(world).__name__.lower()}: {plant.__name__}", plant(world))
