import numpy as np
import pytest
from PIL import Image

from rescind_core.errors import InputError
from rescind_learning.models.devices import find_device
from rescind_learning.spec.data_spec import Data
from rescind_silo.data.inspection import describe_file
from tests.support.data import table_spec
from tests.support.desk import Desk
from tests.support.registered import Registered


def readable(path, data, *erased):
    silo = Registered(path, data)
    silo.requests.erase_persons(erased)
    return silo.persons()


@pytest.mark.parametrize("id", [" 007\t", "\u00a0007", "007\u200b", "'007", '"=""007"""'])
def test_an_erasure_finds_the_person_however_the_sheet_padded_the_id(tmp_path, id):
    (file := tmp_path / "a.csv").write_text(
        f"id,u,v,colour\n{id},0,0,red\n007,0,0,red\n7,0,0,red\n"
    )
    assert len(readable(file, table_spec().data, "007")) == 1


def test_an_image_that_goes_bad_is_black_and_no_error(tmp_path, caplog):
    Image.new("L", (2, 2), 255).save(tmp_path / "good.png")
    (tmp_path / "manifest.csv").write_text("file,y\ngood.png,0\nPERSON-1.png,1\n")
    data = Data(image={"shape": [1, 2, 2]}, label={"classes": [0, 1]})
    (batch,) = readable(tmp_path / "manifest.csv", data).one_row_each(np.arange(2))
    assert batch.inputs.mean(axis=(1, 2, 3)).tolist() == [1, 0]
    assert "cannot be read" in caplog.text
    assert "PERSON" not in caplog.text


def test_a_site_file_cannot_later_make_another_column_the_id(tmp_path):
    desk = Desk(tmp_path).start()
    (site := tmp_path / "site.yaml").write_text(f"file: {desk.file}\ncolumns: {{id: u}}\n")
    with desk.silo.state_dir.journal.open() as ledger:
        cap = ledger.datasets["colours"].cap
    with pytest.raises(InputError, match="another id column"):
        desk.silo.register("colours", describe_file(site, desk.spec.data), cap=cap)


def test_a_query_needs_an_id(tmp_path):
    (site := tmp_path / "site.yaml").write_text("file: a.db\nquery: SELECT 1\n")
    with pytest.raises(InputError, match="nobody could be erased"):
        describe_file(site, table_spec(data={"person": None}).data)


def test_the_device_is_cuda_where_there_is_one_and_each_process_takes_the_next(monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    asked = [("auto", 0), ("auto", 1), ("cuda", 2), ("cuda:1", 0), ("cpu", 0)]
    assert [str(find_device(*one)) for one in asked] == [
        "cuda:0",
        "cuda:1",
        "cuda:0",
        "cuda:1",
        "cpu",
    ]
    for unknown in ("cuda:2", "gpu"):
        with pytest.raises(InputError, match=unknown):
            find_device(unknown)
