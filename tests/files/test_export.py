import csv
import io
import json

import arviz
import numpy as np
import polars as pl
import pytest

from engine.draws import Axis, Draws, Variable
from engine.errors import InvalidInput
from service.export import formats, netcdf
from service.export.selection import select

SCHOOLS = Axis(3, "school", ("A", "B, upper", "Zürich"))
VARIABLES = (
    Variable("mu"),
    Variable("theta", (SCHOOLS,)),
    Variable("link", (SCHOOLS, SCHOOLS)),
    Variable("b", (Axis(2),)),
)


def make_draws(variables=VARIABLES):
    rng = np.random.default_rng(1)
    values = rng.normal(size=(sum(variable.size for variable in variables), 2, 7))
    return Draws(variables, values, {"diverging": values[0] > 1, "energy": rng.normal(size=(2, 7))})


def export(draws, name):
    return b"".join(formats.FORMATS[name].pieces(draws))


def open_in_arviz(draws, folder):
    (folder / "draws.nc").write_bytes(export(draws, "netcdf"))
    return arviz.from_netcdf(folder / "draws.nc")


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(formats, "PIECE_VALUES", 50)
    monkeypatch.setattr(netcdf, "SLAB_VALUES", 20)


def test_json_holds_every_draw_exactly():
    draws = make_draws()
    assert json.loads(export(draws, "json")) == {
        "draws": dict(zip(draws.element_names, draws.values.tolist(), strict=True))
    }


@pytest.mark.parametrize(("name", "read"), [("csv", pl.read_csv), ("parquet", pl.read_parquet)])
def test_a_table_has_a_row_for_each_draw(name, read):
    draws = make_draws()
    table = read(io.BytesIO(export(draws, name)))
    assert table.columns == ["chain", "draw", *draws.element_names]
    assert table.rows() == [(c, d, *draws.values[:, c, d]) for c in range(2) for d in range(7)]


def test_netcdf_has_dimensions_labels_and_statistics(tmp_path):
    draws = make_draws()
    data = open_in_arviz(draws, tmp_path)
    assert data.posterior["theta"].dims == ("chain", "draw", "school")
    assert data.posterior["b"].dims == ("chain", "draw", "b_dim_0")
    by_name = dict(zip(draws.element_names, draws.values, strict=True))
    assert np.array_equal(data.posterior["theta"].sel(school="Zürich"), by_name["theta[Zürich]"])
    assert np.array_equal(data.posterior["link"].sel(school="A", school_="Zürich"), by_name["link[A,Zürich]"])
    assert data.sample_stats["diverging"].dtype == bool
    assert np.array_equal(data.sample_stats["energy"], draws.statistics["energy"])


def test_names_that_netcdf_cannot_hold_are_changed(tmp_path):
    draws = make_draws((Variable("chain"), Variable("a/b"), Variable("."), Variable("school", (SCHOOLS,))))
    posterior = open_in_arviz(draws, tmp_path).posterior
    assert list(posterior) == ["chain_", "a∕b", "_.", "school"]
    assert np.array_equal(posterior["chain_"], draws.values[0])


@pytest.mark.parametrize("separator", ",;\t")
def test_no_name_becomes_a_formula_in_a_spreadsheet(separator):
    groups = Axis(3, "group", ("x;=1+1", "x\t@SUM(A1)", "x\r-1"))
    draws = make_draws((Variable("=1+1"), Variable(" +cmd"), Variable("theta", (groups,))))
    text = io.StringIO(export(draws, "csv").decode(), newline="")
    names = [cell for row in list(csv.reader(text, delimiter=separator))[:-14] for cell in row]
    assert len(names) > 1
    assert [name for name in names if name.lstrip().startswith(tuple("=+-@"))] == []


@pytest.mark.parametrize(
    ("wanted", "names"),
    [
        (["b, mu"], ["mu", "b[0]", "b[1]"]),
        (["theta[B, upper],link[A,Zürich]", "b[1]"], ["theta[B, upper]", "link[A,Zürich]", "b[1]"]),
    ],
)
def test_parameters_are_chosen_by_variable_or_by_element(wanted, names):
    draws = make_draws()
    selection = select(draws.variables, wanted)
    chosen = Draws(selection.variables, selection.values(lambda start, stop: draws.values[start:stop]))
    assert chosen.element_names == names
    assert np.array_equal(chosen.values, draws.values[[draws.element_names.index(name) for name in names]])


def test_an_unknown_parameter_is_named():
    with pytest.raises(InvalidInput, match=r"`sigma`\. It has mu, theta"):
        select(VARIABLES, ["mu,sigma"])
