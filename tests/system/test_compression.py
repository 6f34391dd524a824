"""Saved copies are packed and compressed, and every byte comes back."""

import random
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest
from faults import await_figures
from harness import GIB, MIB, process_state
from test_fault_host import Host

# The high bytes of bf16 weights: either sign, and exponents of which each is half as common.
HIGH = bytes(byte & 0x80 | 0x36 + (byte & 0x7F).bit_length() for byte in range(256))
COUNTERS = ("copied_out", "saved_blank", "saved_unchanged", "saved_compressed")


def weights(rng):
    chunk = bytearray(rng.randbytes(MIB))
    chunk[1::2] = chunk[1::2].translate(HIGH)
    return chunk


KINDS = {
    "w": weights,
    "r": lambda rng: rng.randbytes(MIB),
    "0": lambda rng: bytes(MIB),
    "h": lambda rng: weights(rng)[1 : MIB // 2] + bytes(MIB // 2 + 1),
    "c": lambda rng: bytes([rng.randrange(1, 256)]) * MIB,
}


class Buffer:
    """Device memory with a letter of KINDS for each chunk, and a file that says what it holds."""

    def __init__(self, tenant, folder, kinds, seed=1, verb="alloc"):
        self.tenant, self.rng = tenant, random.Random(seed)
        self.chunks = [b""] * len(kinds)
        self.number = tenant.ask(verb, len(kinds) * MIB)["buffer"]
        self.file = folder / f"{tenant.pid}-{self.number}"
        self.write(dict(enumerate(kinds)))

    def write(self, kinds):
        for index, kind in kinds.items():
            self.chunks[index] = KINDS[kind](self.rng)
        self.file.write_bytes(b"".join(self.chunks))
        self.tenant.ask("put", self.number, self.file)

    def check(self):
        self.tenant.ask("holds", self.number, self.file)


def evict(machine, tenant):
    """Returns the tenant's figures, and under each of COUNTERS what this eviction has added."""
    before = machine.tenant(tenant.pid)
    machine.evict(tenant.pid)
    after = machine.tenant(tenant.pid)
    added = {name: after[f"{name}_bytes"] - before[f"{name}_bytes"] for name in COUNTERS}
    assert sum(added.values()) == after["swapped_bytes"] == after["allocated_bytes"]
    return {**after, **added}


@contextmanager
def refusing(machine, failure):
    """A tenant with that rule of the simulator. It stops at the same call, to show that it came."""
    call, number, _ = failure.split(":")
    stop = f"{call}:{number}:STOP"
    tenant = machine.workload(env={"COTENANT_SIM_FAIL": failure, "COTENANT_SIM_SIGNAL": stop})

    def see_it_stop():
        machine.wait_until(lambda: process_state(tenant.pid) == "T", f"the call of {failure}")
        tenant.child.signal(signal.SIGCONT)

    with ThreadPoolExecutor(1) as pool:
        seen = pool.submit(see_it_stop)
        yield tenant
        seen.result()


@pytest.mark.parametrize("place", ["host_bytes", "disk_bytes"])
def test_weights_are_stored_and_copied_smaller(any_machine, tmp_path, swap_dir, place):
    options = ["--host-memory", "1K", "--swap-dir", swap_dir] if place == "disk_bytes" else []
    tenant = any_machine.workload(options=options)
    buffers = [Buffer(tenant, tmp_path, "w" * 4, seed) for seed in range(8)]
    figures = evict(any_machine, tenant)
    assert 16 * MIB < figures["copied_out"] <= figures[place] < 0.8 * 32 * MIB
    for buffer in buffers:
        buffer.check()
    await_figures(any_machine, tenant, copied_in_bytes=figures["copied_out"], disk_bytes=0)


@pytest.mark.parametrize(("kind", "setting"), [("r", "on"), ("w", "off")])
def test_what_is_not_compressed_does_not_grow(machine, tmp_path, kind, setting):
    tenant = machine.workload(env={"COTENANT_COMPRESSION": setting})
    buffer = Buffer(tenant, tmp_path, kind * 12)
    figures = evict(machine, tenant)
    assert figures["copied_out"] == figures["host_bytes"] == 12 * MIB
    buffer.check()


def test_blank_chunks_take_no_ram(machine, tmp_path):
    tenant = machine.workload()
    buffer = Buffer(tenant, tmp_path, "000r" * 4 + "0" * 16)
    figures = evict(machine, tenant)
    assert (figures["host_bytes"], figures["saved_blank"]) == (4 * MIB, 28 * MIB)
    buffer.write(dict.fromkeys(range(16), "0"))
    assert evict(machine, tenant)["host_bytes"] == 0
    buffer.check()


def test_only_what_has_changed_is_copied_again(machine, tmp_path):
    tenant = machine.workload()
    buffer = Buffer(tenant, tmp_path, "w" * 16)
    evict(machine, tenant)
    buffer.check()
    assert evict(machine, tenant)["saved_unchanged"] == 16 * MIB
    buffer.write({15: "w"})
    assert evict(machine, tenant)["saved_unchanged"] == 15 * MIB
    buffer.check()


@pytest.mark.parametrize("failure", [None, *(f"cuMemcpyAsync:{call}:1" for call in (1, 2, 3, 4))])
def test_a_full_card_is_scanned_and_coded(simulate, tmp_path, failure):
    """The refused copies are those that displace a page, bring the key, put it back, and decode."""
    machine = simulate(memory="64M")
    with refusing(machine, failure) if failure else nullcontext(machine.workload()) as tenant:
        buffer = Buffer(tenant, tmp_path, "wcwc00cc")
        foreigner = machine.shrink(0)
        assert foreigner.free_bytes() == 0
        for _ in range(2):
            machine.cli("evict", tenant.pid, check=False)
            buffer.check()
    await_figures(machine, tenant, resident_bytes=8 * MIB)
    evict(machine, tenant)
    buffer.write({0: "c", 1: "c"})
    figures = evict(machine, tenant)
    assert (figures["saved_blank"], figures["saved_unchanged"]) == (2 * MIB, 4 * MIB)
    assert machine.tenant(tenant.pid)["saved_compressed_bytes"] > 0
    buffer.check()


def test_compressed_memory_spills(machine, tmp_path):
    tenant = machine.workload()
    buffer = Buffer(tenant, tmp_path, "w" * 24)
    evict(machine, tenant)
    machine.shrink(12 * MIB)
    buffer.check()
    assert machine.tenant(tenant.pid)["spilled_bytes"] > 0


@pytest.mark.tsan
@pytest.mark.parametrize(("seed", "ram"), [(1, "1G"), (2, "1G"), (3, "6M")])
def test_any_mixture_survives_any_changes(simulate, tmp_path, swap_dir, seed, ram):
    machine, rng = simulate(memory="1G"), random.Random(seed)
    tenant = machine.workload(options=["--host-memory", ram, "--swap-dir", swap_dir])
    buffers = [Buffer(tenant, tmp_path, rng.choices("wr0hc", k=size), seed) for size in (18, 6, 2)]
    for _ in range(6):
        evict(machine, tenant)
        for buffer in buffers:
            buffer.check()
            count, kinds = len(buffer.chunks), rng.choice(["wr0hc", "0c", "r"])
            changed = rng.sample(range(count), rng.choice([0, 1, 2, count]))
            buffer.write({index: rng.choice(kinds) for index in changed})


def test_chunks_of_a_loose_copy_that_lost_a_page_are_copied_again(machine, tmp_path, swap_dir):
    host = Host(machine, swap_dir)
    host.leave(10 * GIB)
    buffer = Buffer(host.tenant, tmp_path, "w0wr" * 4)
    evict(machine, host.tenant)
    buffer.check()
    process = Path(f"/proc/{host.tenant.pid}")
    areas = re.findall(r"(?ms)^(\w+)-(\w+) .*?^LazyFree: +(\d+)", (process / "smaps").read_text())
    with (process / "mem").open("r+b", buffering=0) as memory:
        for start, end, loose in areas:
            if int(loose):
                memory.seek((int(start, 16) + int(end, 16)) // 8192 * 4096)
                memory.write(bytes(4096))  # as a page reads once the kernel has taken it
    figures = evict(machine, host.tenant)
    assert figures["copied_out"] > 0
    assert figures["saved_unchanged"] > 0
    buffer.check()


def test_each_gpu_has_its_own_lender(two_gpus, tmp_path):
    tenant, buffers = two_gpus.workload(), []
    for gpu in (0, 1) * 3:
        tenant.ask("context", gpu)
        buffers.append(Buffer(tenant, tmp_path, "wc", seed=len(buffers)))
    two_gpus.evict(tenant.pid)
    assert two_gpus.tenant(tenant.pid)["saved_compressed_bytes"] > 4 * MIB
    for buffer in buffers:
        buffer.check()


@pytest.mark.parametrize("order", [["park"], ["move", "--to", 1]], ids=["park", "move"])
def test_the_kernels_outlive_a_checkpoint(simulate, tmp_path, order):
    machine = simulate(gpus=2)
    tenant = machine.workload()
    buffer = Buffer(tenant, tmp_path, "wc" * 4)
    assert "evicted only" not in machine.cli(order[0], tenant.pid, *order[1:]).stdout
    assert machine.tenant(tenant.pid)["saved_compressed_bytes"] > 0
    buffer.write(dict.fromkeys(range(8), "c"))
    assert evict(machine, tenant)["saved_compressed"] > 0
    buffer.check()


@pytest.mark.parametrize("change", ["another", "reset"])
def test_a_new_context_decodes_what_the_old_one_coded(any_machine, tmp_path, change):
    tenant = any_machine.workload()
    buffers = [Buffer(tenant, tmp_path, "wc", seed, "handle") for seed in range(3)]
    for _ in range(2):
        assert evict(any_machine, tenant)["saved_compressed"] > 0
        tenant.ask(change)
        for buffer in buffers:
            buffer.check()
            buffer.write({1: "c"})


def test_a_newer_context_need_not_load_the_codec(machine, tmp_path):
    """The program loads two modules itself, and the first eviction two more."""
    tenant = machine.workload(env={"COTENANT_SIM_FAIL": "cuModuleLoadData:5+:2"})
    buffers = [Buffer(tenant, tmp_path, "wc", seed, "handle") for seed in range(3)]
    assert evict(machine, tenant)["saved_compressed"] > 0
    tenant.ask("another")
    for buffer in buffers:
        buffer.check()


def test_a_block_with_coded_copies_is_merged(simulate, tmp_path):
    machine = simulate(memory="64M")
    tenant = machine.workload()
    buffer = Buffer(tenant, tmp_path, "wc0cc0" * 3, verb="handle")
    assert evict(machine, tenant)["saved_compressed"] > 0
    tenant.ask("share")
    buffer.check()


@pytest.mark.parametrize(
    ("begin", "end"), [("weave", "verify"), ("hang", "release"), ("capture", "replay")]
)
def test_a_survey_ahead_of_an_eviction_disturbs_no_work(simulate, tmp_path, begin, end):
    machine = simulate(memory="64M")
    holder, waiter = machine.workload(), machine.workload()
    machine.cli("set", "--turn", "20s")
    holder.hold(2 * MIB)
    buffer = Buffer(holder, tmp_path, "wc0000" * 4)
    holder.send(begin)
    if begin != "weave":
        holder.reply()
    waiter.send("alloc", 40 * MIB)
    if begin == "weave":
        assert (
            machine.wait_until(lambda: machine.tenant(holder.pid)["host_bytes"], "RAM") < 12 * MIB
        )
    else:
        machine.wait_until(lambda: machine.tenant(waiter.pid)["waiting_for"], "the waiter to wait")
    holder.ask(end)
    if begin == "weave":
        holder.reply()
    waiter.reply()
    buffer.check()


def test_a_job_at_its_limit_can_allocate_again_what_it_frees(machine, tmp_path):
    tenant = machine.workload(options=["--memory", "32M"])
    buffer = Buffer(tenant, tmp_path, "c" * 8)
    rest = tenant.free_bytes()
    number = tenant.ask("alloc", rest)["buffer"]
    assert evict(machine, tenant)["saved_compressed"] > 0
    buffer.check()
    tenant.ask("free", number)
    assert tenant.free_bytes() == rest
    tenant.ask("alloc", rest)


def test_small_copies_share_their_mappings(machine, tmp_path):
    tenant = machine.workload()
    (tmp_path / "half").write_bytes(bytes(range(256)) * 4096 + bytes(MIB))
    for _ in range(48):
        tenant.ask("put", tenant.ask("alloc", 2 * MIB)["buffer"], tmp_path / "half")
    evict(machine, tenant)
    areas = Path(f"/proc/{tenant.pid}/smaps").read_text()
    assert 0 < len(re.findall(r"VmFlags:.* dc .*dd ", areas)) < 24


@pytest.mark.parametrize(
    "failure",
    [
        "cuModuleLoadData:3:999",
        "cuStreamCreate:2:2",
        "cuMemAlloc:1:2",
        *(f"cuLaunchKernel:{call}:1" for call in (2, 3, 5, 6, 7, 9, 12, 13, 16, 18)),
        *(f"cuMemcpyDtoHAsync:{call}:1" for call in (1, 2, 4)),
        *(f"cuMemcpyHtoDAsync:{call}:1" for call in (1, 3, 7, 9)),
        *(f"cuStreamSynchronize:{call}:1" for call in (3, 5, 8, 12, 15)),
        *(f"cuMemUnmap:{call}:1" for call in (1, 3, 4)),
        "cuEventRecord:1:1",
        "cuEventSynchronize:2:1",
    ],
)
def test_a_refused_step_loses_nothing(machine, tmp_path, failure):
    with refusing(machine, failure) as tenant:
        buffer = Buffer(tenant, tmp_path, "wc0c" * 4)
        machine.cli("evict", tenant.pid, check=False)
        buffer.check()
        buffer.write({0: "c", 6: "c", 13: "0"})
        machine.cli("evict", tenant.pid, check=False)
        buffer.check()
    tenant.ask("free", buffer.number)
    await_figures(machine, tenant, allocated_bytes=0, host_bytes=0)


def test_memory_is_not_coded_for_kernels_that_do_not_start(machine, tmp_path):
    """The scan and the measuring do start."""
    tenant = machine.workload(env={"COTENANT_SIM_FAIL": "cuLaunchKernel:3+:701"})
    buffer = Buffer(tenant, tmp_path, "wc" * 4)
    assert evict(machine, tenant)["saved_compressed"] == 0
    buffer.check()


def test_a_wrong_kernel_is_caught_before_memory_goes(machine, tmp_path):
    tenant = machine.workload(env={"COTENANT_SIM_QUIRKS": "miscodes"})
    buffer = Buffer(tenant, tmp_path, "w" * 16)
    assert "failed its check" in machine.cli("evict", tenant.pid, check=False).stderr
    buffer.check()
    assert evict(machine, tenant)["saved_compressed"] == 0
    buffer.check()


def test_extents_of_a_real_cards_size(simulate, tmp_path):
    machine, rng = simulate(memory="16G"), random.Random(4)
    tenant = machine.workload()
    buffer = Buffer(tenant, tmp_path, rng.choices("wrc0", [1, 12, 4, 3], k=2 * 128 + 20))
    for _ in range(2):
        assert evict(machine, tenant)["saved_compressed"] > 0
        buffer.check()
        buffer.write({3: "c", 130: "c", 131: "w", 270: "c"})


def test_an_eviction_in_two_parts_takes_all_and_loses_nothing(simulate, tmp_path):
    """The second has copies or blanks for its 72 extents, and some of those hints are wrong."""
    machine = simulate(memory="192M")
    tenant = machine.workload(env={"COTENANT_LOG": "debug"})
    buffer = Buffer(tenant, tmp_path, "0000" * 18 + "c0c0" * 18)
    evict(machine, tenant)
    buffer.check()
    buffer.write({0: "w", 9: "r", 143: "c"})
    assert evict(machine, tenant)["evictions"] == 2
    assert tenant.child.stderr.count("timeline scanned") == 3
    buffer.check()


def test_no_part_of_a_refused_eviction_moves(simulate, tmp_path, swap_dir):
    machine, gone = simulate(memory="192M"), Path(swap_dir) / "gone"
    gone.mkdir()
    tenant = machine.workload(options=["--host-memory", "24M", "--swap-dir", gone])
    gone.rmdir()
    buffer = Buffer(tenant, tmp_path, "0" * 144)
    evict(machine, tenant)
    buffer.write(dict.fromkeys(range(40, 144), "r"))
    assert machine.cli("evict", tenant.pid, check=False).returncode == 1
    assert machine.tenant(tenant.pid)["swapped_bytes"] == 0
    buffer.check()
