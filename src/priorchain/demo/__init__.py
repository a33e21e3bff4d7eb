"""The whole protocol on a local network, with a real model and some attackers."""
