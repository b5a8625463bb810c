import pytest

from yielory.protocol.system.sizes import parse_size


@pytest.mark.parametrize(
    ("text", "default_unit", "size"),
    [
        ("512", "B", 512),
        ("512", "M", 512 << 20),
        ("512B", "M", 512),
        (" 1.5 GiB ", "B", 3 << 29),
        ("4kb", "M", 4096),
    ],
)
def test_a_unit_overrides_the_default(text, default_unit, size):
    assert parse_size(text, default_unit) == size


@pytest.mark.parametrize("text", ["", "lots", "0", "0.1B", "-1G", "4X", "9" * 400])
def test_what_is_not_a_positive_size_gives_none(text):
    assert parse_size(text, "M") is None
