"""The WebSocket, spoken by hand as a client in another language would."""

import json

import numpy as np
import pytest

import unsmear
from service_support import LINK, LMS, ask, create, ending, feed, hear, open_stream
from unsmear.protocol import binary, messages
from unsmear.result import OUTPUTS


def test_json_equals_the_library(server):
    library = unsmear.Equalizer(**LMS)
    with open_stream(create(server)) as socket:
        ready = hear(socket)
        assert (ready["type"], ready["seq"], ready["config"]["model"]["kind"]) == ("ready", 0, "lms")
        for number, (samples, symbols) in enumerate(
            zip(LINK.samples.reshape(20, -1), LINK.symbols.reshape(20, -1), strict=True)
        ):
            answer, expected = feed(socket, number, outputs=OUTPUTS), library.process(samples, symbols)
            assert (answer["seq"], answer["start"], answer["position"]) == (
                number + 1,
                expected.start,
                1000 * number + 1000,
            )
            for output in OUTPUTS:
                array = getattr(expected, output)
                assert np.array(answer[output], array.dtype).tobytes() == array.tobytes()
        answer = ask(socket, type="flush")
        assert answer["symbols"] == library.flush().symbols.tolist()
        assert answer["durable"] == answer["seq"] == 21
        assert ask(socket, type="stats")["stats"] == library.stats().model_dump(mode="json")


def test_bad_frames_get_errors_and_change_nothing(server):
    bad = [
        ("hello", "bad_frame", "JSON"),
        (b"\x01\x02", "bad_frame", "48 bytes"),
        (b"", "bad_frame", "48 bytes"),
        ('{"type": "samples", "samples": [1, 2], "training": [0, 4]}', "bad_input", "4"),
        ('{"type": "samples", "samples": [1, 2], "training": [-0.45]}', "bad_input", "-0.45"),
        ('{"type": "samples", "samples": [1], "seq": 9}', "out_of_sequence", "seq 1"),
        ('{"type": "flush", "seq": 1, "ack": 1}', "out_of_sequence", "ack 1"),
    ]
    with open_stream(create(server)) as socket, open_stream(create(server)) as undisturbed:
        hear(socket), hear(undisturbed)
        for frame, code, cause in bad:
            socket.send(frame)
            answer = hear(socket)
            assert (answer["type"], answer["code"]) == ("error", code)
            assert cause in answer["message"]
        for number in range(3):
            assert feed(socket, number) | {"durable": 0} == feed(undisturbed, number) | {"durable": 0}


def test_an_answer_that_cannot_be_given_is_refused_before_the_samples_are_taken(server):
    with open_stream(create(server, constellation=list(range(255)))) as socket:
        hear(socket)
        socket.send(binary.encode_request(messages.Request("samples", np.zeros(40_000, "i1"), outputs=("posteriors",))))
        assert hear(socket)["code"] == "too_large"
        assert "power of two" in ask(socket, type="samples", samples=[1], outputs=["llrs"])["message"]
        assert ask(socket, type="samples")["position"] == 0


def test_an_oversize_frame_closes_the_socket_and_keeps_the_session(server):
    url = create(server)
    with open_stream(url) as socket:
        hear(socket), feed(socket, 0)
        socket.socket.sendall(
            b"\x82\xff" + (messages.MAX_FRAME_BYTES + 1).to_bytes(8) + b"mask"
        )  # the header is enough
        assert ending(socket) == (None, 1009)
    with open_stream(url) as socket:
        assert hear(socket)["position"] == 1000


def test_the_newest_connection_takes_the_session_where_it_stands(server):
    url = create(server)
    with open_stream(url) as older:
        hear(older)
        last = [feed(older, number) for number in range(3)][-1]
        with open_stream(url) as newer:
            ready = hear(newer)
            assert (ready["seq"], ready["start"]) == (3, last["start"] + last["count"])
            assert ending(older) == ("superseded", 4409)


@pytest.mark.parametrize(
    ("session_id", "query", "expected"),
    [
        ("0" * 32, "", ("not_found", 4404)),
        ("%00", "", ("not_found", 4404)),
        ("0" * 32, "?ack=x", ("bad_request", 4400)),
    ],
)
def test_a_refused_connection_says_why(server, session_id, query, expected):
    with open_stream(f"{server.url}/v1/sessions/{session_id}", query) as socket:
        assert ending(socket) == expected


def test_a_resume_goes_back_to_what_the_client_has_received(server):
    url = create(server)
    with open_stream(url, "?client=me&attempt=1") as socket:
        hear(socket)
        feed(socket, 0, seq=1, ack=0)
        assert ask(socket, type="checkpoint", ack=1)["durable"] == 1
        lost = [feed(socket, 1, seq=2, ack=1), ask(socket, type="flush", seq=3, ack=1)]
        assert lost[1]["durable"] == 3
    with open_stream(url, "?client=me&attempt=3&ack=1") as socket:
        assert hear(socket)["seq"] == 1
        # Neither a late attempt nor a stranger disturbs the connection.
        for query in ("?client=me&attempt=2&ack=1", "?client=me&attempt=1", "?client=other&attempt=9&ack=1"):
            with open_stream(url, query) as refused:
                assert ending(refused) == ("superseded", 4409)
        with open_stream(url, "?client=me&attempt=3&ack=1") as twin:  # as when a proxy has tried two replicas
            assert ending(twin) == ("unavailable", 1013)
        assert [feed(socket, 1, seq=2, ack=1), ask(socket, type="flush", seq=3, ack=2)][1] == lost[1]
        feed(socket, 2, seq=4, ack=3), ask(socket, type="checkpoint", ack=4)
    with open_stream(url, "?client=me&attempt=4&ack=1") as socket:
        assert ending(socket) == ("cannot_resume", 4410)


def test_a_client_may_not_run_far_ahead_of_its_acknowledgements(server):
    with open_stream(create(server)) as socket:
        hear(socket)
        for seq in range(1, 67):
            socket.send(json.dumps({"type": "samples", "samples": [1], "seq": seq, "ack": 0}))
        assert [hear(socket)["type"] for _ in range(66)] == ["decisions"] * 64 + ["error"] * 2


@pytest.mark.parametrize("query", ["?clinet=z", "?ack=0"])
def test_a_query_that_could_not_resume_is_refused(server, query):
    with open_stream(create(server), query) as socket:
        assert ending(socket) == ("bad_request", 4400)


def test_a_check_refuses_what_samples_would_and_changes_nothing(server):
    with open_stream(create(server)) as socket:
        hear(socket)
        assert ask(socket, type="check", samples=[1.0], training=[0]) == {"type": "check"}
        assert ask(socket, type="check", training=[7])["message"].startswith("training index 7 at")
        assert "null marks" in ask(socket, type="check", training=[-1])["message"]
        answer = ask(socket, type="samples", training=[1])
        assert (answer["seq"], answer["position"]) == (1, 0)
