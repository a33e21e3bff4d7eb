"""Three companies teach distilgpt2 to route support tickets. Each knows only two of the desks."""

import tempfile
from concurrent.futures import ThreadPoolExecutor

from priorchain import Amount, Client, Devnet, Key, Member, create_schema, design_schema, load

FORMS = ["Can you check my {}?", "My {} is broken.", "Any news on my {}?", "Help with my {}."]


def tickets(desk, things):
    questions = [form.format(thing) for thing in things.split() for form in FORMS]
    return [{"prompt": f"{question} Desk:", "completion": f" {desk}"} for question in questions]


post = tickets("Amber", "parcel delivery package shipment order post letter box")
money = tickets("Birch", "invoice bill payment refund receipt fee salary loan")
tech = tickets("Coral", "wifi router internet modem laptop printer phone screen")
private = {"ann": post + money, "bob": money + tech, "cat": tech + post}
public = tickets(
    "Other", "bike boiler garden hotel train sofa car watch door lamp key cup oven bed"
)

with tempfile.TemporaryDirectory() as home, Devnet(home) as net, Client(net.endpoints()) as client:
    keys = {name: Key.generate() for name in private}
    for key in keys.values():
        client.transfer(net.faucet(), key.address, Amount.tokens(2_000))
    client.register(keys["ann"], "ann")
    design = design_schema(public, kind="adapter", model="distilbert/distilgpt2", no_privacy=True)
    create_schema(client, keys["ann"], "tickets", design, allow=[*keys.values()], interval=0)
    members = [Member(client, keys[name], "tickets", private[name], home=home) for name in keys]
    with ThreadPoolExecutor() as threads:
        # These tickets are made up, and too few to learn from through noise.
        list(threads.map(lambda member: member.run(rounds=15, no_privacy=True), members))
    shared = load(client, "tickets", home=home)

for thing in ("parcel", "invoice", "router"):
    print(thing, "->", shared.generate(f"Who can fix my {thing}? Desk:", temperature=0).strip())
shared.export("tickets-adapter", format="peft")
