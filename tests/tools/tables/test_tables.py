"""Tables as people save them."""

import csv
import gzip
import io
from pathlib import Path

import numpy as np
import pytest

from ampgcl_tools import eval as evaluation
from ampgcl_tools import tables, train

IDS = ["007", "7", "1e3", "NA", "José Ñ", "http://a.b/c?d=1,2", "=1+1", "-5"]
NODES = [["id", "height", "colour", "bio", "team"]] + [
    [
        node,
        f"{1.5 + i / 4}",
        ["red", "NA"][i % 2],
        f"likes {['tea', 'jazz'][i // 4]}; and number{i}",
        "ab"[i // 4],
    ]
    for i, node in enumerate(IDS)
]
EDGES = [["source", "target", "weight"]] + [
    [IDS[i], IDS[(i + 1) % 8], f"{i + 0.5}"] for i in range(8)
]


def text(rows, **dialect):
    csv.writer(buffer := io.StringIO(), **{"lineterminator": "\n"} | dialect).writerows(rows)
    return buffer.getvalue()


@pytest.fixture
def files(cli):
    """Writes the two tables, and returns the flags that name them."""

    def write(edges=EDGES, nodes=NODES, save=text, suffix=".csv"):
        flags = []
        for name, rows in (("edges", edges), ("nodes", nodes)):
            if rows is not None:
                contents = rows if isinstance(rows, str) else save(rows)
                Path(name + suffix).write_bytes(
                    contents.encode() if isinstance(contents, str) else contents
                )
                flags += [f"--{name}", name + suffix]
        return flags

    return write


def read(*flags):
    return train.read_graph(train.parse(flags))


def contents(graph):
    return (
        graph.ids,
        graph.adjacency.toarray().tolist(),
        graph.x.toarray().tolist(),
        graph.labels.tolist(),
    )


def names(graph):
    return {column["name"]: column["kind"] for column in graph.table["columns"]}


def test_the_clean_files(files):
    graph = read(*files(), "--label", "team")
    assert graph.ids == IDS and graph.labels.tolist() == [0] * 4 + [1] * 4
    assert graph.adjacency[2, 3] == graph.adjacency[3, 2] == 2.5 and graph.adjacency.nnz == 16
    assert names(graph) == {"height": "numeric", "colour": "categorical", "bio": "text"}
    height = np.arange(8)
    np.testing.assert_allclose(
        graph.x.toarray()[:, 0], (height - height.mean()) / height.std(), rtol=1e-6
    )
    assert graph.x.toarray()[1, 1:].tolist() == [1, 0, 1, 0, 1, 1]  # na red | and jazz likes tea


def decimal_commas(rows):
    return [[cell.replace(".", ",") if cell[0].isdigit() else cell for cell in row] for row in rows]


SAVED = {
    "semicolons": lambda rows: text(rows, delimiter=";"),
    "tabs": lambda rows: text(rows, delimiter="\t"),
    "spaces": lambda rows: text(rows, delimiter=" "),
    "pipes": lambda rows: text(rows, delimiter="|"),
    "crlf": lambda rows: text(rows, lineterminator="\r\n"),
    "cr": lambda rows: text(rows, lineterminator="\r"),
    "byte-order mark": lambda rows: "\ufeff" + text(rows, quoting=csv.QUOTE_ALL),
    "comments": lambda rows: "# made, by\n#us\n" + text(rows[:3]) + "# a,b,c\n" + text(rows[3:]),
    "percent comments": lambda rows: "% a b\n%\n" + text(rows[:3]) + "% 8 7\n" + text(rows[3:]),
    "commented headings": lambda rows: "#" + text(rows),
    "headings after # and a space": lambda rows: "# " + text(rows),
    "empty rows": lambda rows: "\n" + text(rows[:3]) + "\n  \n,,\n" + text(rows[3:]) + ",,,,\n",
    "capitals": lambda rows: text([[cell.upper() for cell in rows[0]], *rows[1:]]),
    "padding": lambda rows: text([[f" {cell} " for cell in row] for row in rows]),
    "a title": lambda rows: "Our network, 2024\n\n" + text(rows),
    "a padded title": lambda rows: text([["Our network"] + [""] * (len(rows[0]) - 1), *rows]),
    "decimal commas": lambda rows: text(decimal_commas(rows), delimiter=";"),
    "trailing commas": lambda rows: text([[*row, ""] for row in rows]),
    "row numbers": lambda rows: text([[i - 1 if i else "", *row] for i, row in enumerate(rows)]),
    "headings again": lambda rows: text(rows[:4] + rows[:1] + rows[4:]),
    "other column order": lambda rows: text([[row[1], row[0], *row[2:]] for row in rows]),
}


@pytest.mark.parametrize("form", SAVED)
def test_other_ways_to_save_give_the_same_graph(files, form):
    clean = contents(read(*files(), "--label", "team"))
    assert contents(read(*files(save=SAVED[form]), "--label", "team")) == clean


def test_other_spellings_give_the_same_graph(files):
    clean = contents(read(*files(), "--label", "team"))
    edges = changed(EDGES, 5, 0, "Jose\u0301\xa0N\u0303")
    nodes = changed(changed(NODES, 1, 2, "Red."), 2, 4, "A")
    assert contents(read(*files(edges, nodes), "--label", "team")) == clean


def test_gzip_encodings_and_no_headings(files):
    clean = contents(read(*files(), "--label", "team"))
    zipped = files(save=lambda rows: gzip.compress(text(rows).encode()), suffix=".csv.gz")
    assert contents(read(*zipped, "--label", "team")) == clean
    assert contents(read(*files(EDGES[1:], NODES[1:]), "--label", "-1", "--weight", "3")) == clean
    for encoding in ("cp1252", "utf-16"):
        flags = files(save=lambda rows: text(rows).encode(encoding))  # noqa: B023
        assert contents(read(*flags, "--label", "team", "--encoding", encoding)) == clean
        with pytest.raises(ValueError, match="edges.csv is not utf-8.*--encoding"):
            read(*flags)


@pytest.mark.parametrize(
    ("edges", "flags", "ids"),
    [
        ("1 2\n2  3 \n", [], "1 2 3"),
        ("# FromNodeId\tToNodeId\n1\t2\n", [], "1 2"),
        ("a,b\n1,2\n", [], "1 2"),
        (",0,1\n0,a,b\n1,b,c\n", [], "a b c"),
        ("f,g\ng,u\nu,v\n", [], "f g u v"),
        ("caller,callee,start,end\na,b,1,2\n", [], "a b"),
        ("ann,bob\nbob,cy\n", [], "ann bob cy"),
        ("ann,bob\ncy,di\n", ["--no-edges-header"], "ann bob cy di"),
        ("boss,staff\ncy,di\n", ["--edges-header"], "cy di"),
        ("kind,boss,staff\nx,cy,di\n", ["--source", "boss", "--target", "staff"], "cy di"),
        ("from,to\n#a,b\nb,c\n", ["--no-comments"], "#a b c"),
        ("from,to\n#a,b\nb,c\n", ["--comments"], "b c"),
    ],
)
def test_edge_lists_alone(files, edges, flags, ids):
    graph = read(*files(edges, None), *flags)
    assert graph.ids == ids.split() and graph.x is None


def changed(rows, row, column, value):
    return [
        [value if (i, j) == (row, column) else cell for j, cell in enumerate(cells)]
        for i, cells in enumerate(rows)
    ]


@pytest.mark.parametrize(
    ("edges", "nodes", "message"),
    [
        ("ann,bob\ncy,di\n", None, "line 1 could be headings or data: pass --edges-header"),
        ("from,to\n#a,b\nb,c\n", None, "line 2 could be a comment.*--no-comments"),
        ("My graph\n1,2\n2,3\n", None, "line 1: .* title"),
        ("", None, "edges.csv is empty"),
        ('from,to,note\na,b,"so\nb,c,x\nc,d,6" tall\n', None, "line 2: a stray quote joins 3 rows"),
        ("id,friend,since\n1,2,2001\n", None, "pass --source and --target"),
        ("1,2\n", "country,2019\nx,3.5\ny,4.5\n", "--nodes-header"),
        (
            EDGES,
            changed(changed(NODES, 2, 1, "tall"), 3, 1, "short"),
            "'tall' in 'height' is not a finite number",
        ),
        ("source,weight\na,1\n", None, "two columns of ids beside its weights"),
        (EDGES, NODES + [["Total", "9", "", "", ""]], "line 10: .* totals"),
        ("from,to\n", None, "has no edges"),
        ("1\n2\n", None, "two columns"),
        ('from,to\na,"b\nb,c\nc,d\n', None, "edges.csv, line 2"),
        ('from,to,weight\na,b,"1,234"\n', None, "1,234: pass --decimal"),
        (changed(EDGES, 2, 2, "-1"), NODES, "edges.csv, line 3: a weight cannot be -1"),
        (
            changed(EDGES, 2, 2, "inf"),
            NODES,
            "edges.csv, line 3: 'inf' in 'weight' is not a finite number",
        ),
        (changed(EDGES, 2, 1, ""), NODES, "line 3: an edge needs two ids"),
        (EDGES + [["7"]], NODES, "edges.csv, line 10: 1 cells where other rows have 3"),
        (EDGES, NODES + [[*NODES[1], "x"]], "nodes.csv, line 10: 6 cells"),
        (EDGES, NODES + NODES[2:3], "nodes.csv, line 10: the id '7' is also on line 3"),
        (EDGES, changed(NODES, 2, 0, ""), "line 3: the id is empty"),
        (EDGES, EDGES + EDGES[1:2], "is also on line 2; is this the edge list"),
        ("id,name,age\nann,ann,3\nbob,bob,5\n", None, "such as ann, ann, 3: pass --source"),
        ("from,to,weight\na,b,0\n", None, "joins no two nodes, and there are no"),
        (EDGES, "id,size\n7,1\nx,2\ny,4\n", "7 of the edges' 8 ids .* check --id"),
        (EDGES, changed(NODES, 2, 1, "inf"), "line 3: 'inf' in 'height' is not a finite number"),
        (
            EDGES,
            [["id", "code"]] + [[f"n{i}", node] for i, node in enumerate(IDS)],
            "try --id code",
        ),
    ],
)
def test_refusals(files, edges, nodes, message):
    with pytest.raises(ValueError, match=message):
        read(*files(edges, nodes))


def test_names_joined_by_commas_are_told_apart(files):
    with pytest.raises(ValueError, match="one by one, without commas"):
        read(*files(), "--ignore", "bio,colour")


def test_a_later_edge_list_that_lost_its_weights(files):
    saved = read(*files()).table
    files([row[:2] for row in EDGES])
    with pytest.raises(ValueError, match="lacks the column 'weight', the model's edge weights"):
        tables.read_graph("edges.csv", "nodes.csv", saved=saved)
    later = tables.read_graph("edges.csv", "nodes.csv", tables.Options(unweighted=True), saved)
    assert later.adjacency.sum() == 16


def test_a_later_column_without_values_is_reported(files, caplog):
    saved = read(*files()).table
    files(nodes=[NODES[0], *([node, "", "", *rest] for node, _, _, *rest in NODES[1:])])
    tables.read_graph("edges.csv", "nodes.csv", saved=saved)
    assert "nodes.csv has no values in height, colour, which the model uses" in caplog.text


def test_an_edge_without_a_weight_is_kept_among_weights_of_zero(files):
    graph = read(*files("source,target,weight\na,b,0\nb,c,0\nc,d,3\nd,a,\n", None))
    assert graph.adjacency.data.tolist() == [3] * 4


def test_weights_with_a_unit_and_a_decimal_comma(files):
    graph = read(*files("source;target;weight\na;b;1,5 km\nb;c;1,5 km\nc;a;12 km\n", None))
    assert set(graph.adjacency.data) == {1.5, 12}


def test_empty_cells_and_unknown_nodes(files, cli):
    flags = [
        *files(EDGES + [["7", "new", ""]], changed(changed(NODES, 1, 1, ""), 2, 4, "")),
        "--label",
        "team",
    ]
    graph = read(*flags)
    x = graph.x.toarray()
    assert x[0, 0] == np.median(x[1:8, 0]) and not x[8].any() and graph.adjacency[1, 8] == 4
    assert graph.labels[[1, 8]].tolist() == [-1, -1] and not {1, 8} & set(
        np.concatenate(graph.split(0))
    )
    assert "1 ids of the edges are not in nodes.csv" in cli(*flags)


def test_ids_and_row_numbers_are_never_features(files):
    extra = [["n", "other_id", "code", "Label", "population"]]
    extra += [[i + 1, 900 + i * i, f"k{i}", node, 900 + i * i] for i, node in enumerate(IDS)]
    flags = files(nodes=[row + more for row, more in zip(NODES, extra, strict=True)])
    graph = read(*flags, "--ignore", "BIO", "colour")
    assert list(names(graph)) == ["height", "team", "population"] and graph.labels is None


def test_tags_and_numeric_labels(files):
    nodes = [
        ["id", "tags", "y"],
        *([node, f"t{i}|u{i % 2}", ["1", "1.0", "2", "NA"][i % 4]] for i, node in enumerate(IDS)),
    ]
    graph = read(*files(nodes=nodes), "--label", "y")
    assert names(graph) == {"tags": "text"} and graph.labels.tolist() == [0, 0, 1, -1] * 2


def test_tags_are_whole_and_in_any_order(files):
    lists = [
        "C++|R",
        "r|c++",
        "C#; R",
        "machine learning, C#",
        "R|machine learning",
        "",
        "R",
        "C++",
    ]
    graph = read(*files(nodes=[["id", "skills"], *zip(IDS, lists, strict=True)]))
    assert graph.table["columns"][0]["values"] == ["c#", "c++", "machine learning", "r"]
    assert graph.x.toarray()[:2].tolist() == [[0, 1, 0, 1]] * 2


def test_flags_and_any_currency_are_features(files):
    rows = [[node, ["1", ""][i % 2], f"{'¥₹'[i % 2]}{i * i}", "1"] for i, node in enumerate(IDS)]
    graph = read(*files(nodes=[["id", "member", "price", "always"], *rows]))
    assert names(graph) == {"member": "categorical", "price": "numeric"}


@pytest.mark.parametrize("nodes", [NODES, None])
def test_a_model_remembers_the_edge_columns(files, cli, nodes):
    flags = files([["emails", "boss", "staff"], *([w, a, b] for a, b, w in EDGES[1:])], nodes)
    cli(*flags, "--source", "boss", "--target", "staff", "--weight", "emails", "--out", "run")
    cli(*flags, "--model", "run/model.pt", "--out", "again")
    np.testing.assert_array_equal(np.load("again/embeddings.npy"), np.load("run/embeddings.npy"))


def test_a_value_called_node_is_no_heading(files):
    nodes = [
        ["host", "role", "cpu"],
        *([node, ["master", "node"][i % 2], i * i] for i, node in enumerate(IDS)),
    ]
    assert read(*files(nodes=nodes)).ids == IDS


def test_a_model_remembers_the_decimal_mark(files, cli):
    flags = files(
        changed(EDGES, 0, 2, "dist"),
        [["id", "size"], *([node, f"{i * i + 1}.100"] for i, node in enumerate(IDS))],
    )
    cli(*flags, "--decimal", "comma", "--out", "run")
    cli(*flags, "--model", "run/model.pt", "--out", "again")
    np.testing.assert_array_equal(np.load("again/embeddings.npy"), np.load("run/embeddings.npy"))


def test_only_weight_or_the_flag_gives_weights(files):
    flags = files(changed(EDGES, 0, 2, "dist"))
    assert read(*flags).adjacency.max() == 1
    assert read(*flags, "--weight", "dist").adjacency.max() == 7.5


def test_ids_come_back_as_text(files, cli):
    printed = cli(*files(), "--out", "run")
    assert "numeric: height" in printed and "text: bio" in printed
    with open("run/embeddings.csv", encoding="utf-8") as file:
        rows = list(csv.reader(file))[1:]
    assert [row[0] for row in rows] == [node.replace("=1+1", "'=1+1") for node in IDS]
    np.testing.assert_allclose(
        np.array([row[1:] for row in rows], float), np.load("run/embeddings.npy"), rtol=1e-6
    )
    assert "José Ñ" in cli("run", "--similar", "007", main=evaluation.main)


@pytest.mark.parametrize("method", train.METHODS)
def test_a_saved_model_embeds_a_grown_graph(files, cli, refusal, method):
    cli(*files(), "--label", "team", "--method", method, "--out", "run")
    cli(*files(nodes=[row[::-1] for row in NODES]), "--model", "run/model.pt", "--out", "same")
    np.testing.assert_array_equal(np.load("same/embeddings.npy"), np.load("run/embeddings.npy"))
    grown = files(EDGES + [["7", "new", "1"]], NODES + [["new", "99", "green", "likes golf", ""]])
    cli(*grown, "--model", "run/model.pt", "--out", "grown")
    assert Path("grown/embeddings.csv").read_text("utf-8").splitlines()[-1].startswith('"new",')
    assert "lacks the column 'bio'" in refusal(
        *files(nodes=[row[:3] for row in NODES]), "--model", "run/model.pt"
    )


@pytest.mark.parametrize("seed", range(8))
def test_any_ids_survive_any_dialect(files, seed):
    rng = np.random.default_rng(seed)
    ids = list(
        dict.fromkeys("x" + "".join(rng.choice(list("a0 ,;\"'#é|\t"), 4)) + "y" for _ in range(20))
    )
    rows = [["from", "to"], *zip(ids, ids[1:], strict=False)]
    graph = read(*files(text(rows, delimiter=",;\t|"[seed % 4], quoting=seed // 4), None))
    assert graph.ids == ids and graph.adjacency.nnz == 2 * len(ids) - 2


@pytest.mark.parametrize(
    ("folder", "flags", "description"),
    [
        (
            "airports",
            "--edges iroutes-edges.csv --nodes airport-node-list.csv --id iata --label continent",
            "6 classes",
        ),
        ("quakers", "--edges quaker-edges.csv --nodes quaker-nodes.csv", "96 nodes, 162 edges"),
        (
            "thrones",
            "--edges got-edges.csv --nodes got-nodes.csv",
            "107 nodes, 352 edges, no features",
        ),
        (
            "lastfm",
            "--edges edges.csv --nodes target.csv --label target",
            "7,624 nodes, 27,806 edges, no features, 18 classes",
        ),
        ("movietweetings", "--edges ratings.csv --nodes movies.csv", "27,060 nodes, 100,000 edges"),
        ("linqs_cornell", "--edges cornell.cites --nodes cornell.content --label -1", "195 nodes"),
    ],
)
def test_real_tables(data_dir, monkeypatch, folder, flags, description):
    if not (data_dir / "tables" / folder).exists():
        pytest.skip(f"AMPGCL_DATA has no tables/{folder}")
    monkeypatch.chdir(data_dir / "tables" / folder)
    assert description in read(*flags.split()).describe()
