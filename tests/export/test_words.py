"""What the summary says of a report."""

import streameval
from streameval.export.summary import quality, warnings
from streameval.export.verdicts import on_metric
from streameval.sources.simulator import Shop

LOG = Shop(50, 50).log(1000)


def test_a_leader_that_is_not_really_better_than_the_reference_is_named_with_the_rest():
    models = {"twin": {"kind": "popularity", "seed": 1}, "random": {}}
    report = streameval.evaluate(LOG, models, metrics=["ndcg"], compare_delayed=False)
    assert report.standings["ndcg@10"][0].model == "twin"
    assert on_metric(report, "ndcg@10")[-1] == "Not really better than popularity: twin and random."


def test_a_reference_gets_no_table_to_itself():
    report = streameval.evaluate(LOG, ["popularity"], metrics=["mae", "ndcg"])
    assert [table.title for table in quality(report)] == ["Next item"]
    assert "reference: mean has" not in report.to_html()


def test_item_ids_that_match_nothing_are_told_once(tmp_path):
    (tmp_path / "items.csv").write_text("item,tags\nsku-1,tea\n")
    report = streameval.evaluate(LOG, ["popularity"], metrics=["ndcg"], items=[tmp_path / "items.csv"])
    told = [line for line in (*report.notes, *warnings(report)) if "no item" in line.lower()]
    assert told == [f"{tmp_path / 'items.csv'}: describes no item of the log; its first id is 'sku-1'"]
