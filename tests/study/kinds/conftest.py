import pytest

import pybridge


@pytest.fixture
def report(tmp_path):
    def report(text=None, name=None, **options):
        (tmp_path / "study.toml").write_text(f"seed = 1\n{text}")
        pybridge.run_study(name or tmp_path, tmp_path / "out", jobs=1, **options)
        return pybridge.report_study(tmp_path / "out")

    return report
