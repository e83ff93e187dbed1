import pytest

from scaling.io.tables import read_table


@pytest.fixture
def write_file(tmp_path):
    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def read_content(write_file):
    return lambda content, name="table.csv": read_table(write_file(content, name))
