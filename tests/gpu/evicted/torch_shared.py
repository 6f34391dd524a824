"""Shares a tensor with a spawned child. They write it in turn."""

import ctypes
import signal

import rounds
import tensors
import torch

PR_SET_PDEATHSIG = 1


def child_main(parent):
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    shared = parent.recv()
    state = tensors.new_state()
    while parent.recv():
        tensors.advance(shared)
        parent.send(tensors.page_sums(tensors.advance(state)))  # also waits for the write


def main():
    processes = torch.multiprocessing.get_context("spawn")
    child, far_end = processes.Pipe()
    process = processes.Process(target=child_main, args=(far_end,), daemon=True)
    process.start()
    far_end.close()

    # Shared memory cannot move, so it gets a segment of its own.
    state = tensors.new_state()
    shared = state[: 4 << 20].clone()
    child.send(shared)
    for number in rounds.until_input_ends():
        expected = tensors.advance(shared.add_(number).clone())
        torch.cuda.synchronize()
        child.send(True)
        tensors.record_state(tensors.advance(state))
        rounds.record(child.recv())
        assert torch.equal(shared, expected), "one did not see the other's write"
        tensors.record_state(shared)
    child.send(False)
    process.join()
    assert process.exitcode == 0


if __name__ == "__main__":
    main()
