"""The inputs of trees and of networks, against pandas and dense arithmetic."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from support import databases
from support.databases import day
from support.graphs import assert_close
from support.methods import gradients, method_of

from graphmill.estimators.features import history as history_table
from graphmill.estimators.features import windows
from graphmill.estimators.features.base import TrainingSample
from graphmill.estimators.features.history import HistoryFeaturiser, fit_history_featuriser
from graphmill.estimators.trees import Settings
from graphmill.graph.view import whole_view
from graphmill.nn.network import Shape
from graphmill.sampling.history import History
from graphmill.sampling.row_ids import GlobalRowIds
from graphmill.settings.times import DAY

TREES = Settings(windows=["2d", "7d"])


@pytest.fixture
def tables():
    tables = databases.shop()
    tables["customers"]["day"] = day(-1)
    return tables


def table_of(view, settings=TREES):
    examples = np.arange(view.edges.n_nodes)
    sample = TrainingSample(examples, examples, examples[:, None] % 2.0)
    table = HistoryFeaturiser(settings, fit_history_featuriser(view, sample, settings)[0])
    positions, rows = map(np.concatenate, zip(*table.rows(view, examples), strict=True))
    return rows[positions.argsort()]


def has_column(table, expected):
    expected = np.array(expected, float)[:, None]
    assert np.nanstd(expected) > 0
    return np.isclose(table, expected, rtol=1e-3, atol=1e-3, equal_nan=True).all(axis=0).any()


def days(number):
    return pd.Timedelta(days=number)


def test_a_bare_date_may_be_any_moment_of_its_day(folder, tables):
    orders = tables["orders"]
    orders["day"] += pd.Timedelta(hours=9)
    history = History(whole_view(databases.encoded(tables, databases.dataset("nodes"))[0]))
    examples = np.arange(len(orders))
    cutoffs = history.cutoffs(examples)
    customers = history.parents(history.keys_from("orders")[0], examples, cutoffs)
    counts = history.timeline(history.keys_from("payments")[0]).counts(customers, cutoffs)
    payments = tables["payments"]
    expected = [
        ((payments.payer == order.customer) & (payments.day < order.day.normalize())).sum()
        for order in orders.itertuples()
    ]
    assert counts.tolist() == expected


def test_an_outcome_that_is_not_filled_in_is_never_known(folder, tables):
    """Though every row of the training period has one."""
    orders = tables["orders"]
    is_open = orders.day > day(36)
    orders.loc[is_open, ["refund", "label"]] = None
    history = History(whole_view(databases.encoded(tables, databases.dataset("nodes"))[0]))
    known = history.outcomes("orders", np.arange(len(orders)), np.inf)[1]
    assert known.tolist() == (~is_open).tolist()


def test_whether_an_outcome_is_known_does_not_reveal_a_future_date(folder, tables):
    """Every order has a label after three days, and every other one is returned much later."""
    orders = tables["orders"]
    entry = databases.dataset("nodes")
    entry["nodes"][2]["outcomes"] = ["returned"]
    is_returned = np.arange(len(orders)) % 2 == 0

    def is_known(delay, cutoff):
        orders["returned"] = (orders.day + days(delay)).where(is_returned)
        history = History(whole_view(databases.encoded(tables, entry)[0]))
        rows = np.arange(len(orders))
        return history.outcomes("orders", rows, history.cutoffs(rows) + cutoff * DAY)[1]

    assert not is_known(delay=20, cutoff=10).any()
    assert is_known(delay=20, cutoff=25)[is_returned].all()
    # Dates within `known_after` delay nothing, whether or not a row has one.
    assert is_known(delay=2, cutoff=5).all()


def test_trees_read_what_pandas_computes(folder, tables):
    table = table_of(whole_view(databases.encoded(tables, databases.dataset("edges"))[0]))
    payments, orders = (
        tables[name].sort_values("day", kind="stable") for name in ("payments", "orders")
    )
    orders = orders.join(tables["products"].set_index("name"), on="product")
    items = tables["items"].join(orders.set_index("name")[["customer", "day"]], on="order")
    expected = []
    for payment in tables["payments"].itertuples():
        own = orders[(orders.customer == payment.payer) & (orders.day < payment.day)]
        week = own[own.day >= payment.day - days(7)]
        earlier = payments[payments.day < payment.day]
        same = earlier[(earlier.payer == payment.payer) & (earlier.payee == payment.payee)]
        back = earlier[(earlier.payer == payment.payee) & (earlier.payee == payment.payer)]
        bought = items[(items.customer == payment.payer) & (items.day < payment.day)]
        expected.append(
            {
                "own amount": payment.amount,
                "orders": len(own),
                "orders in a week": len(week),
                "mean in a week": week.amount.mean(),
                "sum in a week": week.amount.sum() if len(own) else np.nan,
                "largest": own.amount.max(),
                "last": own.amount.tail(1).mean(),
                "mean of the last four": own.amount.tail(4).mean(),
                "recency": (payment.day - own.day.max()) / pd.Timedelta(microseconds=1),
                "known refunds": own[own.day + days(3) < payment.day].refund.mean(),
                "price of the products": own.price.mean(),
                "items": len(bought),
                "weight of the items": bought.weight.mean(),
                "received": (earlier.payee == payment.payee).sum(),
                "the pair": len(same),
                "the reverse pair": len(back),
                "its last fee": back.fee.tail(1).mean(),
            }
        )
    for name, column in pd.DataFrame(expected).items():
        assert has_column(table, column), name


def test_an_undirected_edge_has_one_history_and_no_order(folder, tables):
    entry = databases.dataset("edges", directed=False)
    payments = tables["payments"]
    table = table_of(whole_view(databases.encoded(tables, entry)[0]))
    turned = payments.rename(columns={"payer": "payee", "payee": "payer"})
    other = table_of(whole_view(databases.encoded(tables | {"payments": turned}, entry)[0]))
    np.testing.assert_array_equal(table, other)
    ends = [{row.payer, row.payee} for row in payments.itertuples()]
    pairs = [
        sum(pair == own for pair, before in zip(ends, payments.day < when, strict=True) if before)
        for own, when in zip(ends, payments.day, strict=True)
    ]
    assert has_column(table, pairs)


def test_the_table_is_the_same_in_pieces(folder, tables, monkeypatch):
    view = whole_view(databases.encoded(tables, databases.dataset("nodes"))[0])
    whole = table_of(view)
    monkeypatch.setattr(windows, "CHUNK_ROWS", 7)
    monkeypatch.setattr(history_table, "CHUNK_CELLS", 20_000)
    np.testing.assert_array_equal(table_of(view), whole)


def test_without_known_after_no_label_or_outcome_is_an_input(folder, tables):
    entry = databases.dataset("nodes")
    del entry["nodes"][2]["known_after"]
    before = table_of(whole_view(databases.encoded(tables, entry)[0]))
    tables["orders"][["label", "refund"]] = tables["orders"][["label", "refund"]].to_numpy()[::-1]
    np.testing.assert_array_equal(table_of(whole_view(databases.encoded(tables, entry)[0])), before)


def neighbours(view, example, choice, key=0, fanout=4):
    """The names of the rows that the customer of an order hears, by table."""
    builder = method_of("sage", {"depth": 2}, "temporal", {"fanout": [fanout], "choice": choice})
    examples = np.array([example])
    block = builder.bind(view, {}).sampler(examples).batch(examples, np.uint64(key)).blocks[0]
    indptr, indices, _ = block.csr.arrays
    numbering = GlobalRowIds(History(view))
    (customer,) = numbering.by_table(block.nodes.numpy()[: block.n_dst])["customers"][0]
    heard = block.nodes.numpy()[indices[indptr[customer] : indptr[customer + 1]]]
    return numbering.by_table(heard)["orders"][1].tolist()


def test_the_sampler_takes_the_latest_or_any_earlier_rows(folder, tables):
    view = whole_view(databases.encoded(tables, databases.dataset("nodes"))[0])
    orders = tables["orders"]
    example = orders.day.idxmax()
    own = orders[(orders.customer == orders.customer[example]) & (orders.day < orders.day[example])]
    assert (
        neighbours(view, example, "recent")
        == own.day.sort_values(kind="stable").index[-4:].tolist()
    )
    assert set(neighbours(view, example, "uniform", fanout="all")) == set(own.index)

    draws = [neighbours(view, example, "uniform", key) for key in range(300)]
    assert all(len(set(draw)) == 4 for draw in draws)
    counts = Counter(row for draw in draws for row in draw)
    assert counts.keys() == set(own.index)
    expected = 300 * 4 / len(own)
    assert max(abs(count - expected) for count in counts.values()) < 4 * expected**0.5


def layer_and_block(tables, name, device):
    view = whole_view(databases.encoded(tables, databases.dataset("nodes"))[0])
    keys = {"depth": 3, "relations": "separate"}
    builder = method_of(name, keys, "temporal", {"fanout": [3]}, device)
    examples = np.arange(5)
    block = builder.bind(view, {}).sampler(examples).batch(examples, np.uint64(0)).blocks[0]
    network = builder.network(Shape(8, 8, relations=builder.bind(view, {}).count_relations()))
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    indptr, indices, columns = block.csr.arrays
    masks = torch.zeros(len(block.relation_degrees), block.n_dst, columns)
    destinations = np.repeat(np.arange(block.n_dst), np.diff(indptr))
    np.add.at(masks.numpy(), (block.relations, destinations, indices), 1)
    return network.layers[0].core, block, masks, torch.randn(columns, 8)


def assert_same_gradients(layer, actual, expected):
    assert_close(actual, expected)
    for pair in zip(gradients(layer, actual), gradients(layer, expected), strict=True):
        assert_close(*pair, 1e-3)


def product(linear, x):
    return x @ linear.weight.cpu() + (0 if linear.bias is None else linear.bias.cpu())


def test_sage_has_a_mean_for_each_key_and_direction(folder, tables, device):
    layer, block, masks, x = layer_and_block(tables, "sage", device)
    expected = product(layer.own, x[: block.n_dst])
    for mask, linear in zip(masks, layer.neighbours, strict=True):
        expected = expected + product(linear, mask @ x / mask.sum(1, keepdim=True).clamp_min(1))
    assert_same_gradients(layer, layer(block.to(device), x.to(device)), expected)
    for part, mask in zip(block.by_relation, masks, strict=True):
        assert_close(part.degrees[: block.n_dst], mask.sum(1))


def test_tgat_equals_dense_attention(folder, tables, device):
    layer, block, masks, x = layer_and_block(tables, "tgat", device)
    d = block.n_dst
    frequencies, phases = layer.time.log_frequencies.cpu().exp(), layer.time.phases.cpu()
    phi = (torch.from_numpy(block.row_ages)[:, None] * frequencies + phases).cos()
    q, k, v = (
        product(of_states, x) + product(of_ages, phi)
        for of_states, of_ages in zip(layer.of_states, layer.of_ages, strict=True)
    )
    total = product(layer.own, x[:d])
    for mask, offset, linear in zip(masks, layer.queries.cpu(), layer.relations, strict=True):
        heads = []
        for head in (slice(0, 4), slice(4, 8)):
            p = ((q[:d] + offset)[:, head] @ k[:, head].T / 2).exp() * mask
            heads.append(p / p.sum(1, keepdim=True).clamp_min(1e-30) @ v[:, head])
        total = total + product(linear, torch.cat(heads, 1))
    expected = product(layer.output, total.relu())
    assert_same_gradients(layer, layer(block.to(device), x.to(device)), expected)


def test_a_horizon_hides_what_an_example_would_see(folder, tables):
    view = whole_view(databases.encoded(tables, databases.dataset("nodes"))[0])
    horizon = day(20)
    frozen = table_of(replace(view, cutoffs=horizon.value / 1000))
    orders = tables["orders"]
    counts = [
        ((orders.customer == order.customer) & (orders.day < min(order.day, horizon))).sum()
        for order in orders.itertuples()
    ]
    assert has_column(frozen, counts)
