import dataclasses

from streameval.core.settings import parse_section
from streameval.service.doctor import examine
from streameval.service.settings import ServiceSettings
from tests.servers.processes import free_ports


def findings(evaluation, **more):
    table = {"name": evaluation.name, "brokers": evaluation.brokers, "listen": "127.0.0.1:0"}
    table |= {"state": str(evaluation.directory / "state"), "models": {"mf": {"kind": "biased_mf"}}}
    settings = parse_section(ServiceSettings, table | more).for_stream()
    return {finding.subject: dataclasses.astuple(finding)[1:] for finding in examine(settings)}


def test_a_sound_set_up_passes_and_nothing_is_created(evaluation):
    found = findings(evaluation)
    assert {subject: verdict for subject, (verdict, _) in found.items()} == {
        **dict.fromkeys(["broker", "acls", "models", "state", "listen"], "ok"),
        "topics": "note",
    }
    assert evaluation.topics() == []
    assert not (evaluation.directory / "state").exists()


def test_each_topic_is_checked_against_the_settings(evaluation):
    shop, absent = f"{evaluation.name}-shop", f"{evaluation.name}-shops"
    evaluation.create_topic(shop, partitions=1)
    evaluation.send(shop, [{"user": "u", "item": "i", "rating": 9}] * 3)
    found = findings(evaluation, topics=[shop, absent])
    assert found[shop][0] == found[absent][0] == "FAIL"
    assert "3 rejected (rating 9 is outside rating_scale" in found[shop][1]
    assert f"did you mean '{shop}'" in found[absent][1]
    assert findings(evaluation, topics=shop, rating_scale=[0, 10])[shop][0] == "ok"
    slips = {"filters": [{"field": "bot", "drop": [True]}], "fields": {"timestamp": "at"}, "slices": ["geo"]}
    verdict, text = findings(evaluation, topics=shop, rating_scale=[0, 10], **slips)[shop]
    assert verdict == "note" and "none has at, bot, geo, which the settings name" in text


def test_one_fault_does_not_hide_the_others(evaluation):
    (evaluation.directory / "file").touch()
    address = f"127.0.0.1:{free_ports(1)[0]}"
    result = evaluation.run(
        "doctor",
        "--brokers",
        address,
        "--listen",
        address,
        "--state",
        "file/state",
        "--set",
        "models.mine.factory=absent:make",
    )
    failures = [line for line in result.stdout.splitlines() if line.startswith("FAIL")]
    assert result.returncode == 1
    assert [line.split()[1] for line in failures] == ["broker:", "models:", "state:"]
    assert all(
        remedy in line for remedy, line in zip(["--brokers", "absent:make", "--state"], failures, strict=True)
    )
