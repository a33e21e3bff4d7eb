import socket

from priorchain.chain.file_model import split_endpoint
from priorchain.node.devnet.ports import free_endpoint, is_free


def test_an_endpoint_is_not_given_out_again_before_anything_listens_on_it():
    drawn = [free_endpoint() for _ in range(500)]  # by chance alone, about 10 would repeat
    assert len(set(drawn)) == len(drawn)


def test_a_server_can_listen_on_a_reserved_endpoint():
    endpoint = free_endpoint()
    assert is_free(endpoint)
    with socket.create_server(split_endpoint(endpoint)):
        assert not is_free(endpoint)
