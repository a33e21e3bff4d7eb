"""The pages of a real node, in real Chromium."""

import os
import secrets
import signal

import pytest
from playwright.sync_api import expect

from priorchain import v1 as pb
from priorchain.chain.keys import Key
from tests.in_process import GOOD, HARMFUL, USELESS, WORTHLESS, prior, tokens
from tests.live import LiveSchema, connect, enrolled, eventually, funded, get, signed


@pytest.fixture
def site(devnet):
    return f"http://{devnet.nodes[1].config().explorer}"


@pytest.fixture
def page(browser, site):
    """No page may fail, break its policy, or ask for anything from elsewhere."""
    page, complaints, asked = browser.new_page(base_url=site), [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("request", lambda request: asked.append(request.url))
    yield page
    page.close()
    assert complaints == []
    assert all(url.startswith(f"{site}/") for url in asked)


class ByScale:
    """A prior's scale is its gain."""

    def score(self, bank, priors):
        return [{1: GOOD, 2: USELESS, 3: HARMFUL}[int(one.scales[0]) // 1_000] for one in priors]

    def appraise(self, bank, aggregate):
        return [0, 0, 9_000, 0, 0, 0, 0]


def test_an_open_page_follows_a_round_from_its_first_seal_to_its_fates(page, live, client, devnet):
    client.stake(live.key, tokens(200))
    client.fund(live.key, live.name, tokens(100))
    agents = [live.agent()]
    for sent in (prior(scale=2_000), prior(scale=3_000), None):
        agents.append(live.agent(lambda bank, sent=sent: sent, key=enrolled(client, devnet)))
        client.join(agents[-1].key, live.name, pb.ROLE_AGENT)
    validator = live.validator(judge=ByScale())

    page.goto(f"/schemas/{live.name}")
    page.evaluate("window.isTheSamePage = true")
    expect(page.locator("#phase")).to_contain_text("No round is open")
    live.step(agents[0])
    expect(page.locator("#phase [aria-current]")).to_have_text("Submit: sealing")
    expect(page.locator("#phase")).to_contain_text("Round 1 awaits 3")
    expect(page.locator("#priors td .badge", has_text="awaited")).to_have_count(3)

    for participant in [*agents[1:], *agents[:3], *[validator] * 4]:
        assert live.step(participant)
    fates = page.locator("#priors td .badge")
    expect(fates).to_have_text(["counted", "below the gate", "harmful", "passed"])
    expect(page.locator("#round h2 .badge")).to_have_text("accepted")
    expect(page.locator("#priors tr").nth(1)).to_contain_text("300 0.02 0.750 counted +50")
    expect(page.locator("#priors tr").nth(3)).to_contain_text("−0.02 0.250 harmful −25")
    expect(page.locator("#gains title")).to_have_text("Round 1: accepted, gain 0.009, bond lost")
    expect(page.locator("#tokens code")).to_have_text(["0", "1", "3"])
    expect(page.locator("#about")).to_contain_text("4 with 600 staked. It takes 1 to hold over")
    expect(page.locator("#sybil")).to_contain_text("needed to stake 300.000001, against 600 seated")
    expect(page.locator("#validators .badge")).to_have_text(["opened", "opened"])
    assert page.evaluate("window.isTheSamePage")


def test_the_chart_is_to_scale_and_leads_to_each_round(page, live):
    for gain in (8_000, 2_000):
        live.play(live.agent(), live.validator(appraisal=[gain] * 7))
    live.play(live.agent(), live.validator(appraisal=WORTHLESS))
    page.goto(f"/schemas/{live.name}")
    first, second = (bar.bounding_box() for bar in page.locator("#gains .accepted .bar").all())
    assert first["height"] == pytest.approx(4 * second["height"], rel=0.02)
    assert first["y"] + first["height"] == pytest.approx(second["y"] + second["height"], abs=1)
    expect(page.locator("#round h2")).to_contain_text("Round 3 rejected")
    page.locator("#gains .chart a").first.click()
    expect(page.locator("h1")).to_contain_text(f"Round 1 of {live.name} accepted")


def test_what_users_wrote_is_shown_as_text(page, client, devnet, tmp_path):
    markup = "<img src=x onerror=alert(1)>"
    texts = ("<script>f()</script>", '"><b>', "unmoved", "\u202e\x1b\n&lt;", "unmoved")
    live = LiveSchema(client, devnet, tmp_path, candidate_text=texts, model_id=markup)
    live.play()
    page.goto(f"/schemas/{live.name}")
    expect(page.locator("#tokens code")).to_have_text([*texts[:2], r"\u202e\x1b\n&lt;"])
    expect(page.locator("#about bdi")).to_have_text(markup)
    assert page.locator("main img, main script, #tokens b").count() == 0
    status, refusal = get(f"{page.url}/rounds/%3Cimg%3E")
    assert (status, "&lt;img&gt;" in refusal, "<img>" in refusal) == (400, True, False)


def test_search_and_links_lead_through_accounts_transactions_and_blocks(page, client, devnet):
    key, name, hot = funded(client, devnet), secrets.token_hex(6) + "x", Key.generate().address
    client.register(key, name)
    client.authorise(key, hot)
    receipt = client.stake(key, tokens(7))

    page.goto("/")
    expect(page.locator("main")).to_contain_text("2 with 2,000 staked")
    page.get_by_role("link", name=receipt.transaction_id.hex()[:10]).click()
    expect(page.locator("section")).to_contain_text("Stake done Amount7")
    page.get_by_role("link", name=str(receipt.height), exact=True).click()
    expect(page.locator("dl")).to_contain_text(client.block(receipt.height).state_hash.hex())
    page.get_by_role("link", name=name).click()
    expect(page.locator("main")).to_contain_text(hot)
    expect(page.locator("dl")).to_contain_text("Staked7")

    for text, title in [
        (name, name),
        (key.address, name),
        (str(receipt.height), f"Block {receipt.height}"),
        (receipt.transaction_id.hex(), "Transaction"),
    ]:
        page.goto("/accounts")
        page.get_by_label("Find").fill(text)
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_contain_text(title)


def test_long_lists_come_in_pages(browser, new_devnet, stack):
    devnet = new_devnet(1)  # the shared one may have thousands of blocks by now
    client, site = stack.enter_context(connect(devnet, 0)), devnet.status()[0].explorer.rstrip("/")
    page = stack.enter_context(browser.new_page())
    eventually(lambda: funded(client, devnet) and client.status().height > 60)
    key, recipients = funded(client, devnet), [Key.generate().address for _ in range(30)]
    batch = [
        signed(client, key, nonce, transfer={"recipient": recipient, "amount": 1})
        for nonce, recipient in enumerate(recipients)
    ]
    height = client.await_receipt(client.send_batch(batch)[-1].transaction_id).height

    def cells(path, column=1):
        page.goto(site + path)
        while True:
            yield from page.locator(f"td:nth-child({column})").all_inner_texts()
            if not (following := page.locator("a[rel=next]")).count():
                return
            page.goto(site + path + following.get_attribute("href"))

    assert list(cells("/accounts", 2)) == [account.address for account in client.accounts()]
    assert len(set(cells(f"/blocks/{height}"))) == 30
    assert list(cells("/blocks"))[-2:] == ["1", "0"]
    assert len(list(cells("/transactions"))) >= 26


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/schemas/nothing", 404),
        ("/blocks/999999999", 404),
        (f"/blocks/{2**64}", 400),
        ("/blocks/-1", 400),
        ("/blocks?page=!", 400),
        ("/accounts/nobody-at-all", 404),
        ("/accounts/pc1alice", 400),
        ("/transactions/zz", 404),
        ("/find?q=//example.org", 404),
        ("/find?q=pc1%00%ff%c3%a9aaaaa", 404),
        ("/transactions?before=1&position=x", 400),
        ("/static/../site.py", 404),
        ("/metrics", 404),
    ],
)
def test_a_bad_address_gets_a_page_that_says_why(site, path, status):
    found, text = get(site + path)
    assert (found, "Cannot show this" in text) == (status, True)


def test_it_only_reads(browser, site):
    assert browser.new_context().request.post(f"{site}/accounts").status == 405


def test_a_page_says_when_its_node_is_gone(browser, new_devnet):
    devnet, page = new_devnet(1), browser.new_page()
    page.goto(devnet.status()[0].explorer)
    expect(page.locator("#offline")).to_be_hidden()
    devnet.down()
    expect(page.locator("#offline")).to_be_visible()
    page.close()


@pytest.mark.usefixtures("cometbft")
def test_the_pages_follow_a_chain_on_cometbft(browser, new_devnet):
    devnet, page = new_devnet(1, "cometbft"), browser.new_page()
    page.goto(devnet.status()[0].explorer + "/transactions")
    with connect(devnet, 0) as client:
        receipt = client.stake(funded(client, devnet), tokens(7))
    page.get_by_role("link", name=receipt.transaction_id.hex()[:10]).click()
    expect(page.locator("section")).to_contain_text("Stake done Amount7")
    page.get_by_role("link", name="Network").click()
    expect(page.locator("dl")).to_contain_text("cometbft")
    page.close()


@pytest.mark.parametrize("engine", ["embedded", "cometbft"])
def test_a_node_that_has_stopped_is_shown_as_absent(browser, new_devnet, engine, request):
    if engine == "cometbft":
        request.getfixturevalue("cometbft")
    count = 4 if engine == "cometbft" else 3
    devnet, page = (
        new_devnet(count, engine),
        browser.new_page(viewport={"width": 390, "height": 800}),
    )
    page.goto(devnet.status()[1].explorer)
    expect(page.locator("#nodes .badge")).to_have_text(["up"] * count)
    os.kill(devnet.nodes[-1].pid(), signal.SIGTERM)
    expect(page.locator("h1")).to_contain_text(f"1 of {count} nodes absent")
    expect(page.locator("#nodes .badge", has_text="up")).to_have_count(count - 1)
    page.close()
