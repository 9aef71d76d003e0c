import os

import pytest
import torch
from accelerate import PartialState

from recap.core.errors import RecapError
from recap.core.processes import group, is_main_process, process_count


@pytest.fixture(autouse=True)
def fresh_state(monkeypatch):
    """Accelerate starts anew, in an environment of its own, and fails where it would wait for another process."""
    monkeypatch.setattr(PartialState, "_shared_state", {})
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(torch.distributed, "init_process_group", lambda **_: pytest.fail("It waits for others."))


@pytest.mark.parametrize("address", [{}, {"MASTER_ADDR": "127.0.0.1"}])
@pytest.mark.parametrize(
    "variables",
    [
        {"WORLD_SIZE": "2"},
        {"WORLD_SIZE": "2", "RANK": "1"},
        {"WORLD_SIZE": "2", "RANK": "1", "LOCAL_RANK": "-1"},
        {"WORLD_SIZE": "2", "LOCAL_RANK": "0"},
        {"WORLD_SIZE": "", "RANK": "", "LOCAL_RANK": ""},
        {"LOCAL_RANK": "0"},
        {"PMI_SIZE": "2", "PMI_RANK": "1"},
        {"OMPI_COMM_WORLD_SIZE": "2"},
        {"MV2_COMM_WORLD_SIZE": "2"},
        {"ACCELERATE_USE_SAGEMAKER": "true"},
    ],
    ids=str,
)
def test_a_schedulers_variables_leave_one_process(variables, address):
    os.environ.update(variables | address)
    before = dict(os.environ)
    assert (group().num_processes, process_count(), is_main_process()) == (1, 1, True)
    assert os.environ == before


def test_one_process_runs_beside_cards_that_cannot_talk_to_each_other(monkeypatch):
    monkeypatch.setattr("accelerate.state.check_cuda_p2p_ib_support", lambda: False)
    os.environ["ACCELERATE_TORCH_DEVICE"] = "cuda"
    assert group().device.type == "cuda"


def test_processes_with_nowhere_to_meet_are_refused():
    os.environ.update(WORLD_SIZE="2", RANK="0", LOCAL_RANK="0")
    with pytest.raises(RecapError, match="MASTER_ADDR"):
        group()
