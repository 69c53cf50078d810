import json
import random

from skillapp.results.shortening import KEPT_BYTES, REMOVED, Shortened, cap_payload, read_payload


def test_a_payload_is_stored_whole_or_within_the_cap_and_never_read_as_another_value():
    draw = random.Random(1)
    for _ in range(500):
        value = {"text": "".join(draw.choices('a~:"\\\n订😀', k=draw.randrange(120)))}
        text, cap = json.dumps(value, ensure_ascii=draw.random() < 0.5), draw.randrange(48, 400)
        stored = cap_payload(text, cap)
        read = read_payload(stored)
        assert len(stored.encode()) <= cap
        if len(text.encode()) <= cap:
            assert read == value
        else:
            assert (read.bytes, read.stored, read.removed) == (len(text.encode()), stored, False)
            assert text.startswith(read.start)


def test_payloads_that_differ_only_past_the_cut_stay_different():
    one, other = (read_payload(cap_payload(json.dumps("x" * 10**5 + end), 50_000)) for end in "ab")
    assert (one.start, len(one.start)) == (other.start, KEPT_BYTES)
    assert one != other


def test_nothing_that_is_sent_passes_for_a_shortened_payload():
    for value in (REMOVED.stored, Shortened(9, "ab", "{").stored, {"bytes": 9, "digest": "ab", "start": "{"}):
        assert read_payload(cap_payload(json.dumps(value), 1000)) == value
