import pytest

from pybridge import InputError
from pybridge.base.outputs import replacing


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, failure):
    out = tmp_path / "out.csv"
    out.write_text("old")
    with pytest.raises((KeyboardInterrupt, InputError)), replacing(out) as scratch:
        scratch.write_text("half")
        raise failure
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.csv", "old")]


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_an_input_is_known_under_any_name(tmp_path, link):
    real, alias = tmp_path / "real.csv", tmp_path / "alias.csv"
    real.write_text("data")
    getattr(alias, link)(real)
    with pytest.raises(InputError, match="is an input"), replacing(alias, [real]):
        pass
