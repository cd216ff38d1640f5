"""What cells mean, and what their columns become."""

import datetime

import numpy as np
import pytest

from ampgcl_tools import tokens
from ampgcl_tools.tables import parse_cells
from ampgcl_tools.tables.describe_columns import describe_columns
from ampgcl_tools.tables.encode_features import encode_features
from ampgcl_tools.tables.parse_columns import ColumnParser
from ampgcl_tools.tables.records import Table, TextColumn


def parser(values, **fields):
    table = Table("n.csv", [TextColumn.of(values)], np.arange(len(values)) + 2, ["v"], unit="line")
    return ColumnParser(table, 0, "point", **fields)


def describe(values, categorical=(), **fields):
    ids = [f"node{i}" for i in range(len(values))]
    return describe_columns([parser(values, **fields)], ids, categorical)


def features(descriptions, values):
    column = parser(values)
    return encode_features(descriptions, [column], column.table).toarray()


def numbers(values, **fields):
    return parser(values, **fields).numbers()


def test_numbers_as_people_write_them():
    written = ["1 000", "$2,000.5", "3\u202f000", "unknown", "\u22124 %", "1,10,000"]
    np.testing.assert_array_equal(numbers(written), [1000, 2000.5, 3000, np.nan, -4, 110_000])
    assert not any(
        map(parse_cells.looks_numeric, ["5'11", "3 11", "1.2.10", "10 11 12", "2020-13-45"])
    )


@pytest.mark.parametrize(
    "form", ["USD {:,}", "{} kr", "R$ {}", "US${}", "Rs. {}", "${}k", "-{} °C", "{} m2", "{} km/h"]
)
def test_numbers_with_a_unit_are_those_numbers(form):
    amounts = np.random.default_rng(0).integers(5000, size=60) / 2
    written = [*map(form.format, amounts), ""]
    plain = [*(str(-each if "-" in form else each) for each in amounts), ""]
    assert np.array_equal(features(describe(written), written), features(describe(plain), plain))


@pytest.mark.parametrize("form", ["{}.jpg", "AB{}", "1.2.{} beta", "#{} kg", "Customer {}"])
def test_names_with_a_number_are_no_amounts(form):
    names = [form.format(7 * i) for i in range(60)]
    assert parse_cells.without_unit(names) == names


def test_one_unit_serves_a_whole_column():
    days = ["1 day", *(f"{2 * i} days" for i in range(1, 40))]
    assert numbers(days)[:2].tolist() == [1, 2]
    with pytest.raises(ValueError, match="line 42: '3 weeks' in 'v' is not a finite number"):
        describe([*days, "3 weeks"])


@pytest.mark.parametrize("values", [["Lot 1", "Lot 7"], ["3 stars", "4 stars"], ["1st", "2nd"]])
def test_a_few_numbers_with_a_word_are_categories(values):
    assert describe(values * 9)[0]["kind"] == "categorical"


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M",
        "%Y-%m-%dT%H:%M:%S.%f+02:00",
        "%Y/%m/%d %H:%M:%S",
        "%m/%d/%Y %I:%M %p",
        "%d/%m/%y %H:%M",
        "%d-%m-%Y %H:%M",
        "%d.%m.%Y %H:%M",
        "%d-%b-%y %H:%M",
        "%B %d, %Y %H:%M",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%Y-%m-%d %I:%M %p EST",
        "%Y-%m-%d %H:%M GMT+2",
    ],
)
def test_dates_are_read_as_in_iso(form):
    minutes = np.random.default_rng(0).integers(50 * 365 * 24 * 60, size=40)
    moments = [parse_cells.EPOCH + datetime.timedelta(minutes=int(each)) for each in minutes]
    np.testing.assert_array_equal(numbers([m.strftime(form) for m in moments]), 60 * minutes)


def test_day_and_month_are_never_guessed():
    doubtful = ["1/2/1970", "1/1/1970"]
    with pytest.raises(ValueError, match="line 2: '1/2/1970' .* --day-first or --no-day-first"):
        describe(doubtful)
    assert numbers(doubtful, day_first=True).tolist() == [31 * 86400, 0]
    assert numbers(doubtful, day_first=False).tolist() == [86400, 0]
    with pytest.raises(
        ValueError, match="line 3: '1/13/1970' in 'v' has its day and month the other"
    ):
        numbers(["13/1/1970", "1/13/1970"])


def test_a_model_remembers_the_order_of_day_and_month():
    descriptions = describe(["13/1/1970", "1/2/1970", "1/1/1970"])
    assert features(descriptions, ["1/2/1970"]) == features(descriptions, ["1970-02-01"])


@pytest.mark.parametrize(
    "form", ["[{}, {}, {}]", "[{} {}\n {}]", "{} {} {}", "{};{};{}", "{{{},{},{}}}", "({}, {}, {})"]
)
def test_a_vector_in_a_cell_is_its_numbers(form):
    vectors = np.random.default_rng(0).standard_normal((9, 3))
    values = [form.format(*vector) for vector in vectors] + [""]
    expected = [*vectors, np.median(vectors, axis=0)]
    np.testing.assert_allclose(features(describe(values), values), expected, rtol=1e-6)


@pytest.mark.parametrize("odd", ["[0.5, 0.1]", "[0.5 ... 0.1]"])
def test_a_vector_of_another_length_is_refused(odd):
    with pytest.raises(ValueError, match="line 11: .* is not 3 numbers"):
        describe([f"[0.5, {i}, 2]" for i in range(9)] + [odd])


@pytest.mark.parametrize("form", [str, lambda tags: str(np.array(tags)), "|".join])
def test_lists_are_tags(form):
    lists = [["hip hop"], ["pop", "hip hop"], ["rock'n'roll", "pop"], [], ["rock'n'roll"]]
    values = [form(tags) for tags in lists]
    descriptions = describe(values)
    assert descriptions[0]["values"] == ["hip hop", "pop", "rock'n'roll"]
    assert features(descriptions, values).sum(axis=1).tolist() == [1, 2, 2, 0, 1]


def test_lists_of_whole_numbers_are_tags():
    assert describe(["[3, 17]", "[17, 42]", "[42, 3]"])[0]["values"] == ["17", "3", "42"]


def test_words_in_other_scripts():
    assert tokens.split_words("किताब और पानी") == ["किताब", "और", "पानी"]
    assert tokens.split_words("图书馆，ok 水") == ["图书", "书馆", "ok", "水"]
    sentences = ["我们喜欢足球", "他们喜欢音乐", "足球比赛很好", "音乐节目开始"]
    assert describe(sentences)[0]["values"] == ["们喜", "喜欢", "足球", "音乐"]
    assert describe(["北京", "哈尔滨市", "北京", "哈尔滨市"])[0]["kind"] == "categorical"


@pytest.mark.parametrize(("first", "later"), [("{}", "{}.0"), ("{}.0", "{}")])
def test_a_later_export_may_write_categories_as_floats(first, later):
    values = [first.format(i % 3) for i in range(9)]
    descriptions = describe(values, categorical=[0])
    later_values = [later.format(2), later.format(0), "", later.format(9)]
    assert features(descriptions, later_values).tolist() == [[0, 0, 1], [1, 0, 0], [0] * 3, [0] * 3]
    with pytest.raises(ValueError, match="line 2: 'D2' in 'v' is unknown to the model"):
        features(descriptions, ["D2", "D0"])


def test_a_vocabulary_is_used_with_the_rules_that_made_it():
    first_release = [{"name": "v", "kind": "tags", "values": ["'b']", "['a'"]}]
    assert features(first_release, ["['a', 'b']"]).tolist() == [[1, 1]]
