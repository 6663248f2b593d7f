"""The page that `coordctl topo --html` writes, in a real browser. All hosts are made up."""

import itertools
import json
import random
import subprocess

import pytest
from selenium.webdriver.common.keys import Keys

from harness import made_up_hosts as made_up
from harness.cards import Cards
from harness.processes import BIN


@pytest.fixture
def show(browser, tmp_path):
    """Opens the page of some hosts. No test may cause a request or a console message."""
    saved, page = tmp_path / "topo.json", tmp_path / "topo.html"

    def show(*hosts, fragment=""):
        saved.write_text(json.dumps({"nodes": hosts}))
        topo = subprocess.run([BIN / "coordctl", "topo", "--json", saved, "--html", page])
        assert topo.returncode in (0, 1)
        browser.open(page, fragment)
        return page

    yield show
    assert browser.console() == []
    assert {url for url in browser.requests() if url != "data:,"} == {page.as_uri()}


def card(index):
    return f'.card[data-card="{index}"]'


def lines(browser):
    """The cards on each line of the diagram, by label, from the top band down."""
    drawn = {}
    for label, cards in browser.each(".rail", "[e.parentNode.dataset.link, e.dataset.cards]"):
        drawn.setdefault(label, []).append(sorted(map(int, cards.split(","))))
    return drawn


def lit(browser, label):
    stops = browser.each(f'[data-link="{label}"] circle.lit:not(.own)', "+e.dataset.card")
    return sorted(stops)


def label_of(link):
    kind = link["type"].removeprefix("LINK_TYPE_")
    return {"NVLINK": f"NV{link.get('lanes')}", "HCCS_SW": "HSW"}.get(kind, kind)


def tangle(name):
    """Links of every kind at random, with some unknown."""
    dice = random.Random(1)
    kinds = [made_up.link(kind) for kind in ("SIO", "HCCS", "HCCS_SW", "PIX", "PHB", "SYS")]
    host = made_up.host(name, "X", "VENDOR_AMD", [0] * 16, lambda a, b: dice.choice(kinds))
    host["links"] = [link for link in host["links"] if dice.random() < 0.9]
    return host


@pytest.mark.parametrize(
    "make", [made_up.nvswitch, made_up.box16, made_up.a3, made_up.cube_mesh, tangle]
)
def test_the_lines_and_the_matrix_give_every_link_and_no_other(browser, show, make):
    host = make("n1")
    show(host)
    links = {(link["a"], link["b"]): label_of(link) for link in host["links"]}

    topmost = {}
    for label, rails in lines(browser).items():
        for pair in (pair for rail in rails for pair in itertools.combinations(rail, 2)):
            topmost.setdefault(pair, label)
    assert topmost == links

    cards = range(len(host["cards"]))
    assert browser.each(".matrix tr + tr td") == [
        "" if a == b else links.get((min(a, b), max(a, b)), "?") for a in cards for b in cards
    ]


@pytest.mark.parametrize(
    "make, counts",
    [
        (made_up.nvswitch, {"NV6": 1}),
        (made_up.a3, {"SIO": 8, "HSW": 1}),
        (made_up.box16, {"HCCS": 2, "PIX": 8, "PHB": 2, "SYS": 2}),
    ],
)
def test_sixteen_cards_take_few_lines_and_fit_a_laptop(browser, show, make, counts):
    show(make("n1"))
    assert {label: len(rails) for label, rails in lines(browser).items()} == counts
    assert not any(browser.each("html, .scrolls, .card span", "e.scrollWidth > e.clientWidth"))
    middle = "[e.dataset.card, e.getBoundingClientRect().x + e.getBoundingClientRect().width / 2]"
    cards = dict(browser.each(".card", middle))
    assert len(cards) == 16
    # Lines that bring a scroll bar move the cards, and follow them in the next frame.
    browser.wait(
        lambda: all(abs(x - cards[index]) <= 1 for index, x in browser.each(".rail circle", middle))
    )


def test_cards_and_nics_sit_in_their_numa_node(browser, show):
    show(made_up.box16("n1"))
    second = ".package:nth-child(2) .numa"
    assert browser.each(f"{second} header b") == ["NUMA 1"]
    assert browser.each(f"{second} .card b") == "4 5 6 7 12 13 14 15".split()
    assert browser.each(f"{second} .nic") == ["ib2", "ib3"]


def test_hover_gives_details(browser, show):
    show(made_up.nvswitch("n1"))
    assert "0000:8d:00.0" in browser.hover(card(9))
    assert "mlx5_0" in browser.hover(".nic")
    assert "0-47,96-143" in browser.hover(".package > header")
    assert "1 TiB" in browser.hover(".numa header")
    assert "150 GB/s" in browser.hover(".rail circle")
    assert "NV6 between cards 0-1" in browser.hover(".matrix .link-nvlink")
    assert browser.hover("h1") == ""


def test_selection_lights_only_the_cards_own_links(browser, show):
    show(made_up.cube_mesh("n1"))
    browser.find(card(2)).click()
    assert [lit(browser, label) for label in ("NV2", "NV1", "SYS")] == [[1, 3], [0, 6], [4, 5, 7]]
    assert browser.each(".nic.near") == ["ib1"]
    assert len(browser.each(".matrix td[class^=link]:not(.faded)")) == 14
    assert "S-n1-2" in browser.find("#details").text
    browser.find(card(2)).click()
    assert browser.each(".faded") == []


def test_the_legend_filters_links_on_every_host(browser, show):
    show(made_up.box16("n1"), made_up.box16("n2"), fragment="#host=n1")
    browser.find(".legend [value=SYS]").click()
    assert list(lines(browser)) == ["HCCS", "PIX", "PHB"]
    assert browser.each(".matrix .off") == ["SYS"] * 64
    browser.find("nav a").click()
    browser.wait(lambda: browser.driver.title.startswith("n2"))
    assert "SYS" not in lines(browser)
    browser.find(".legend [value=SYS]").click()
    assert "SYS" in lines(browser)


def test_overlays_show_health_and_ranks(browser, show):
    host = made_up.cube_mesh("n1")
    cards = host["cards"]
    cards[0]["holder"], cards[1]["holder"] = "job 42 rank 3", "job 43 rank 0"
    cards[2]["unusable"] = "it is lost"
    cards[3]["health"] = "Alarm"
    cards[4].update(unusable="not in the container", withheld=True)
    cards[5].update(health="", processes=[{"pid": 7}])
    show(host)
    assert browser.each(".caption")[:6] == ["OK", "OK", "unusable", "Alarm", "withheld", ""]
    assert browser.each("#attention li") == ["card 2: unusable: it is lost", "card 3: health Alarm"]
    browser.find("[value=Ranks]").click()
    captions = ["rank 3", "rank 0", "unusable", "", "withheld", "in use"]
    assert browser.each(".caption")[:6] == captions
    assert len(set(browser.each(".card", "getComputedStyle(e).borderColor")[:4])) == 4


def test_problems_and_exclusions_are_shown(browser, show):
    host = made_up.cube_mesh("n1")
    host["excluded"], host["cards"][0]["excluded"] = "drained by ann", "quarantined: Xid 48"
    host["health"] = [
        {"severity": "SEVERITY_FAULT", "card": {}, "summary": "Xid 48"},
        {"severity": "SEVERITY_NOTICE", "card": {"index": 1}, "summary": "Xid 13"},
    ]
    show(host)
    assert browser.each(".caption")[:2] == ["kept out", "OK"]
    assert browser.each("#attention li") == [
        "card 0: Xid 48",
        "drained by ann",
        "card 0: quarantined: Xid 48",
    ]


def test_unknown_and_assumed_are_shown_as_such(browser, show):
    show({"cards": [{"index": 0}, {"index": 1, "numa": 0, "numa_assumed": True}]})
    assert browser.each(".numa header b") == ["NUMA unknown", "NUMA 0"]
    assert browser.each(".card.assumed b") == ["1"]
    assert "0 (assumed)" in browser.hover(card(1))
    assert "links between the cards are unknown" in browser.find("#note").text
    assert lines(browser) == {}


def test_hosts_without_cards_or_a_name_of_their_own_can_be_opened(browser, show):
    show({"name": "n", "cpu_model": "first"}, {"name": "n", "cpu_model": "second"})
    browser.find(".panel:last-child .tile").click()
    assert "second" in browser.find("#details").text


def test_the_keyboard_reaches_hosts_and_cards(browser, show):
    show(*(made_up.a3(f"n{i}") for i in range(1, 41)))
    browser.press("/", Keys.TAB, Keys.ARROW_DOWN, Keys.ARROW_UP, Keys.ARROW_RIGHT, Keys.ENTER)
    browser.wait(lambda: browser.each("h2:focus") == ["Cluster / n2"])
    # The way back, two neighbours, two filters, the NICs, the cards.
    browser.press(Keys.TAB * 7, Keys.ARROW_RIGHT * 3)
    assert browser.find("#tooltip").text.startswith("Card 3")
    browser.press(Keys.ENTER)
    assert lit(browser, "SIO") == [2]
    browser.press(Keys.ESCAPE)
    assert browser.each("[aria-pressed=true]") == []
    browser.press(Keys.ESCAPE)
    assert browser.find(".tile:focus").text == "n2"


def test_a_thousand_hosts(browser, show):
    hosts = [made_up.nvswitch(f"n{i}") for i in range(1, 1001)]
    hosts[16]["cards"].pop()
    hosts[699]["cards"][5]["unusable"] = "it is lost"
    page = show(*reversed(hosts))
    assert page.stat().st_size < 2_000_000
    assert len(browser.each("*", "0")) < 4000
    assert browser.each(".tile") == [host["name"] for host in hosts]
    assert browser.each(".tile[data-level]") == ["n17", "n700"]
    assert browser.each("#attention a") == ["n700", "n17"]
    assert "card 15: missing" in browser.hover(".tile[data-level]")

    browser.press("/", "s-n873-")
    assert browser.each(".tile") == ["n873"]
    assert browser.find("#found").text == "1 of 1,000 hosts"
    browser.press(Keys.ENTER)
    browser.find(card(4)).click()
    assert hosts[872]["cards"][4]["uuid"] in browser.find("#details").text
    browser.driver.back()
    assert browser.find(".tile").text == "n873"


def test_markup_in_names_stays_text(browser, show):
    markup = '</script><!--<script><img src=x onerror="console.error(1)">&amp;#\'<!--data-->'
    host = made_up.cube_mesh(markup)
    host.update(problems=[markup], labels={markup: markup}, cpu_model=markup)
    host["cards"][0].update(model=markup, holder=markup, unusable=markup, health=markup)
    host["nics"][0]["name"] = markup
    show(host, made_up.cube_mesh("plain"))
    assert markup in browser.each(".tile")
    assert browser.hover(".tile[data-level]").startswith(markup)
    browser.find(".tile[data-level]").click()
    browser.find(card(0)).click()
    browser.find("[value=Ranks]").click()
    assert browser.each("h2") == [f"Cluster / {markup}"]
    assert browser.each(".caption")[0] == browser.each(".nic")[0] == markup
    assert browser.each("img, script", "e.tagName") == ["SCRIPT", "SCRIPT"]


def test_the_page_follows_the_systems_dark_mode(browser, show):
    show(made_up.a3("n1"))
    red = {}
    for scheme in ("dark", "light"):
        feature = {"name": "prefers-color-scheme", "value": scheme}
        browser.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [feature]})
        (red[scheme],) = browser.each("body", r"+getComputedStyle(e).backgroundColor.match(/\d+/)")
    assert red["dark"] < 50 and red["light"] > 200


def test_a_check_shows_its_findings_and_bandwidths(browser, empty_cluster, tmp):
    for number, fault in [(1, "dead=2"), (2, "")]:
        settings = f"host={number} cards=4 call_ms=50 {fault}"
        empty_cluster.add(f"n{number}", env=Cards(tmp / f"{number}.cards", "nvidia", settings).env)
    page = tmp / "check.html"
    result = empty_cluster.run("check", "--max-bytes", "4K", "--iterations", "1", "--html", page)
    assert result.code == 1, result
    browser.open(page)
    assert browser.find("#attention li").text.startswith("card 2: dead card: it failed 2 tests")
    assert len(browser.each(".heat td.passed")) == 2
    browser.open(page, "#host=n1")
    assert "dead" in browser.find(card(2)).text and "good" in browser.find(card(3)).text
    assert browser.each(".heat td.failed", "e.parentNode.firstChild.textContent").count("2") == 2
    assert "GB/s" in browser.hover(".heat td.passed")
    assert browser.console() == []
    browser.requests()
