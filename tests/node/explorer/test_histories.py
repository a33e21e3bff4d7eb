"""The pages in real Chromium, over a ledger whose every block the test makes."""

from contextlib import ExitStack
from decimal import Decimal
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from priorchain import v1 as pb
from priorchain.client import Tls
from priorchain.node.api.limits import Limits, Quotas
from priorchain.node.devnet.ports import free_endpoint
from priorchain.node.explorer import Index, explorer
from priorchain.node.server import web
from priorchain_ledger.records import Jail, NodeSeat
from tests.in_process import (
    ALICE,
    BOB,
    HARMFUL,
    NODE,
    OTHER_NODE,
    WORTHLESS,
    SeatedSchema,
    prior,
    tokens,
)
from tests.live import eventually, get
from tests.node.protocol.history import expiring, governed, play, propose, prune, roll_back
from tests.node.protocol.test_admins import Consortium
from tests.node.protocol.test_forgetting import forgetting

pytestmark = pytest.mark.slow


class Engine(SimpleNamespace):
    @property
    def height(self):
        return self.chain.machine.head.height

    def problem(self):
        return self.trouble

    def present(self):
        return {NODE.public}


@pytest.fixture
def chain(new_chain):
    return new_chain(version=2)


@pytest.fixture
def show(browser, tmp_path):
    """Serves a chain, and gives a page on it. No script may fail."""
    failures = []
    with ExitStack() as stack:

        def serve(chain, path="/", width=1_280, height=720, **options):
            engine = Engine(chain=chain, store=chain.store, genesis=chain.genesis, trouble="")
            index = Index(tmp_path / "explorer.db", chain.store, chain.genesis)
            stack.enter_context(index.kept_up())
            app, endpoint = explorer(engine, index, Quotas(Limits())), free_endpoint()
            stack.enter_context(web.serving(app, endpoint, Tls(), mutual=False))
            size = {"width": width, "height": height}
            page = browser.new_page(base_url=f"http://{endpoint}", viewport=size, **options)
            stack.callback(page.close)
            page.on("pageerror", failures.append)
            page.goto(path)
            page.engine, page.site = engine, f"http://{endpoint}"
            return page

        yield serve
    assert failures == []


def pay(chain, count=1, recipient=BOB):
    first = chain.machine.next_nonce(ALICE.address)
    action = {"transfer": {"recipient": recipient.address, "amount": 1}}
    raws = [chain.sign(ALICE, nonce=first + index, **action) for index in range(count)]
    return [receipt.transaction_id.hex() for receipt in chain.block(*raws).outcomes]


def caught_up(page, chain):
    expect(page.locator("#height")).to_contain_text(f"block {chain.machine.head.height}")


def listed(page, path):
    """The id in each row of each page."""
    page.goto(path)
    while True:
        for link in page.locator("td:first-child a").all():
            yield link.get_attribute("href").removeprefix("/transactions/")
        if not (following := page.locator("a[rel=next]")).count():
            return
        page.goto(path + following.get_attribute("href"))


def test_paging_gives_each_transaction_once_and_an_account_its_own(show, chain):
    to_bob = pay(chain, 20) + pay(chain, 20)
    others = [id for _ in range(3) for id in pay(chain, 1, NODE)]
    page = show(chain)
    for path, ids in [
        ("/transactions", to_bob + others),
        (f"/accounts/{ALICE.address}", to_bob + others),
        (f"/accounts/{BOB.address}", to_bob),
    ]:
        assert list(listed(page, path)) == ids[::-1]


def test_an_account_shows_its_node_its_unbonding_and_a_failed_transaction(show, chain):
    chain.send(NODE, unstake={"amount": tokens(10)})
    chain.block(chain.sign(NODE, stake={"amount": tokens(5)}))
    page = show(chain, f"/accounts/{NODE.address}")
    expect(page.locator("#seats")).to_contain_text("Runs a node, with a voting power of")
    expect(page.locator("#unbonding")).to_contain_text("10 returns to the balance in 20 s")
    expect(page.locator("#history .badge")).to_have_text(["balance too low", "unbonding"])
    page.locator("#history .time a").first.click()
    expect(page.locator("main")).to_contain_text("cannot stake 5: the balance is 0")


def test_the_page_goes_on_around_a_selection_the_focus_and_a_held_click(show, chain):
    ids = pay(chain, 8)
    page = show(chain)
    page.locator("h1").select_text()
    (newest,) = pay(chain)
    expect(page.locator("#latest td.hash").first).to_contain_text(newest[:10])
    assert page.evaluate("getSelection().toString()").startswith("test")

    link = page.get_by_role("link", name=ids[1][:10])  # the next row would push it off the list
    link.focus()
    place = link.bounding_box()
    pay(chain, 3)
    caught_up(page, chain)
    expect(link).to_be_focused()
    assert link.bounding_box() == place
    link.blur()
    expect(link).to_have_count(0)

    page.get_by_role("link", name=newest[:10]).hover()
    page.mouse.down()
    pay(chain, 2)
    caught_up(page, chain)
    page.mouse.up()
    expect(page.locator("h1")).to_contain_text(newest)


def test_a_notice_is_in_view_on_a_scrolled_page_and_behind_a_proxy(show, chain):
    pay(chain, 25)
    page = show(chain, "/transactions", height=300)
    page.evaluate("scrollTo(0, 10_000)")
    page.engine.trouble = "no block has been committed for 50 s"
    expect(page.locator("#problem")).to_contain_text("for 50 s")
    expect(page.locator("#problem")).to_be_in_viewport()
    page.route("**/transactions", lambda route: route.fulfill(status=502, body="Bad gateway"))
    expect(page.locator("#offline")).to_be_in_viewport()
    page.unroute("**/transactions")
    expect(page.locator("#offline")).to_be_hidden()


def test_search_finds_what_pages_print_or_offers_a_choice(show, chain):
    driver = SeatedSchema(chain, agents=1, validators=1)
    ann, _, _ = (chain.enrol(name) for name in ("ann", "2", "code"))
    (id,), page = pay(chain), show(chain)

    def search(text):
        page.goto("/blocks")
        page.get_by_label("Find").fill(text)
        page.keyboard.press("Enter")
        return page.locator("main")

    expect(search("Ann")).to_contain_text(ann.address)
    expect(search(f"{ann.address[:14]}…")).to_contain_text(ann.address)
    expect(search(f"{id[:10]}…")).to_contain_text(f"Transaction {id}")
    expect(search(driver.bank().id.hex()[:12])).to_contain_text("Reward pool")
    expect(search("An").locator("p")).to_have_text(["Account ann"])
    expect(search("block 1").locator("h1")).to_contain_text("Block 1")
    expect(search("0,001").locator("h1")).to_contain_text("Block 1")
    expect(search("ab" * 32)).to_contain_text("is no schema")
    expect(page.get_by_label("Find")).to_have_value("ab" * 32)
    page.goto("/accounts/ann")
    expect(page.locator("h1")).to_contain_text(ann.address)
    expect(search("2").locator("p")).to_have_text(["Account 2", "Block 2"])
    expect(search("code").locator("p")).to_have_text(["Schema code", "Account code"])
    expect(search('"><b>nobody')).to_contain_text("is no schema")
    expect(page.get_by_label("Find")).to_have_value('"><b>nobody')


def test_the_first_screen_tells_the_gain_who_is_awaited_and_who_lost_a_bond(show, chain):
    SeatedSchema(chain, agents=1, validators=1, name="quiet")
    driver = SeatedSchema(chain, agents=[400, 100, 100, 100], validators=1)
    good, harmful, malformed, silent = driver.agents
    sent = {good: prior(), harmful: prior(scale=9), malformed: b"junk", silent: prior(scale=8)}
    driver.whole_round(sent, {harmful: HARMFUL}, [0, 0, 100_000, 0, 0, 0, 0], silent=[silent])
    driver.whole_round(appraisal=WORTHLESS)
    driver.whole_round(gains=dict.fromkeys(driver.agents, 0))
    driver.submit()
    driver.finish_window(pb.PHASE_VALIDATE, pb.WINDOW_SEAL)
    driver.finish_window(pb.PHASE_VALIDATE, pb.WINDOW_OPEN)
    driver.seal(good, prior())

    page = show(chain)
    code, quiet = (page.locator(f"section[data-key={name}]") for name in ("code", "quiet"))
    expect(code).to_contain_text("Perplexity is 9.5% lower than at the start, after 4 rounds")
    expect(quiet).to_contain_text("The model is as it was at the start")
    expect(code).to_contain_text("Round 5 awaits 3")
    expect(code.locator(".loss").first).to_be_in_viewport()
    expect(code.locator(".chart title")).to_have_text(
        [
            "Round 1: accepted, gain 0.1, bond lost",
            "Round 2: rejected, gain 0",
            "Round 3: empty",
            "Round 4: void",
        ]
    )
    for number, reason in [
        (2, "gains 0 nats at best, and the schema asks for 0.001."),
        (3, "the best quality was 0.500, and it takes 0."),
        (4, "Validators with 0 of the 100 staked scored the priors."),
    ]:
        page.goto(f"/schemas/code/rounds/{number}")
        expect(page.locator("#reason")).to_contain_text(reason)
    expect(page.locator("#validators .badge")).to_have_text(["absent"])
    page.goto("/schemas/code")
    expect(page.locator("#round h2")).to_be_in_viewport()
    record = page.locator("#members tr", has_text="code-agent1")
    expect(record).to_contain_text("lost 25 for harmful prior")
    expect(record).to_contain_text("unpaid as agent: the round was void (1)")
    for loss in [
        "code-agent1 lost 25 in round 1: its prior made the model worse. A quality under 0.300",
        "code-agent2 lost 25 in round 1: its prior was malformed",
        "code-agent3 lost 2.5 in round 1: it sealed a prior and never opened it, which burns 10%",
    ]:
        expect(page.locator("#losses")).to_contain_text(loss)


def test_a_phone_shows_each_fate_and_nothing_overflows(show, chain):
    driver = SeatedSchema(chain, agents=1, validators=1, name="w" * 28)
    driver.whole_round(gains={driver.agents[0]: HARMFUL})
    (id,), page = pay(chain), show(chain, f"/schemas/{driver.name}", width=390)
    penalty = page.locator("#priors td").last
    expect(penalty).to_have_text("−25")
    assert penalty.bounding_box()["x"] + penalty.bounding_box()["width"] <= 390
    lists = ["/", "/accounts", "/blocks", "/transactions", "/words"]
    of_schema = [page.url + rest for rest in ("", "/rounds", "/rounds/1", "/members")]
    titles = set()
    for path in [
        *lists,
        *of_schema,
        f"/accounts/{driver.agents[0].address}",
        f"/transactions/{id}",
    ]:
        page.goto(path)
        assert page.title() not in titles
        titles.add(page.title())
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, path


def test_admins_proposals_a_rollback_and_a_carried_over_bank(show, chain):
    play(SeatedSchema(chain, agents=1, validators=1), 1)
    driver = governed(chain, origin="code")
    play(driver, 2)
    roll_back(driver, 1)
    propose(driver, expel={"address": driver.agents[0].address})
    page = show(chain, "/schemas/ruled")
    expect(page.locator("#about")).to_contain_text("It started from code, round 1")
    expect(page.locator("#rounds .badge")).to_have_text(["rolled back", "undone in 3", "accepted"])
    expect(page.locator("#round")).to_contain_text("the admins rolled the bank back to round 1")
    expect(page.locator("#total")).to_contain_text("0.009 nats")
    expect(page.locator("#sybil")).to_contain_text("in round 2")
    expect(page.locator("#admins")).to_contain_text("ruled-founder")
    expect(page.locator("#admins")).to_contain_text("Expelled: ruled-agent0")
    expect(page.locator(".proposal")).to_contain_text(
        ["2. Expel ruled-agent0 enacted", "1. Roll the bank back to round 1 enacted"]
    )


def test_an_upgrade_is_followed_from_its_first_signal_to_its_block(show, new_chain):
    chain = new_chain()
    page = show(chain)
    chain.signal(NODE, delay=1)
    expect(page.locator("#upgrade")).to_contain_text(
        "not scheduled yet. Nodes with 1000 of the 2000"
    )
    expect(page.locator("#latest")).to_contain_text("signal")
    chain.signal(OTHER_NODE, delay=1)
    expect(page.locator("#upgrade")).to_contain_text("It starts at block 3.")
    chain.block(*chain.machine.fence())
    expect(page.locator("dl")).to_contain_text("Protocol2, since block 3")
    expect(page.locator("#upgrade")).to_have_count(0)
    page.goto("/blocks/3")
    expect(page.locator("main")).to_contain_text("Protocol 2 begins with this block")


def test_a_jailed_node_is_shown(show, new_chain):
    chain = new_chain(engine="cometbft", version=2)
    owner = OTHER_NODE.address
    jailed = {Jail: {(owner,): Jail(owner, OTHER_NODE.public, 7)}, NodeSeat: {(owner,): None}}
    chain.store.commit(jailed)
    page = show(chain)
    expect(page.locator("#nodes")).to_contain_text("signed no blocks, and lost its seat at block 7")
    page.locator("#nodes p a").click()
    expect(page.locator("#seats")).to_contain_text("Runs a node, which is jailed")


def test_a_pruned_node_says_what_is_gone(show, chain):
    (lasting,) = pay(chain)
    play(SeatedSchema(expiring(chain), agents=2, validators=1), 1)
    (expired,) = pay(chain)
    chain.wait(25_000)
    prune(chain)
    earliest, page = chain.machine.head.height - 2, show(chain)
    expect(page.locator("dl")).to_contain_text(f"From block {earliest}")
    notice = f"earliest height is {earliest}"
    for path in ["/blocks", "/transactions", f"/accounts/{BOB.address}"]:
        status, text = get(page.site + path)
        assert (status, notice in text) == (200, True), path
    for path in [f"/blocks/{earliest - 1}", f"/transactions/{lasting}", f"/find?q={expired}"]:
        status, text = get(page.site + path)
        assert (status, notice in text) == (410, True), path
    page.goto("/schemas/code")
    expect(page.locator("#sybil")).to_contain_text(notice)
    page.goto("/blocks")
    assert page.locator("td:first-child").all_inner_texts()[-1] == str(earliest)


def test_a_schema_says_whom_it_forgot_and_that_it_is_closed(new_chain, show):
    driver = Consortium(new_chain(version=3), agents=[100, 100, 100])
    driver.whole_round()
    driver.decide(forget=forgetting(driver, driver.agents[0]))
    driver.decide(close={})
    page = show(driver.chain, f"/schemas/{driver.name}")
    expect(page.locator("#round")).to_contain_text("the admins forgot")
    expect(page.locator("#phase")).to_contain_text("Its admins have closed it")


def test_a_section_that_goes_or_comes_above_the_focus_takes_nothing_with_it(show, chain):
    pay(chain, 25, NODE)
    chain.send(NODE, unstake={"amount": tokens(10)})
    page = show(chain, f"/accounts/{NODE.address}", height=400)
    link = page.locator("#history .time a").nth(12)
    link.select_text()
    link.focus()
    place, text = link.bounding_box(), page.evaluate("getSelection().toString()")
    expect(page.locator("#unbonding")).to_have_count(1)
    chain.wait(25_000)
    expect(page.locator("#unbonding")).to_have_count(0)
    expect(page.locator("#history")).to_contain_text("Unstake 10 returned to the balance")
    chain.send(NODE, unstake={"amount": tokens(1)})
    expect(page.locator("#unbonding")).to_have_count(1)
    expect(link).to_be_focused()
    assert link.bounding_box() == pytest.approx(place, abs=1)
    assert page.evaluate("getSelection().toString()") == text != ""


def test_a_list_in_use_counts_its_new_rows_in_view_and_pages_on_from_what_it_shows(show, chain):
    ids = pay(chain, 30)
    page = show(chain, "/transactions", height=300)
    older = page.locator("a[rel=next]").get_attribute("href")
    page.locator("td.id a").last.focus()
    pay(chain, 3)
    expect(page.locator("#waiting")).to_have_text("Show 3 new rows")
    expect(page.locator("#waiting")).to_be_in_viewport()
    newest = pay(chain, 30)[-1]
    expect(page.locator("#waiting")).to_have_text("Show 25 or more new rows")
    assert page.locator("a[rel=next]").get_attribute("href") == older
    page.locator("#waiting button").click()
    expect(page.locator("td.id").first).to_contain_text(newest[:10])
    expect(page.locator("#waiting")).to_be_hidden()
    page.goto("/transactions" + older)
    expect(page.locator("td.id")).to_have_text([f"{id[:10]}…" for id in ids[4::-1]])


def test_a_keyboard_reaches_the_older_rounds_in_a_few_keys_and_comes_back_to_its_place(show, chain):
    play(SeatedSchema(chain, agents=1, validators=1), 27)
    page = show(chain, "/schemas/code/rounds", height=300, color_scheme="dark")
    expect(page.locator("td a").first).to_have_text("27")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(18, 21, 26)"
    for key in ("Tab", "Enter", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("td a")).to_have_text(["2", "1"])
    page.go_back()
    page.locator("td a").last.focus()
    place = page.evaluate("scrollY")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text("Round 3 of code")
    page.go_back()
    eventually(lambda: page.evaluate("scrollY") == place > 0)


def test_a_statement_adds_up_and_names_who_was_paid(show, chain):
    driver = SeatedSchema(chain, agents=2, validators=1)
    driver.whole_round(gains={driver.agents[1]: HARMFUL})
    agent = driver.agents[1]
    chain.send(agent, transfer={"recipient": driver.agents[0].address, "amount": tokens(3)})
    page = show(chain, "/accounts/code-agent1")
    expect(page.locator("#history tr").nth(1)).to_contain_text("UTC Sent to code-agent0 −3")
    expect(page.locator("#history")).to_contain_text("Harmful prior in code, round 1 −25")
    cells = page.locator("#sums .number").all_inner_texts()
    opening, *changes, balance = (Decimal(c.replace("−", "-").replace(",", "")) for c in cells)
    assert (opening, sum(changes)) == (0, balance)
    page.goto("/")
    expect(page.locator("dl")).to_contain_text("harmful prior 25")
    expect(page.locator("h1")).to_contain_text("1 of 2 nodes absent")


def test_a_proposal_that_waits_says_who_can_approve_it_and_how(new_chain, show):
    driver = Consortium(new_chain(version=3), agents=[100, 100, 100])
    driver.propose(close={})
    page = show(driver.chain, f"/schemas/{driver.name}")
    expect(page.locator(".proposal")).to_contain_text("waits for an admin")
    expect(page.locator(".proposal code")).to_have_text(
        f"priorchain schema approve {driver.name} 1"
    )
